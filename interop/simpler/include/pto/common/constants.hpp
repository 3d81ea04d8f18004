/* Sizes of the hardware that kernels compute with. */
#pragma once

#include <pto/common/type.hpp>

namespace pto {

constexpr int DYNAMIC = -1;

constexpr int BLOCK_BYTE_SIZE = 32;
constexpr int BLOCK_LEN = 16;
constexpr int C0_SIZE_BYTE = 32;
constexpr int CUBE_BLOCK_SIZE = 512;
constexpr int FRACTAL_NZ_ROW = 16;
constexpr int REPEAT_BYTE = 256;
constexpr int REPEAT_MAX = 255;

namespace TileConfig {
constexpr int alignedSize = 32;
constexpr int fixedRowSize = 16, fixedColSize = 16;
constexpr int fractalABSize = 512, fractalCSize = 1024, fractalMxSize = 32;
} // namespace TileConfig

namespace GlobalTensorDim {
constexpr int DIM_0 = 0, DIM_1 = 1, DIM_2 = 2, DIM_3 = 3, DIM_4 = 4, TOTAL_DIM = 5;
}

} // namespace pto
