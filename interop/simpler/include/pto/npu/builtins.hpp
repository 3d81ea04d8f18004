/* What the device compiler has built in: flags, barriers, cache control and a core's identity. */
#pragma once

#include <pto/common/type.hpp>
#include <tilerun_scene/isa.h>

enum pipe_t {
    PIPE_S = TR_PIPE_S,
    PIPE_V = TR_PIPE_V,
    PIPE_M = TR_PIPE_M,
    PIPE_MTE1 = TR_PIPE_MTE1,
    PIPE_MTE2 = TR_PIPE_MTE2,
    PIPE_MTE3 = TR_PIPE_MTE3,
    PIPE_FIX = TR_PIPE_FIX,
    PIPE_ALL = TR_PIPE_ALL,
};

enum event_t : int {
    EVENT_ID0,
    EVENT_ID1,
    EVENT_ID2,
    EVENT_ID3,
    EVENT_ID4,
    EVENT_ID5,
    EVENT_ID6,
    EVENT_ID7
};

inline void set_flag(pipe_t from, pipe_t to, int id, pto::detail::Site site = {}) {
    tr_set_flag_at(tr_scene_ctx(), tr_pipe(from), tr_pipe(to), id, site.text());
}

inline void wait_flag(pipe_t from, pipe_t to, int id, pto::detail::Site site = {}) {
    tr_wait_flag_at(tr_scene_ctx(), tr_pipe(from), tr_pipe(to), id, site.text());
}

inline void pipe_barrier(pipe_t pipe, pto::detail::Site site = {}) {
    tr_pipe_barrier_at(tr_scene_ctx(), tr_pipe(pipe), site.text());
}

/* ---- Between a cube core and its vector cores ---- */

/* a2a3. The id is bits 8 to 11 of the message, and the mode bits 4 and 5. */
inline void ffts_cross_core_sync(pipe_t after, uint64_t message, pto::detail::Site site = {}) {
    if ((message >> 4 & 3) != 2)
        tr_fail(tr_scene_ctx(), "%s: tilerun lacks every mode of ffts_cross_core_sync but 2",
                site.text());
    tr_pto_set_cross_flag(tr_scene_ctx(), tr_pipe(after), message >> 8 & 15, 3, site.text());
}

inline void wait_flag_dev(int id, pto::detail::Site site = {}) {
    tr_pto_wait_cross_flag(tr_scene_ctx(), id, 3, site.text());
}

/* a5. The cube adds 16 to the id for lane 1. A wait holds back every pipe, not only its own. */
inline void set_intra_block(pipe_t after, unsigned id, pto::detail::Site site = {}) {
    tr_pto_set_cross_flag(tr_scene_ctx(), tr_pipe(after), id % 16, id < 16 ? 1 : 2, site.text());
}

inline void wait_intra_block(pipe_t, unsigned id, pto::detail::Site site = {}) {
    tr_pto_wait_cross_flag(tr_scene_ctx(), id % 16, id < 16 ? 1 : 2, site.text());
}

namespace pto {

constexpr uint64_t getFFTSMsg(int mode, int id, int count = 1) {
    return (count & 15) | (mode & 3) << 4 | (id & 15) << 8;
}
constexpr int FFTS_MODE_VAL = 2;

/* Every kernel of the task must call it, whichever cores it names. */
enum class SyncCoreType : uint8_t { AIVOnly, AICOnly, Mix };
template <SyncCoreType = SyncCoreType::AIVOnly> void SYNCALL(detail::Site site = {}) {
    pipe_barrier(PIPE_ALL, site);
    tr_barrier_at(tr_scene_ctx(), site.text());
}

} // namespace pto

/* ---- The scalar unit's cache ---- */

enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };

inline void dcci(const volatile void *address, int lines, int = CACHELINE_ALL,
                 pto::detail::Site site = {}) {
    tr_scene_flush(lines == ENTIRE_DATA_CACHE ? nullptr : (const void *)address, site.text());
}

inline void dsb(int, pto::detail::Site site = {}) {
    tr_store_fence_at(tr_scene_ctx(), site.text());
}

/* ---- Which core this is ---- */

inline int64_t get_block_idx() { return tr_block(tr_scene_ctx()); }
inline int64_t get_block_num() { return tr_block_count(tr_scene_ctx()); }

#ifdef __DAV_CUBE__
inline int64_t get_subblockdim() { return 1; }
#else
inline int64_t get_subblockdim() { return 2; }
#endif

/* Under simpler, a2a3 says 0 on both lanes. PyPTO mends that with a macro that reads a static
 * variable of each core's own; here cores share their statics, so the lane takes its place. */
#if defined(get_subblockid) || defined(PTO_NPU_ARCH_A5)
#undef get_subblockid
inline int64_t get_subblockid() { return tr_lane(tr_scene_ctx()); }
#else
inline int64_t get_subblockid() { return 0; }
#endif

/* ---- Time ---- */

inline int64_t get_sys_cnt() { return tr_pto_ticks(tr_scene_ctx()); }

/* ---- Registers that no instruction here depends on ---- */

inline void set_mask_norm() {}
inline void set_vector_mask(uint64_t, uint64_t) {}
inline void set_atomic_none() {}
inline void set_ffts_base_addr(uint64_t) {}
