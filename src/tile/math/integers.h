/* Integers of up to 32 bits, widened to the lanes of a vector. */
#ifndef TILERUN_TILE_MATH_INTEGERS_H
#define TILERUN_TILE_MATH_INTEGERS_H

#include "tile/math/vector.h"

/* Signed, for comparing and converting. Arithmetic that wraps round is done in vec_bits. */
typedef int32_t vec_int __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t vec_bytes __attribute__((vector_size(VECTOR_BYTES / 4)));

INLINE bool is_float(tr_dtype dtype) {
    return dtype == TR_F32 || dtype == TR_F16 || dtype == TR_BF16;
}

INLINE vec_bits splat_bits(uint32_t x) { return (vec_bits){0} + x; }
INLINE vec_bits lane_numbers(void) { return (vec_bits){EACH_LANE(INDEX)}; }
INLINE vec_bits blend_bits(vec_bits mask, vec_bits a, vec_bits b) {
    return (mask & a) | (~mask & b);
}

/* Bytes with their signs extended. GCC would split the generic forms here into scalars. */
INLINE vec_bits load_i8(const char *from, int64_t count) {
    two_words words = {0};
    if (IS_WHOLE(count, LANES))
        memcpy(&words, from, LANES);
    else
        words = load_few(from, count);
#if defined(__AVX512F__)
    return (vec_bits)_mm512_cvtepi8_epi32((__m128i)words);
#elif defined(__AVX2__)
    return (vec_bits)_mm256_cvtepi8_epi32((__m128i)words);
#else
    return (vec_bits)((vec_int)(splat_bits((uint32_t)words[0]) << (24 - 8 * lane_numbers())) >> 24);
#endif
}

INLINE void store_i8(char *to, int64_t count, vec_bits x) {
#if defined(__AVX512F__)
    const __m128i bytes = _mm512_cvtepi32_epi8((__m512i)x);
    if (!IS_WHOLE(count, LANES)) {
        _mm_mask_storeu_epi8(to, (__mmask16)((1U << count) - 1), bytes);
        return;
    }
#elif defined(__AVX2__)
    const __m128i halves = (__m128i)low_halves(x & 0xff), bytes = _mm_packus_epi16(halves, halves);
#else
    const vec_bytes bytes = __builtin_convertvector(low_halves(x), vec_bytes);
#endif
    if (IS_WHOLE(count, LANES))
        memcpy(to, &bytes, LANES);
    else
        copy_few(to, &bytes, count, LANES);
}

/* `count` elements of any dtype of up to 32 bits, with zeros after them. Signs are extended, except
 * from u8, the only unsigned dtype that is ever computed with. */
INLINE vec_bits load_integers(const char *from, tr_dtype dtype, int64_t count) {
    const int64_t size = tr_dtype_size(dtype);
    if (size == 4)
        return (vec_bits)load_bytes(from, count * 4);
    if (size == 2)
        return (vec_bits)((vec_int)(zero_extend(load_halves(from, count)) << 16) >> 16);
    return dtype == TR_U8 ? load_i8(from, count) & 0xff : load_i8(from, count);
}

/* Stores the low bits of each lane. */
INLINE void store_integers(char *to, tr_dtype dtype, int64_t count, vec_bits x) {
    const int64_t size = tr_dtype_size(dtype);
    if (size == 4)
        store_bytes(to, (vec)x, count * 4);
    else if (size == 2)
        store_halves(to, count, low_halves(x));
    else
        store_i8(to, count, x);
}

INLINE vec_bits integer_max(vec_bits a, vec_bits b) {
#ifdef __AVX512F__
    return (vec_bits)_mm512_max_epi32((__m512i)a, (__m512i)b);
#else
    return blend_bits((vec_bits)((vec_int)a > (vec_int)b), a, b);
#endif
}

INLINE vec_bits integer_min(vec_bits a, vec_bits b) {
#ifdef __AVX512F__
    return (vec_bits)_mm512_min_epi32((__m512i)a, (__m512i)b);
#else
    return blend_bits((vec_bits)((vec_int)a < (vec_int)b), a, b);
#endif
}

#endif
