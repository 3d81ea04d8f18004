/* TPipe: the FIFOs between the cube kernel and the vector kernels of a block. The slots are the
 * library's own, so the global memory that a kernel sets aside for them is never touched. */
#pragma once

#include <pto/common/pto_tile.hpp>
#include <pto/npu/builtins.hpp>

namespace pto {

enum TileSplitAxis : uint8_t { TILE_NO_SPLIT, TILE_UP_DOWN, TILE_LEFT_RIGHT };

enum Direction : uint8_t {
    DIR_C2V = 1,
    DIR_V2C,
    DIR_BOTH,
#ifdef PTO_NPU_ARCH_A5
    DIR_C2V_GM = 5,
    DIR_V2C_GM,
    DIR_BOTH_GM
#endif
};

namespace detail {

#ifdef PTO_NPU_ARCH_A5
constexpr bool on_a5 = true;
#else
constexpr bool on_a5 = false;
#endif
#ifdef __DAV_CUBE__
constexpr tr_core this_side = TR_CUBE, other_side = TR_VECTOR;
#else
constexpr tr_core this_side = TR_VECTOR, other_side = TR_CUBE;
#endif

struct PipeEnd {
    int tileIndex, entryOffset;
    int getTileId() const { return tileIndex; }
    void setEntryOffset(int bytes) { entryOffset = bytes; }
};

struct AnyPipe {
    int flag, direction;
    int64_t slot_bytes;
    int depth, local_depth;
    int64_t local_slots; /* where popped tiles go, in this core's UB or L1 */
    PipeEnd prod, cons;

    /* Whether the sender writes straight into the receiver's buffer, as only a5 can. */
    bool is_direct() const { return on_a5 && direction <= DIR_BOTH; }
    tr_pipe arrival() const {
        return !is_direct() ? TR_PIPE_MTE2 : this_side == TR_CUBE ? TR_PIPE_MTE1 : TR_PIPE_V;
    }

    /* Each direction uses two flags. On a2a3 both lanes take part even in what is not split. A
     * direct slot is one lane's. */
    tr_fifo towards(tr_core receiver, TileSplitAxis split) const {
        return {flag / 2 + (direction % 4 == DIR_BOTH && receiver == TR_CUBE),
                receiver,
                TR_U8,
                is_direct() && receiver == TR_VECTOR ? 2 : 1,
                slot_bytes,
                depth,
                on_a5 && split == TILE_NO_SPLIT ? TR_UNSPLIT : TR_SHARED};
    }

    void pass(tr_core receiver, const tr_pto_tile &tile, TileSplitAxis split, int64_t lane,
              int64_t offset, Site site) const {
        const tr_fifo fifo = towards(receiver, split);
        const TileSplitAxis own = this_side == TR_CUBE ? TILE_NO_SPLIT : split;
        const int64_t row_bytes = tile.valid_cols * tr_dtype_size(tile.dtype);
        if (own != TILE_NO_SPLIT)
            offset += lane * row_bytes * (own == TILE_UP_DOWN ? tile.valid_rows : 1);
        tr_pto_pass(tr_scene_ctx(), &fifo, &tile, offset,
                    tile.valid_cols * (own == TILE_LEFT_RIGHT ? 2 : 1), arrival(), site.text());
    }

    void push(const tr_pto_tile &tile, TileSplitAxis split, int64_t lane, Site site) {
        pass(other_side, tile, split, lane, prod.entryOffset, site);
        prod.tileIndex++;
    }

    /* A pop chooses the tile's address. One that loads also frees the slot. */
    void pop(tr_pto_tile &tile, TileSplitAxis split, int64_t lane, Site site) {
        const int64_t tile_bytes = tile.rows * tile.cols * tr_dtype_size(tile.dtype);
        tile.address = local_slots + cons.tileIndex++ % (is_direct() ? depth : local_depth) *
                                         (on_a5 && !is_direct() ? tile_bytes : slot_bytes);
        pass(this_side, tile, split, lane, cons.entryOffset, site);
        if (!is_direct())
            free(split, site);
    }

    void free(TileSplitAxis split, Site site) const {
        const tr_fifo fifo = towards(this_side, split);
        tr_pto_free(tr_scene_ctx(), &fifo, arrival(), site.text());
    }
};

} // namespace detail

template <uint8_t FlagID, uint8_t DirType, uint32_t SlotSize, uint32_t SlotNum,
          uint32_t LocalSlotNum = 2, bool IsNoSplit = false, bool UnitFlag = false>
struct TPipe : detail::AnyPipe {
    static_assert(SlotNum > 0 && LocalSlotNum > 0, "a TPipe needs slots");
    explicit TPipe(void *, uint32_t in_ub, uint32_t in_l1) {
        const uint32_t local = detail::this_side == TR_CUBE ? in_l1 : in_ub;
        AnyPipe::operator=({FlagID, DirType, SlotSize, SlotNum, LocalSlotNum, local, {}, {}});
    }
};

template <class Pipe, class Tile, TileSplitAxis Split>
void TPUSH(Pipe &pipe, Tile &tile, int32_t lane = get_subblockid(), detail::Site site = {}) {
    pipe.push(tile.raw, Split, lane, site);
}

template <class Pipe, class Tile, TileSplitAxis Split>
void TPOP(Pipe &pipe, Tile &tile, int32_t lane = get_subblockid(), detail::Site site = {}) {
    pipe.pop(tile.raw, Split, lane, site);
}

template <class Pipe, TileSplitAxis Split> void TFREE(Pipe &pipe, detail::Site site = {}) {
    if (pipe.is_direct())
        pipe.free(Split, site);
}

} // namespace pto
