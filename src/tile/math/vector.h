/* A vector of f32 as wide as this build allows. All that differs between processors is here. */
#ifndef TILERUN_TILE_MATH_VECTOR_H
#define TILERUN_TILE_MATH_VECTOR_H

#include "tile/math/matrix.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
#ifndef TILERUN_MINIMAL
#include <sleef.h>
#endif

#if defined(__AVX512F__)
enum { LANES = 16, REGISTERS = 32 };
#define EACH_LANE(f)                                                                               \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), \
        f(15)
#define SLEEF(name) Sleef_##name##f16_u10avx512f
#elif defined(__AVX2__)
enum { LANES = 8, REGISTERS = 16 };
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define SLEEF(name) Sleef_##name##f8_u10avx2
#else
#ifdef __aarch64__
enum { LANES = 4, REGISTERS = 32 };
#else
enum { LANES = 4, REGISTERS = 16 };
#endif
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#define SLEEF(name) Sleef_##name##f4_u10
#endif

enum { VECTOR_BYTES = LANES * 4 };

typedef float vec __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vec_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vec_halves __attribute__((vector_size(VECTOR_BYTES / 2)));

INLINE int64_t float_size(tr_dtype dtype) { return dtype == TR_F32 ? 4 : 2; }

INLINE vec splat(float x) {
#define SAME(lane) x
    return (vec){EACH_LANE(SAME)};
}

/* Lanes of a where the mask is set, and of b elsewhere. */
INLINE vec blend(vec_bits mask, vec a, vec b) {
    return (vec)((mask & (vec_bits)a) | (~mask & (vec_bits)b));
}

/* A mask of lanes 0..count-1. */
INLINE vec_bits first_lanes(int64_t count) {
#define INDEX(lane) lane
    return (vec_bits)((vec){EACH_LANE(INDEX)} < (float)count);
}

/* ---- 16-bit floats ---- */

INLINE vec_bits zero_extend(vec_halves halves) {
#if defined(__AVX512F__)
    return (vec_bits)_mm512_cvtepu16_epi32((__m256i)halves); /* GCC would split the generic form */
#elif defined(__AVX2__)
    return (vec_bits)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, vec_bits);
#endif
}

INLINE vec_halves low_halves(vec_bits x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    const __m256i low = (__m256i)(x & 0xffff);
    return (vec_halves)_mm_packus_epi32(_mm256_castsi256_si128(low),
                                        _mm256_extracti128_si256(low, 1));
#else
    return __builtin_convertvector(x, vec_halves);
#endif
}

INLINE vec widen(vec_halves halves, tr_dtype dtype) {
    if (dtype == TR_BF16)
        return (vec)(zero_extend(halves) << 16);
#if defined(__AVX512F__)
    return _mm512_cvtph_ps((__m256i)halves);
#elif defined(__AVX2__)
    return _mm256_cvtph_ps((__m128i)halves);
#elif defined(__aarch64__)
    return vcvt_f32_f16((float16x4_t)halves);
#else
    /* The product moves the exponent's bias from 15 to 127, and normalises subnormals. */
    const vec_bits bits = zero_extend(halves), magnitude = bits & 0x7fff;
    const vec_bits special = (vec_bits)(magnitude >= 0x7c00) & 0x7f800000;
    return (vec)((vec_bits)((vec)(magnitude << 13) * 0x1p112F) | special | (bits & 0x8000) << 16);
#endif
}

INLINE vec_bits is_nan(vec x) { return (vec_bits)(x != x); /* NOLINT(misc-redundant-expression) */ }

/* Rounds to nearest even. */
INLINE vec_halves narrow(vec x, tr_dtype dtype) {
    const vec_bits bits = (vec_bits)x;
    if (dtype == TR_BF16) {
        const vec_bits rounded = bits + 0x7fff + (bits >> 16 & 1), quiet = bits | 0x400000;
        const vec_bits chosen = (vec_bits)blend(is_nan(x), (vec)quiet, (vec)rounded);
        return low_halves(chosen >> 16);
    }
#if defined(__AVX512F__)
    return (vec_halves)_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
    return (vec_halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
    return (vec_halves)vcvt_f16_f32(x);
#else
    /* Adding 0.5 leaves a subnormal's ten bits, rounded, at the bottom of the sum. */
    const vec size = (vec)(bits & 0x7fffffff);
    const vec_bits subnormal = (vec_bits)(size + 0.5F) - 0x3f000000;
    const vec_bits normal = ((vec_bits)size - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    const vec finite = blend((vec_bits)(size < 0x1p-14F), (vec)subnormal, (vec)normal);
    const vec half = blend((vec_bits)(size < 0x1p16F), finite, (vec)(0x7c00 | (is_nan(x) & 0x200)));
    return low_halves((vec_bits)half | (bits >> 16 & 0x8000));
#endif
}

/* ---- Memory. Nothing needs alignment, and nothing past the count is touched. ---- */

#define IS_WHOLE(count, whole) (__builtin_constant_p(count) && (count) == (whole))

/* Two pieces that may overlap cover any length from one piece to two. */
INLINE uint64_t load_in_two(const char *from, int64_t bytes, size_t piece) {
    uint64_t first = 0, last = 0;
    memcpy(&first, from, piece);
    memcpy(&last, from + bytes - piece, piece);
    return first | last << 8 * (bytes - (int64_t)piece);
}

INLINE uint64_t load_word(const char *from, int64_t bytes) {
    return bytes >= 4   ? load_in_two(from, at_most(bytes, 8), 4)
           : bytes >= 2 ? load_in_two(from, bytes, 2)
           : bytes == 1 ? (uint8_t)*from
                        : 0;
}

/* Up to 16 bytes, with zeros after them. Through memory, the load would wait for the stores. */
typedef uint64_t two_words __attribute__((vector_size(16)));
INLINE two_words load_few(const char *from, int64_t bytes) {
#ifdef __AVX512F__
    return (two_words)_mm_maskz_loadu_epi8((__mmask16)((1U << bytes) - 1), from);
#else
    return (two_words){load_word(from, bytes), bytes > 8 ? load_word(from + 8, bytes - 8) : 0};
#endif
}

/* memcpy of up to `most` bytes, without the call, which would spill every vector register. */
INLINE void copy_few(char *to, const void *from, int64_t bytes, int64_t most) {
#pragma GCC unroll 6
    for (int64_t piece = most; piece > 0; piece /= 2) {
        const int64_t at = bytes & (most - 1) & -2 * piece;
        if (bytes & piece)
            memcpy(to + at, (const char *)from + at, (size_t)piece);
    }
}

/* An even number of bytes, from none to a whole vector, with zeros after them. */
INLINE vec load_bytes(const char *from, int64_t bytes) {
    vec x;
    if (IS_WHOLE(bytes, VECTOR_BYTES)) {
        memcpy(&x, from, sizeof x);
        return x;
    }
#if defined(__AVX512F__)
    return (vec)_mm512_maskz_loadu_epi16((__mmask32)((1ULL << bytes / 2) - 1), from);
#elif defined(__AVX2__)
    x = _mm256_maskload_ps((const float *)from, (__m256i)first_lanes(bytes / 4));
    if (bytes % 4) {
        uint16_t last;
        memcpy(&last, from + bytes - 2, sizeof last);
        x = blend(first_lanes(bytes / 4), x, (vec)(first_lanes(bytes / 4 + 1) & last));
    }
    return x;
#else
    return (vec)load_few(from, bytes);
#endif
}

INLINE void store_bytes(char *to, vec x, int64_t bytes) {
    if (IS_WHOLE(bytes, VECTOR_BYTES))
        memcpy(to, &x, sizeof x);
    else
#ifdef __AVX512F__
        _mm512_mask_storeu_epi16(to, (__mmask32)((1ULL << bytes / 2) - 1), (__m512i)x);
#else
        copy_few(to, &x, bytes, sizeof x);
#endif
}

INLINE vec_halves load_halves(const char *from, int64_t count) {
    vec_halves halves;
    if (IS_WHOLE(count, LANES)) {
        memcpy(&halves, from, sizeof halves);
        return halves;
    }
#if defined(__AVX512F__)
    return (vec_halves)_mm256_maskz_loadu_epi16((__mmask16)((1U << count) - 1), from);
#elif defined(__AVX2__)
    return (vec_halves)load_few(from, count * 2);
#else
    return (vec_halves)load_word(from, count * 2);
#endif
}

INLINE void store_halves(char *to, int64_t count, vec_halves halves) {
    if (IS_WHOLE(count, LANES))
        memcpy(to, &halves, sizeof halves);
    else
#ifdef __AVX512F__
        _mm256_mask_storeu_epi16(to, (__mmask16)((1U << count) - 1), (__m256i)halves);
#else
        copy_few(to, &halves, count * 2, sizeof halves);
#endif
}

/* `count` elements of f32, f16 or bf16, at most LANES, with zeros after them. */
INLINE vec load(const char *from, tr_dtype dtype, int64_t count) {
    return dtype == TR_F32 ? load_bytes(from, count * 4) : widen(load_halves(from, count), dtype);
}

INLINE void store(char *to, tr_dtype dtype, int64_t count, vec x) {
    if (dtype == TR_F32)
        store_bytes(to, x, count * 4);
    else
        store_halves(to, count, narrow(x, dtype));
}

/* ---- Arithmetic ---- */

typedef vec (*vec_operation)(vec a, vec b);

INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_max(vec a, vec b) {
#ifdef __AVX512F__
    return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
#else
    return blend((vec_bits)(a > b) | is_nan(a), a, b);
#endif
}
INLINE vec vec_min(vec a, vec b) {
#ifdef __AVX512F__
    return _mm512_mask_min_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
#else
    return blend((vec_bits)(a < b) | is_nan(a), a, b);
#endif
}

INLINE vec vec_abs(vec x) { return (vec)((vec_bits)x & 0x7fffffff); }

/* For a build or a processor that has no vector form of a function. */
INLINE vec lane_by_lane(float (*function)(float), vec x) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = function(x[lane]);
    return x;
}

#ifdef TILERUN_MINIMAL
#define ELEMENTARY(name, x) lane_by_lane(name##f, x)
#else
#define ELEMENTARY(name, x) SLEEF(name)(x)
#endif

INLINE vec vec_exp(vec x) { return ELEMENTARY(exp, x); }
INLINE vec vec_log(vec x) { return ELEMENTARY(log, x); }

INLINE vec vec_sqrt(vec x) {
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#elif defined(__x86_64__)
    return _mm_sqrt_ps(x);
#elif defined(__aarch64__)
    return vsqrtq_f32(x);
#else
    return lane_by_lane(sqrtf, x);
#endif
}

/* Combines neighbouring lanes within each group of four, or else neighbouring groups: shuffles
 * that cost one instruction on every processor. a gives the lower half, and b the upper. */
INLINE vec fold(vec a, vec b, bool within_groups, vec_operation combine) {
#define EVEN_LANE(lane) ((lane) / 4 * 4 + (lane) % 2 * 2 + (lane) % 4 / 2 * LANES)
#define ODD_LANE(lane) (EVEN_LANE(lane) + 1)
#define EVEN_GROUP(lane) ((lane) / 4 * 8 + (lane) % 4)
#define ODD_GROUP(lane) (EVEN_GROUP(lane) + 4)
    if (within_groups)
        return combine(__builtin_shufflevector(a, b, EACH_LANE(EVEN_LANE)),
                       __builtin_shufflevector(a, b, EACH_LANE(ODD_LANE)));
    return combine(__builtin_shufflevector(a, b, EACH_LANE(EVEN_GROUP)),
                   __builtin_shufflevector(a, b, EACH_LANE(ODD_GROUP)));
}

/* Reduces each of `count` vectors, a power of two, to one lane: that of v[i] ends up in lane
 * i % LANES of v[i / LANES]. Together they need a fraction of the shuffles that each would alone.
 */
INLINE void reduce_each(vec *v, int count, vec_operation combine) {
    UNROLL for (int width = 2; width <= LANES; width *= 2) {
        const int pairs = count / width;
        if (pairs == 0)
            v[0] = fold(v[0], v[0], width <= 4, combine);
        UNROLL for (int64_t i = 0; i < pairs; i++) {
            v[i] = fold(v[2 * i], v[2 * i + 1], width <= 4, combine);
        }
    }
}

/* Transposes LANES vectors. Each round interleaves the first half of them with the second. */
INLINE void transpose(vec *v) {
#define ZIP_LOW(lane) ((lane) / 2 + (lane) % 2 * LANES)
#define ZIP_HIGH(lane) (ZIP_LOW(lane) + LANES / 2)
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
        UNROLL for (int64_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = __builtin_shufflevector(v[i], v[i + LANES / 2], EACH_LANE(ZIP_LOW));
            zipped[2 * i + 1] =
                __builtin_shufflevector(v[i], v[i + LANES / 2], EACH_LANE(ZIP_HIGH));
        }
        UNROLL for (int i = 0; i < LANES; i++) { v[i] = zipped[i]; }
    }
}

/* ---- Pairs of bf16, two to a lane, which some processors multiply at twice the rate ---- */

#ifdef __AVX512BF16__
enum { HAS_BF16_PAIRS = true };

INLINE vec add_pair_products(vec sum, vec a, vec b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

/* Pairs elements of `upper` with those of `lower`: the first or the second four of every eight. */
INLINE vec interleave(vec upper, vec lower, bool second) {
    return (vec)(second ? _mm512_unpackhi_epi16((__m512i)upper, (__m512i)lower)
                        : _mm512_unpacklo_epi16((__m512i)upper, (__m512i)lower));
}

/* Puts lanes in the order of those two results back in that of the elements, a half at a time. */
INLINE vec deinterleave(vec first, vec second, bool upper_half) {
#define LOWER_HALF(lane) ((lane) / 8 * 4 + (lane) % 4 + (lane) / 4 % 2 * LANES)
#define UPPER_HALF(lane) (LOWER_HALF(lane) + LANES / 2)
    return upper_half ? __builtin_shufflevector(first, second, EACH_LANE(UPPER_HALF))
                      : __builtin_shufflevector(first, second, EACH_LANE(LOWER_HALF));
}
#else
enum { HAS_BF16_PAIRS = false };
#define add_pair_products(sum, a, b) (sum)
#define interleave(upper, lower, second) (upper)
#define deinterleave(first, second, upper_half) (first)
#endif

#endif
