/* The instructions that reach another rank's window. */
#pragma once

#include <pto/comm/comm_types.hpp>
#include <pto/common/pto_instr.hpp>

namespace pto {
namespace detail {

inline void stage(tr_transfer_kind kind, Global to, Global from, In tile, const AnyTile *second,
                  Site site) {
    tr_pto_transfer(tr_scene_ctx(), kind, &to.view, &from.view, &tile.raw,
                    second ? &second->raw : nullptr, site.text());
}

constexpr tr_transfer_kind put_kind(AtomicType atomic) {
    return atomic == AtomicType::AtomicAdd ? TR_PUT_ADD : TR_PUT;
}

inline comm::AsyncEvent copy_async(tr_transfer_kind kind, Global to, Global from, Site site) {
    return {tr_pto_copy_async(tr_scene_ctx(), kind, &to.view, &from.view, site.text()).id};
}

inline bool look(Global signals, int32_t value, comm::WaitCmp compare, bool blocks, Site site) {
    return tr_pto_await(tr_scene_ctx(), &signals.view, tr_compare(compare), value, blocks,
                        site.text());
}

} // namespace detail

namespace comm {

using pto::detail::Global;
using pto::detail::In;
using pto::detail::Site;

/* ---- Copies through staging tiles ---- */

inline void TPUT(Global dst, Global src, In tile, AtomicType atomic, Site site = {}) {
    pto::detail::stage(pto::detail::put_kind(atomic), dst, src, tile, nullptr, site);
}

template <AtomicType Atomic = AtomicType::AtomicNone>
void TPUT(Global dst, Global src, In tile, Site site = {}) {
    TPUT(dst, src, tile, Atomic, site);
}

template <AtomicType Atomic = AtomicType::AtomicNone>
void TPUT(Global dst, Global src, In ping, In pong, Site site = {}) {
    pto::detail::stage(pto::detail::put_kind(Atomic), dst, src, ping, &pong, site);
}

inline void TGET(Global dst, Global src, In tile, Site site = {}) {
    pto::detail::stage(TR_FETCH, dst, src, tile, nullptr, site);
}

inline void TGET(Global dst, Global src, In ping, In pong, Site site = {}) {
    pto::detail::stage(TR_FETCH, dst, src, ping, &pong, site);
}

/* ---- Signals ---- */

/* The device's own barrier comes after the write, too late to keep it behind earlier stores. */
inline void TNOTIFY(Global signal, int32_t value, NotifyOp op, Site site = {}) {
    tr_pto_notify(tr_scene_ctx(), &signal.view, op == NotifyOp::Set ? TR_SET : TR_ADD, value,
                  site.text());
    pipe_barrier(PIPE_ALL, site);
}

inline void TWAIT(Global signals, int32_t value, WaitCmp compare, Site site = {}) {
    pto::detail::look(signals, value, compare, true, site);
}

inline bool TTEST(Global signals, int32_t value, WaitCmp compare, Site site = {}) {
    if (pto::detail::look(signals, value, compare, false, site))
        return true;
    tr_yield_at(tr_scene_ctx(), static_cast<const int32_t *>(signals.view.base), site.text());
    return false;
}

/* ---- Copies by the DMA engine ---- */

template <DmaEngine Engine = DmaEngine::SDMA>
bool BuildAsyncSession(In, uint8_t *workspace, AsyncSession &session, uint32_t = 0,
                       const sdma::SdmaBaseConfig & = {}, uint32_t = 0) {
    session = {Engine, workspace != nullptr};
    return session.valid;
}

template <DmaEngine = DmaEngine::SDMA>
AsyncEvent TPUT_ASYNC(Global dst, Global src, const AsyncSession &, Site site = {}) {
    return pto::detail::copy_async(TR_PUT, dst, src, site);
}

template <DmaEngine = DmaEngine::SDMA>
AsyncEvent TGET_ASYNC(Global dst, Global src, const AsyncSession &, Site site = {}) {
    return pto::detail::copy_async(TR_FETCH, dst, src, site);
}

/* ---- Collectives, which a kernel must spell out with the instructions above ---- */

#define TR_LACKS(NAME)                                                                             \
    template <auto...>                                                                             \
    int NAME(...) __attribute__((unavailable("tilerun lacks this "                                 \
                                             "instruction")))
TR_LACKS(TBROADCAST);
TR_LACKS(TGATHER);
TR_LACKS(TREDUCE);
TR_LACKS(TSCATTER);
#undef TR_LACKS

} // namespace comm

/* No L2 cache is modelled, so a prefetch is over at once. */
struct PrefetchAsyncContext {
    comm::AsyncSession session;
    explicit PrefetchAsyncContext(uint8_t * = nullptr) {}
};

inline comm::AsyncEvent TPREFETCH_ASYNC(detail::Global, PrefetchAsyncContext &) { return {}; }

} // namespace pto
