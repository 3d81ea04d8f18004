/* The device compiler's qualifiers and element types, and PTO's enumerations. */
#pragma once

#include <stdint.h>
#include <tilerun/pto_kernel.h>
#include <tilerun_scene/call.h>
#include <type_traits>

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the device compiler's names */
#undef __aicore__
#define __aicore__
#define __global__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __tf__
#define __in__
#define __out__
/* NOLINTEND(bugprone-reserved-identifier) */
#define AICORE
#define PTO_INLINE inline
#define PTO_INTERNAL inline

#if __NPU_ARCH__ == 3510
#define PTO_NPU_ARCH_A5
#else
#define PTO_NPU_ARCH_A2A3
#endif

/* A 16-bit float that computes as a float. */
template <tr_dtype Dtype> struct tr_scene_float16 {
    uint16_t bits;
    tr_scene_float16() = default;
    tr_scene_float16(double x) { tr_from_double(Dtype, &bits, x); }
    operator float() const { return (float)tr_to_double(Dtype, &bits); }
};

/* g++ 12 has _Float16 only on x86, and clang 14 only off it. */
#if defined(__FLT16_MAX__) && (defined(__x86_64__) || defined(__clang__))
using half = _Float16;
#else
using half = tr_scene_float16<TR_F16>;
#endif
using bfloat16_t = tr_scene_float16<TR_BF16>;
using float16_t = half;
using float32_t = float;

/* Only a5's MX products compute with these. */
enum class float8_e4m3_t : uint8_t {};
enum class float8_e5m2_t : uint8_t {};
enum class float8_e8m0_t : uint8_t {};
enum class float4_e2m1x2_t : uint8_t {};

namespace pto {

enum class TileType { Vec, Mat, Left, Right, Acc, Bias, ScaleLeft, ScaleRight }; /* as tr_buffer */
enum class BLayout { RowMajor, ColMajor };
enum class SLayout { NoneBox, RowMajor, ColMajor };
enum class Layout { ND, DN, MX_A_ZZ, MX_B_NN };
enum class CompactMode { Null, Normal };
enum class PadValue : uint64_t { Null, Zero, Max, Min, CustomBase = 1ULL << 32 };
enum class TFillPadMode : uint8_t { Normal, InPlace, Expand };
enum class CmpMode : uint8_t { EQ, NE, LT, LE, GT, GE };
enum class MaskPattern : uint8_t { P0101 = 1, P1010, P0001, P0010, P0100, P1000, P1111 };
enum class SaturationMode : uint8_t { ON, OFF };
enum class AtomicType : uint8_t { AtomicNone, AtomicAdd };

/* In the order of tr_rounding. */
enum class RoundMode : uint8_t {
    CAST_NONE,
    CAST_RINT,
    CAST_ROUND,
    CAST_FLOOR,
    CAST_CEIL,
    CAST_TRUNC,
    CAST_ODD
};

/* The math has one precision, so these choose nothing. */
enum class Precision : uint8_t { DEFAULT, HIGH_PRECISION };
using DivAlgorithm = Precision;
using ExpAlgorithm = Precision;
using LogAlgorithm = Precision;
using RecipAlgorithm = Precision;
using RsqrtAlgorithm = Precision;
using SqrtAlgorithm = Precision;

/* A tile's padding can also be any float. */
constexpr PadValue PadValueCustom(float x) {
    return PadValue(uint64_t(PadValue::CustomBase) | __builtin_bit_cast(uint32_t, x));
}

namespace detail {

/* As a last parameter that defaults to {}, it is where the function was called. */
struct Site {
    const char *file;
    int line;
    Site(const char *file = __builtin_FILE(), int line = __builtin_LINE())
        : file(file), line(line) {}
    const char *text() const { return tr_scene_site(file, line); }
};

template <class T> constexpr bool is_small_float = __is_enum(T);

template <class T> constexpr tr_dtype integer_dtype() {
    static_assert(std::is_integral_v<T> || is_small_float<T>,
                  "tilerun has no tiles or tensors of this element type");
    return tr_dtype((std::is_signed_v<T> ? TR_I8 : TR_U8) + __builtin_ctz(sizeof(T)));
}

template <class T> inline constexpr tr_dtype dtype_of = integer_dtype<T>();
template <class T> inline constexpr tr_dtype dtype_of<const T> = dtype_of<T>;
template <> inline constexpr tr_dtype dtype_of<float> = TR_F32;
template <> inline constexpr tr_dtype dtype_of<double> = TR_F64;
template <> inline constexpr tr_dtype dtype_of<half> = TR_F16;
template <> inline constexpr tr_dtype dtype_of<bfloat16_t> = TR_BF16;

} // namespace detail
} // namespace pto
