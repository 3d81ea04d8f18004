/* Stores that add to what is there, each element in one indivisible step. */
#include "tile/math/functions.h"
#include "tile/math/integers.h"

enum { WORD_BYTES = 8 };

/* Adds `count` elements to those in the low bytes of `sum`. */
static uint64_t sum_of(uint64_t sum, const char *addends, tr_dtype dtype, int64_t count) {
    char elements[VECTOR_BYTES];
    memcpy(elements, &sum, sizeof sum);
    if (dtype == TR_F32 && count == 2) { /* the usual case, spared the slow partial vectors */
        float a[2], b[2];
        memcpy(a, elements, sizeof a);
        memcpy(b, addends, sizeof b);
        memcpy(elements, (const float[]){a[0] + b[0], a[1] + b[1]}, sizeof a);
    } else if (is_float(dtype)) {
        store(elements, dtype, count, load(elements, dtype, count) + load(addends, dtype, count));
    } else {
        store_integers(elements, dtype, count,
                       load_integers(elements, dtype, count) +
                           load_integers(addends, dtype, count));
    }
    memcpy(&sum, elements, sizeof sum);
    return sum;
}

/* Relaxed: the end of the task, or a signal, is what publishes the sums. */
#define ADD_AS(type)                                                                               \
    do {                                                                                           \
        type seen = __atomic_load_n((type *)to, __ATOMIC_RELAXED);                                 \
        while (!__atomic_compare_exchange_n((type *)to, &seen,                                     \
                                            (type)sum_of(seen, addends, dtype, count), true,       \
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {                 \
        }                                                                                          \
    } while (0)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "sum_of takes the low bytes of a word");

static void add_elements(void *to, const char *addends, tr_dtype dtype, int64_t count) {
    const int64_t bytes = count * tr_dtype_size(dtype);
    if (bytes == 8)
        ADD_AS(uint64_t);
    else if (bytes == 4)
        ADD_AS(uint32_t);
    else if (bytes == 2)
        ADD_AS(uint16_t);
    else
        ADD_AS(uint8_t);
}

MATH(add_atomically) {
    const matrix to = operands[0];
    matrix from = operands[1];
    if (from.dtype != to.dtype) {
        from = (matrix){(char *)workspace->converted, to.rows, to.cols, to.cols, 1, to.dtype};
        MATH_NAME(convert)((const matrix[]){from, operands[1]}, workspace);
    }
    /* A swap costs the same for a whole word, where a vector has lanes for all its elements. */
    const int64_t per_word = WORD_BYTES >> __builtin_ctzll(tr_dtype_size(to.dtype));
    const bool by_words = to.col_stride == 1 && from.col_stride == 1 && per_word <= LANES;
    for (int64_t row = 0; row < to.rows; row++) {
        for (int64_t col = 0, count; col < to.cols; col += count) {
            char *target = matrix_at(&to, row, col);
            const bool is_word =
                by_words && (uintptr_t)target % WORD_BYTES == 0 && col + per_word <= to.cols;
            count = is_word ? per_word : 1;
            add_elements(target, matrix_at(&from, row, col), to.dtype, count);
        }
    }
}
