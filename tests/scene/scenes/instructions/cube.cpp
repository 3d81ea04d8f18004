/* With a and b the two planes of x, the planes of `out` get a b, 2 a b' + b[0], and a' b. */
#include "kernel.hpp"

constexpr int N = 32;

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    using Transposed = Tile<TileType::Mat, float, N, N, BLayout::RowMajor, N, N, SLayout::ColMajor>;
    using ByColumns = GlobalTensor<float, TileShape2D<float, N, N, Layout::DN>,
                                   BaseShape2D<float, N, N, Layout::DN>, Layout::DN>;
    float *x = argument<float>(args, 0), *out = argument<float>(args, 1);
    auto a = placed<Mat<float, N, N>>(0), b = placed<Mat<float, N, N>>(0x1000);
    auto b_turned = placed<Transposed>(0x2000), a_turned = placed<Transposed>(0);
    auto first_row = placed<Tile<TileType::Mat, float, 1, N>>(0x3000);
    auto left = placed<TileLeft<float, N, N>>(0);
    auto right = placed<TileRight<float, N, N>>(0);
    auto bias = placed<Tile<TileType::Bias, float, 1, N>>(0);
    auto c = placed<TileAcc<float, N, N>>(0);

    TLOAD(a, rows_at(x, N, N, N));
    TLOAD(b, rows_at(x + N * N, N, N, N));
    TLOAD(b_turned, ByColumns(x + N * N));
    STEP(TLOAD(first_row, rows_at(x + N * N, 1, N, N)));
    TMOV(left, a);
    STEP(TMOV(right, b));
    STEP(TMATMUL(c, left, right));
    STEP(TSTORE(rows_at(out, N, N, N), c));

    TMOV(bias, first_row);
    STEP(TEXTRACT(right, b_turned, 0, 0));
    STEP(TMATMUL_BIAS(c, left, right, bias));
    STEP(TMATMUL_ACC(c, c, left, right));
    STEP(TSTORE(rows_at(out + N * N, N, N, N), c));

    TMOV(left, a_turned); /* an alias of a, which nothing has loaded as such */
    STEP(TMOV(right, b));
    STEP(TMATMUL(c, left, right));
    STEP(TSTORE(rows_at(out + 2 * N * N, N, N, N), c));
}
