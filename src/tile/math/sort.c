/* Sorting and merging pairs of a value and an index, largest value first. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

/* A number that orders values as the sorts do: zeros are equal, and NaN is the largest. */
INLINE int32_t key_of(const char *value, tr_dtype dtype) {
    uint32_t bits;
    uint16_t half;
    if (dtype == TR_F32) {
        memcpy(&bits, value, sizeof bits);
    } else {
        memcpy(&half, value, sizeof half);
        bits = (uint32_t)half << 16;
    }
    const int32_t size = (int32_t)(bits & INT32_MAX);
    if (size > (dtype == TR_F32 ? 0x7f800000 : 0x7c000000))
        return INT32_MAX;
    return bits >> 31 ? -size : size;
}

/* Each element's place is the number of those that come before it, which needs no branches. */
INLINE void sort_block(char *to, const char *values, const char *given_indices, int count,
                       tr_dtype dtype) {
    const int64_t size = float_size(dtype);
    int32_t keys[SORT_BLOCK] = {0};
    uint32_t indices[SORT_BLOCK] = {0};
    memcpy(indices, given_indices, (size_t)count * sizeof *indices);
    for (int i = 0; i < count; i++)
        keys[i] = key_of(values + i * size, dtype);
    for (int first = 0; first < count; first += LANES) {
        const vec_int key = (vec_int)load_bytes((const char *)(keys + first), VECTOR_BYTES);
        const vec_bits index = (vec_bits)load_bytes((const char *)(indices + first), VECTOR_BYTES);
        const vec_int position = (vec_int)lane_numbers() + first;
        vec_int place = {0};
        for (int other = 0; other < count; other++) {
            const vec_int wins_tie =
                (index > indices[other]) | ((index == indices[other]) & (position > other));
            place -= (key < keys[other]) | ((key == keys[other]) & wins_tie);
        }
        for (int i = first; i < first + LANES && i < count; i++) {
            char pair[PAIR_BYTES] = {0};
            memcpy(pair, values + i * size, (size_t)size);
            memcpy(pair + 4, &indices[i], sizeof *indices);
            memcpy(to + (int64_t)place[i - first] * PAIR_BYTES, pair, sizeof pair);
        }
    }
}

MATH(sort32) {
    const matrix *to = &operands[0], *values = &operands[1], *indices = &operands[2];
    for (int64_t row = 0; row < values->rows; row++) {
        for (int64_t col = 0; col < values->cols; col += SORT_BLOCK) {
            char *pairs = matrix_at(to, row, 0) + col * PAIR_BYTES;
            const char *block = matrix_at(values, row, col),
                       *its_indices = matrix_at(indices, row, col);
            const int count = (int)at_most(values->cols - col, SORT_BLOCK);
            if (values->dtype == TR_F32)
                sort_block(pairs, block, its_indices, count, TR_F32);
            else
                sort_block(pairs, block, its_indices, count, TR_F16);
        }
    }
}

typedef struct run {
    const char *next;
    int64_t bytes_left;
} run;

/* The key of a run's pair, above bits that name the run and let the earlier win a tie. */
INLINE int64_t rank_of(const run *runs, int64_t way, int64_t offset, tr_dtype dtype) {
    const int64_t key =
        runs[way].bytes_left > offset ? key_of(runs[way].next + offset, dtype) : INT32_MIN;
    return key * MERGE_WAYS + (MERGE_WAYS - 1 - way);
}

INLINE int64_t higher(int64_t a, int64_t b) { return a > b ? a : b; }

/* The runs hold at least `bytes`. Each choice waits for the last, so the rank of a run's second
 * pair is kept ready, and nothing branches on the data. */
INLINE void merge_pairs_as(char *to, int64_t bytes, run *runs, tr_dtype dtype) {
    int64_t heads[MERGE_WAYS], seconds[MERGE_WAYS];
    UNROLL for (int i = 0; i < MERGE_WAYS; i++) {
        heads[i] = rank_of(runs, i, 0, dtype);
        seconds[i] = rank_of(runs, i, PAIR_BYTES, dtype);
    }
    for (int64_t done = 0; done < bytes; done += PAIR_BYTES) {
        const int64_t best = higher(higher(heads[0], heads[1]), higher(heads[2], heads[3]));
        const int64_t way = ~best & (MERGE_WAYS - 1), change = best ^ seconds[way];
        UNROLL for (int i = 0; i < MERGE_WAYS; i++) { heads[i] ^= change & -(int64_t)(way == i); }
        memcpy(to + done, runs[way].next, PAIR_BYTES);
        runs[way].next += PAIR_BYTES;
        runs[way].bytes_left -= PAIR_BYTES;
        seconds[way] = rank_of(runs, way, PAIR_BYTES, dtype);
    }
}

static void merge_pairs(char *to, int64_t bytes, run *runs, tr_dtype dtype){
    SPECIALISE(constant, REALS, dtype, merge_pairs_as(to, bytes, runs, constant))}

MATH(merge_runs) {
    const matrix *to = &operands[0], *from = &operands[1];
    const int64_t cols = workspace->mode, bytes = cols * float_size(to->dtype);
    for (int64_t col = 0; col < to->cols; col += MERGE_WAYS * cols) {
        run runs[MERGE_WAYS];
        for (int i = 0; i < MERGE_WAYS; i++)
            runs[i] = (run){matrix_at(from, 0, col + i * cols), bytes};
        merge_pairs(matrix_at(to, 0, col), MERGE_WAYS * bytes, runs, to->dtype);
    }
}

MATH(merge) {
    const matrix *to = &operands[0];
    const int64_t size = float_size(to->dtype);
    run runs[MERGE_WAYS];
    for (int i = 0; i < MERGE_WAYS; i++)
        runs[i] = (run){operands[1 + i].data, operands[1 + i].cols * size};
    merge_pairs(to->data, to->cols * size, runs, to->dtype);
}
