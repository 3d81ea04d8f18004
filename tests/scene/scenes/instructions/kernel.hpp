/* What the kernels of this scene share. */
#pragma once

#include <pto/pto-inst.hpp>

#include "intrinsic.h"
#include "tensor.h"

using namespace pto;

template <class T> T *argument(const int64_t *args, int index) {
    const auto *tensor = reinterpret_cast<const ChipTensor *>(args[index]);
    return reinterpret_cast<T *>(tensor->buffer.addr) + tensor->start_offset;
}

/* Rows of any length, `pitch` elements apart. */
template <class T> auto rows_at(T *data, int rows, int cols, int pitch) {
    using Rows = GlobalTensor<T, Shape<1, 1, 1, DYNAMIC, DYNAMIC>, Stride<1, 1, 1, DYNAMIC, 1>>;
    return Rows(data, {rows, cols}, {pitch});
}

template <class T> T placed(int address, T tile = {}) {
    TASSIGN(tile, address);
    return tile;
}

template <class T, int Rows, int Cols> using Vec = Tile<TileType::Vec, T, Rows, Cols>;
template <class T, int Rows, int Cols>
using Mat = Tile<TileType::Mat, T, Rows, Cols, BLayout::ColMajor, Rows, Cols, SLayout::RowMajor>;

inline void order(pipe_t before, pipe_t after) {
    set_flag(before, after, EVENT_ID0);
    wait_flag(before, after, EVENT_ID0);
}

/* Does the instruction, and lets it finish. */
#define STEP(...) (__VA_ARGS__, pipe_barrier(PIPE_ALL))
