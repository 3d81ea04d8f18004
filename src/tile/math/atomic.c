/* Stores that add to what is there, so that no addition is lost.
 *
 * A swap for each word takes a hundred times as long as adding vectors, so floats are added under a
 * lock instead. Swaps remain where a lock would not be seen: for memory that another process may
 * add to, and for integers, which may be signals. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"
#include "tile/stripe_locks.h"

enum { WORD_BYTES = 8 };

/* Gives up the lock that is held, if any, for that of another stripe, or for none. */
static pthread_mutex_t *move_to_lock(pthread_mutex_t *held, pthread_mutex_t *wanted) {
    if (held && held != wanted)
        pthread_mutex_unlock(held);
    if (wanted && held != wanted)
        pthread_mutex_lock(wanted);
    return wanted;
}

INLINE void add_vector(char *to, const char *from, tr_dtype dtype, int64_t count) {
    store_lanes(to, dtype, count,
                lanes_add(load_lanes(to, dtype, count), load_lanes(from, dtype, count), dtype));
}

/* Adds `count` elements to those in the low bytes of `sum`. */
INLINE uint64_t sum_of(uint64_t sum, const char *addends, tr_dtype dtype, int64_t count) {
    const int64_t size = tr_dtype_size(dtype);
    const uint64_t word = load_word(addends, count * size);
    if (!is_float(dtype)) { /* without their top bits, no element carries into the next */
        const uint64_t tops = UINT64_MAX / ((1ULL << 8 * size) - 1) << (8 * size - 1);
        return ((sum & ~tops) + (word & ~tops)) ^ ((sum ^ word) & tops);
    }
    typedef uint64_t vec_words __attribute__((vector_size(VECTOR_BYTES)));
    const vec_words a = {sum}, b = {word};
    vec_words total = {0};
    store((char *)&total, dtype, LANES,
          load((const char *)&a, dtype, LANES) + load((const char *)&b, dtype, LANES));
    return total[0];
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "sum_of takes the low bytes of a word");

/* Relaxed: the end of the task, or a signal, is what publishes the sums. */
#define SWAP_AS(type)                                                                              \
    do {                                                                                           \
        type seen = __atomic_load_n((type *)to, __ATOMIC_RELAXED);                                 \
        while (!__atomic_compare_exchange_n((type *)to, &seen,                                     \
                                            (type)sum_of(seen, addends, dtype, count), true,       \
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {                 \
        }                                                                                          \
    } while (0)

INLINE void swap_in_sum(void *to, const char *addends, tr_dtype dtype, int64_t count) {
    const int64_t bytes = count * tr_dtype_size(dtype);
    if (bytes == 8)
        SWAP_AS(uint64_t);
    else if (bytes == 4)
        SWAP_AS(uint32_t);
    else if (bytes == 2)
        SWAP_AS(uint16_t);
    else
        SWAP_AS(uint8_t);
}

/* A swap costs the same for a whole word, where a vector has lanes for all its elements. */
INLINE void add_by_swaps(char *to, const char *from, tr_dtype dtype, int64_t cols) {
    const int64_t size = tr_dtype_size(dtype), per_word = at_most(WORD_BYTES / size, LANES);
    for (int64_t at = 0; at < cols * size;) {
        if ((uintptr_t)(to + at) % (per_word * size) == 0 && at + per_word * size <= cols * size) {
            swap_in_sum(to + at, from + at, dtype, per_word);
            at += per_word * size;
        } else {
            swap_in_sum(to + at, from + at, dtype, 1);
            at += size;
        }
    }
}

INLINE void add_as(tr_dtype dtype, matrix to, matrix from, bool swaps) {
    const int64_t size = tr_dtype_size(dtype);
    const bool has_runs = to.col_stride == 1 && from.col_stride == 1;
    pthread_mutex_t *held = NULL;
    for (int64_t row = 0; row < to.rows; row++) {
        for (int64_t first = 0, cols; first < to.cols; first += cols) {
            char *sums = matrix_at(&to, row, first);
            const char *addends = matrix_at(&from, row, first);
            const int64_t left_in_stripe = STRIPE_BYTES - (int64_t)((uintptr_t)sums % STRIPE_BYTES);
            cols = has_runs ? at_most(to.cols - first, left_in_stripe / size) : 1;
            if (is_float(dtype))
                held = move_to_lock(held, stripe_lock_for(sums));
            if (swaps || !is_float(dtype))
                add_by_swaps(sums, addends, dtype, cols);
            else
                ALONG_ROW(cols, add_vector(sums + col * size, addends + col * size, dtype, count));
        }
    }
    move_to_lock(held, NULL);
}

/* Only a conversion needs a workspace. Without one, the memory counts as shared. */
MATH(add_atomically) {
    const matrix to = operands[0];
    matrix from = operands[1];
    const bool swaps = !workspace || workspace->shares_memory;
    if (workspace && from.dtype != to.dtype) {
        from = (matrix){(char *)workspace->converted, to.rows, to.cols, to.cols, 1, to.dtype};
        MATH_NAME(convert)((const matrix[]){from, operands[1]}, workspace);
    }
    SPECIALISE(dtype, SIGNED, to.dtype, add_as(dtype, to, from, swaps))
}
