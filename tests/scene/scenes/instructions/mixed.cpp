/* Round after round, the cube squares a matrix and the lanes each halve their rows of it and send
 * them back. The cube then stores the last one, and the lanes add 1 to it there. */
#include "kernel.hpp"

constexpr int N = 32, HALF = N / 2, ROUNDS = 5, BYTES = N * N * sizeof(float), STORED = 6;
using Pipe = TPipe<0, Direction::DIR_BOTH, BYTES, 2>;

#ifdef __DAV_CUBE__

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    Pipe pipe(nullptr, 0, 0x1000);
    auto a = placed<Mat<float, N, N>>(0);
    auto left = placed<TileLeft<float, N, N>>(0);
    auto right = placed<TileRight<float, N, N>>(0);
    auto c = placed<TileAcc<float, N, N>>(0);
    TLOAD(a, rows_at(argument<float>(args, 0), N, N, N));
    for (int round = 0; round <= ROUNDS; round++) {
        order(PIPE_MTE2, PIPE_MTE1);
        TMOV(left, a);
        TMOV(right, a);
        if (round > 0)
            TFREE<Pipe, TILE_UP_DOWN>(pipe);
        order(PIPE_MTE1, PIPE_M);
        TMATMUL(c, left, right);
        order(PIPE_M, PIPE_FIX);
        if (round == ROUNDS)
            break;
        STEP(TPUSH<Pipe, decltype(c), TILE_UP_DOWN>(pipe, c));
        TPOP<Pipe, decltype(a), TILE_UP_DOWN>(pipe, a);
    }
    TSTORE(rows_at(argument<float>(args, 1), N, N, N), c);
#ifdef PTO_NPU_ARCH_A5
    set_intra_block(PIPE_FIX, STORED);
    set_intra_block(PIPE_FIX, STORED + 16);
#else
    ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(FFTS_MODE_VAL, STORED));
#endif
    pipe_barrier(PIPE_ALL);
}

#else

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    const int lane = get_sub_block_id(args);
    Pipe pipe(nullptr, 0x1000, 0);
    Vec<float, HALF, N> popped;
    auto result = placed<Vec<float, HALF, N>>(0);
    for (int round = 0; round < ROUNDS; round++) {
        TPOP<Pipe, decltype(popped), TILE_UP_DOWN>(pipe, popped, lane);
#ifndef PTO_NPU_ARCH_A5 /* there the cube has written it, and V has waited for that */
        order(PIPE_MTE2, PIPE_V);
#endif
        TMULS(result, popped, 0.5F);
        TFREE<Pipe, TILE_UP_DOWN>(pipe);
        order(PIPE_V, PIPE_MTE3);
        STEP(TPUSH<Pipe, decltype(result), TILE_UP_DOWN>(pipe, result, lane));
    }
#ifdef PTO_NPU_ARCH_A5
    wait_intra_block(PIPE_MTE2, STORED);
#else
    wait_flag_dev(STORED);
#endif
    const auto own = rows_at(argument<float>(args, 1) + lane * HALF * N, HALF, N, N);
    STEP(TLOAD(result, own));
    STEP(TADDS(result, result, 1));
    STEP(TSTORE(own, result));
}

#endif
