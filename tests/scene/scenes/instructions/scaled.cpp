/* MX products. x holds the bytes of a, of b, and of their scales, each from a multiple of 16 KiB.
 * They are read as each pair of formats in turn, in two steps along k. */
#include "kernel.hpp"

constexpr int M = 80, K = 128, N = 128, PART = 0x4000, GROUPS = K / 32;
using Scale = float8_e8m0_t;

template <int Rows, int Cols, Layout L> auto scales_at(uint8_t *bytes) {
    return GlobalTensor<Scale, TileShape2D<Scale, Rows, Cols, L>, BaseShape2D<Scale, Rows, Cols, L>,
                        L>(reinterpret_cast<Scale *>(bytes));
}

template <class A, class B> void multiply(uint8_t *x, float *out) {
    auto a = placed<Mat<A, M, K>>(0);
    auto b = placed<Mat<B, K, N>>(PART);
    auto a_scales = placed<
        Tile<TileType::Mat, Scale, M, GROUPS, BLayout::RowMajor, M, GROUPS, SLayout::RowMajor, 32>>(
        2 * PART);
    auto b_scales = placed<
        Tile<TileType::Mat, Scale, GROUPS, N, BLayout::ColMajor, GROUPS, N, SLayout::ColMajor, 32>>(
        3 * PART);
    auto a_global = rows_at(reinterpret_cast<A *>(x), M, K, K);
    auto b_global = rows_at(reinterpret_cast<B *>(x + PART), K, N, N);
    auto a_scales_global = scales_at<M, GROUPS, Layout::MX_A_ZZ>(x + 2 * PART);
    auto b_scales_global = scales_at<GROUPS, N, Layout::MX_B_NN>(x + 3 * PART);
    TLOAD(a, a_global);
    TLOAD(b, b_global);
    TLOAD(a_scales, a_scales_global);
    STEP(TLOAD(b_scales, b_scales_global));

    auto left = placed<TileLeft<A, M, 64>>(0);
    auto right = placed<TileRight<B, 64, N>>(0x1000);
    auto left_scales = placed<TileLeftScale<Scale, M, 2>>(GetScaleAddr(left.data()));
    auto right_scales = placed<TileRightScale<Scale, 2, N>>(GetScaleAddr(right.data()));
    auto c = placed<TileAcc<float, M, N>>(0);
    for (int k = 0; k < K; k += 64) {
        TEXTRACT(left, a, 0, k);
        TEXTRACT(right, b, k, 0);
        TEXTRACT(left_scales, a_scales, 0, k / 32);
        STEP(TEXTRACT(right_scales, b_scales, k / 32, 0));
        if (k == 0)
            STEP(TMATMUL_MX(c, left, left_scales, right, right_scales));
        else
            STEP(TMATMUL_MX(c, c, left, left_scales, right, right_scales));
    }
    STEP(TSTORE(rows_at(out, M, N, N), c));
}

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    auto *x = argument<uint8_t>(args, 0);
    auto *out = argument<float>(args, 1);
    multiply<float8_e4m3_t, float8_e5m2_t>(x, out);
    multiply<float4_e2m1x2_t, float4_e2m1x2_t>(x, out + M * N);
}
