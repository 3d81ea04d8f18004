/* Growable arrays and the small arithmetic that goes with them. A zeroed vector is empty. */
#ifndef TILERUN_BASE_VECTOR_H
#define TILERUN_BASE_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Both return false, and change nothing, when memory runs out. */
#define vector_reserve(v, needed)                                                                  \
    ((needed) <= (v)->capacity ||                                                                  \
     vector_grow(&(v)->items, &(v)->capacity, needed, sizeof(__typeof__(*(v)->items))))
#define vector_push(v, ...)                                                                        \
    (vector_reserve(v, (v)->count + 1) && ((v)->items[(v)->count++] = (__VA_ARGS__), true))

bool vector_grow(void *items_field, size_t *capacity, size_t needed, size_t item_size);

/* calloc for whole cache lines. */
void *zeroed_lines(size_t bytes);

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

static inline int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

/* Fibonacci hashing: the high bits spread evenly spaced keys almost perfectly. */
static inline uint64_t hash_word(uint64_t word) { return word * 0x9e3779b97f4a7c15U; }

#endif
