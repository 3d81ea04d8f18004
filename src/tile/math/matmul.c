/* Matrix products, with b used as it lies in memory: by rows or by columns.
 *
 * These kernels are written by hand because LIBXSMM's, though as fast on operands in cache, take
 * well over half as long again on operands in memory, which is where a task finds them. They
 * cannot fetch the next operands as they go, and need bf16 and transposed ones repacked first. */
#include "tile/math/functions.h"
#include "tile/math/vector.h"

enum {
    /* A block of c lives in registers, beside one row of b and one element of a. */
    BLOCK_ROWS = 6,
    BLOCK_VECTORS = REGISTERS == 32 ? 4 : 2,
    /* The same for dot products, which need a register for each element of c. */
    DOT_ROWS = REGISTERS == 32 ? 4 : 2,
    DOT_COLS = 4,
    /* Groups of four lanes, within which shuffles are cheapest. */
    GROUPS = LANES / 4,
    GROUP_BYTES = 16,
    STACKED_ROWS = DOT_ROWS * GROUPS,
    /* With this few rows in a, memory is the limit, so b is taken in order, a slab at a time. */
    FEW_ROWS = 32,
    SLAB_DEPTH = 32,
    /* Lines of b that dot products wait for. Fewer let them catch up with the fetching. */
    DOT_LEAD = 128,
    /* Dot products this long end too rarely for stacking to pay, and are worth streaming. */
    LONG_DOT_BYTES = 1024,
};

typedef float group __attribute__((vector_size(GROUP_BYTES)));

/* c (+)= a b, with strides in bytes. Rows of c are padded to whole fractals, which blocks may
 * overwrite. a is f32, or bf16 where the processor multiplies pairs. */
typedef struct product {
    char *c;
    const char *a, *b;
    int64_t m, n, k;
    int64_t c_stride, a_stride, b_stride; /* to the next row; for b, or column */
    bool accumulate;
    const matrix *stream; /* b with contiguous rows, if the product streams it */
} product;

/* Every function below is specialised on the dtype of b. */
#define PAIRED_BF16 TR_U32 /* bf16 whose rows are already interleaved two by two */
INLINE bool in_pairs(tr_dtype dtype) {
    return HAS_BF16_PAIRS && (dtype == TR_BF16 || dtype == PAIRED_BF16);
}
INLINE bool interleaves(tr_dtype dtype) { return in_pairs(dtype) && dtype != PAIRED_BF16; }
/* A row of b loads as this: pairs as if they were f32. */
INLINE tr_dtype row_dtype(tr_dtype dtype) { return dtype == PAIRED_BF16 ? TR_F32 : dtype; }
INLINE int64_t a_size(tr_dtype dtype) { return in_pairs(dtype) ? 2 : 4; }

INLINE vec multiply_add(vec sum, vec a, vec b, tr_dtype dtype) {
    return in_pairs(dtype) ? add_pair_products(sum, a, b) : sum + a * b;
}

INLINE int64_t clamp(int64_t x, int64_t most) { return x < 0 ? 0 : x > most ? most : x; }

/* Lines that a step of a block's innermost loop prefetches: one, or if the block has so few rows
 * that memory is its limit, as many as it uses. */
INLINE int ticks_in_step(bool is_light) { return is_light ? GROUPS : 1; }

/* Not a loop: GCC would pass the UNROLL of a single trip on to the loop around it. */
INLINE void tick_for_step(prefetch_walk *walk, bool is_light) {
    prefetch_tick(walk);
    if (ticks_in_step(is_light) >= 2)
        prefetch_tick(walk);
    if (ticks_in_step(is_light) == 4) {
        prefetch_tick(walk);
        prefetch_tick(walk);
    }
}

/* ---- b by rows: each element of a scales a row of b ---- */

/* Adds `depth` rows of b, one or a pair, `cols` wide. */
INLINE void add_rows_of_b(vec sums[][BLOCK_VECTORS], const product *p, const char *a, const char *b,
                          int rows, int vectors, int64_t cols, int depth, tr_dtype dtype) {
    vec b_row[BLOCK_VECTORS];
    UNROLL for (int64_t v = 0; v < vectors; v++) {
        if (interleaves(dtype)) {
            const char *from = b + v / 2 * VECTOR_BYTES;
            const int64_t bytes = clamp(cols * 2 - v / 2 * VECTOR_BYTES, VECTOR_BYTES);
            b_row[v] =
                interleave(load_bytes(from, bytes),
                           depth == 2 ? load_bytes(from + p->b_stride, bytes) : splat(0), v % 2);
        } else {
            b_row[v] = load(b + v * LANES * float_size(row_dtype(dtype)), row_dtype(dtype),
                            clamp(cols - v * LANES, LANES));
        }
    }
    UNROLL for (int r = 0; r < rows; r++) {
        float bits = 0;
        memcpy(&bits, a + r * p->a_stride, (size_t)(depth * a_size(dtype)));
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[r][v] = multiply_add(sums[r][v], b_row[v], splat(bits), dtype);
        }
    }
}

INLINE void block_by_rows(const product *p, int64_t row, int rows, int vectors, int64_t cols,
                          prefetch_walk *walk, tr_dtype dtype) {
    const int step = in_pairs(dtype) ? 2 : 1;
    char *c = p->c + row * p->c_stride;
    vec sums[BLOCK_ROWS][BLOCK_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int64_t v = 0; v < vectors; v++) { sums[r][v] = splat(0); }
    }
    const char *a = p->a + row * p->a_stride, *b = p->b;
    for (int64_t left = p->k; left >= step; left -= step) {
        tick_for_step(walk, rows < DOT_ROWS);
        add_rows_of_b(sums, p, a, b, rows, vectors, cols, step, dtype);
        a += step * a_size(dtype);
        b += step * p->b_stride;
    }
    if (p->k % step)
        add_rows_of_b(sums, p, a, b, rows, vectors, cols, 1, dtype);
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            char *to = c + r * p->c_stride + v * VECTOR_BYTES;
            vec sum = sums[r][v];
            if (interleaves(dtype))
                sum = deinterleave(sums[r][v - v % 2], sums[r][v - v % 2 + 1], v % 2);
            if (v * LANES < cols)
                store(to, TR_F32, LANES, p->accumulate ? sum + load(to, TR_F32, LANES) : sum);
        }
    }
}

/* The height of the next block. 4 + 4 keeps more sums in flight than 6 + 2. */
INLINE int block_height(int64_t rows_left) {
    if (rows_left >= BLOCK_ROWS && rows_left != 8)
        return BLOCK_ROWS;
    return (int)at_most(rows_left, 4);
}

/* All rows of c, `cols` wide. */
INLINE void panel_by_rows(const product *p, int vectors, int64_t cols, prefetch_walk *walk,
                          tr_dtype dtype) {
    for (int64_t row = 0, rows; row < p->m; row += rows) {
        rows = block_height(p->m - row);
        if (rows == BLOCK_ROWS)
            block_by_rows(p, row, BLOCK_ROWS, vectors, cols, walk, dtype);
        else if (rows == 4)
            block_by_rows(p, row, 4, vectors, cols, walk, dtype);
        else if (rows == 3)
            block_by_rows(p, row, 3, vectors, cols, walk, dtype);
        else if (rows == 2)
            block_by_rows(p, row, 2, vectors, cols, walk, dtype);
        else
            block_by_rows(p, row, 1, vectors, cols, walk, dtype);
    }
}

INLINE void multiply_by_rows(const product *whole, math_workspace *workspace, tr_dtype dtype) {
    const int64_t wide = (int64_t)BLOCK_VECTORS * LANES, narrow = (int64_t)2 * LANES;
    const int64_t depth = whole->m <= FEW_ROWS ? SLAB_DEPTH : whole->k;
    const int64_t panels = whole->n / wide + count_of(whole->n % wide, narrow);
    const int64_t steps = panels * count_of(whole->k, in_pairs(dtype) ? 2 : 1);
    int64_t ticks = 0;
    for (int64_t left = whole->m; left > 0; left -= block_height(left))
        ticks += ticks_in_step(block_height(left) < DOT_ROWS) * steps;
    prefetch_walk walk =
        whole->stream
            ? prefetch_stream(&workspace->prefetch, ticks, whole->stream, panels > 1 ? depth : 0)
            : prefetch_begin(&workspace->prefetch, ticks,
                             depth * whole->n * float_size(dtype) / LINE_BYTES);
    for (int64_t k = 0; k < whole->k; k += depth) {
        for (int64_t col = 0; col < whole->n;) {
            product p = *whole;
            p.c += col * 4;
            p.a += k * a_size(dtype);
            p.b += k * p.b_stride + col * float_size(row_dtype(dtype));
            p.k = clamp(p.k - k, depth);
            p.accumulate |= k > 0;
            if (p.n - col >= wide) {
                panel_by_rows(&p, BLOCK_VECTORS, wide, &walk, dtype);
                col += wide;
            } else {
                panel_by_rows(&p, 2, clamp(p.n - col, narrow), &walk, dtype);
                col += narrow;
            }
        }
    }
}

/* ---- b by columns: each element of c is a dot product ---- */

/* Adds the `count` terms that start at k, a vector's worth at most. */
INLINE void add_terms(vec *sums, const product *p, const char *a, const char *const *b, int rows,
                      int64_t k, int64_t count, tr_dtype dtype) {
    vec b_col[DOT_COLS];
    UNROLL for (int j = 0; j < DOT_COLS; j++) {
        const char *from = b[j] + k * float_size(dtype);
        b_col[j] = in_pairs(dtype) ? load_bytes(from, count * 2) : load(from, dtype, count);
    }
    UNROLL for (int r = 0; r < rows; r++) {
        const vec a_row =
            load_bytes(a + r * p->a_stride + k * a_size(dtype), count * a_size(dtype));
        UNROLL for (int j = 0; j < DOT_COLS; j++) {
            sums[r * DOT_COLS + j] = multiply_add(sums[r * DOT_COLS + j], a_row, b_col[j], dtype);
        }
    }
}

/* Stores a block of c from the groups of lanes of `sums`, one for each row. */
INLINE void store_groups(const product *p, int64_t row, int64_t col, const vec *sums, int rows) {
    const int64_t stride = p->c_stride;
    char *c = p->c + row * stride + col * 4;
    UNROLL for (int r = 0; r < rows; r++, c += stride) {
        const vec all = sums[r / GROUPS];
        const int lane = r % GROUPS * 4;
        group result = {all[lane], all[lane + 1], all[lane + 2], all[lane + 3]}, before;
        if (p->accumulate) {
            memcpy(&before, c, sizeof before);
            result += before;
        }
        memcpy(c, &result, sizeof result);
    }
}

INLINE void block_by_columns(const product *p, int64_t row, int64_t col, const char *const *b,
                             int rows, bool is_light, prefetch_walk *walk, tr_dtype dtype) {
    const int64_t step = VECTOR_BYTES / a_size(dtype);
    const char *a = p->a + row * p->a_stride;
    vec sums[DOT_ROWS * DOT_COLS];
    const int count = (rows == 3 ? DOT_ROWS : rows) * DOT_COLS; /* a power of two */
    UNROLL for (int i = 0; i < count; i++) { sums[i] = splat(0); }
    int64_t k = 0;
    for (; k + step <= p->k; k += step) {
        tick_for_step(walk, is_light);
        add_terms(sums, p, a, b, rows, k, step, dtype);
    }
    if (k < p->k)
        add_terms(sums, p, a, b, rows, k, p->k - k, dtype);
    reduce_each(sums, count, vec_add);
    store_groups(p, row, col, sums, rows);
}

/* Summing across a vector costs half as much as a short dot product itself. So, given enough rows,
 * each group of lanes takes a row of its own, and only groups are summed across. These rows of a
 * are first stacked: a group's worth of each, then the next of each. */
INLINE int64_t stack_rows(const product *p, char *stacked, tr_dtype dtype) {
    const int64_t bytes = p->k * a_size(dtype);
    if (bytes % GROUP_BYTES || bytes >= LONG_DOT_BYTES || GROUPS == 1 ||
        a_size(dtype) != float_size(dtype))
        return 0;
    int64_t row = 0;
    for (; row + STACKED_ROWS <= p->m; row += STACKED_ROWS) {
        for (int64_t at = 0; at < bytes; at += GROUP_BYTES) {
            const char *from = p->a + row * p->a_stride + at;
            UNROLL for (int r = 0; r < STACKED_ROWS; r++, from += p->a_stride) {
                memcpy(stacked, from, GROUP_BYTES);
                stacked += GROUP_BYTES;
            }
        }
    }
    return row;
}

/* Intrinsics, because GCC would follow the load with a shuffle. */
INLINE vec load_in_each_group(const char *from) {
#if defined(__AVX512F__)
    return _mm512_broadcast_f32x4(_mm_loadu_ps((const float *)from));
#elif defined(__AVX2__)
    return _mm256_broadcast_ps((const __m128 *)from);
#else
    return load_bytes(from, GROUP_BYTES);
#endif
}

INLINE void block_of_stacked_rows(const product *p, const char *stacked, int64_t row, int64_t col,
                                  const char *const *b, prefetch_walk *walk, tr_dtype dtype) {
    const int64_t bytes = p->k * a_size(dtype);
    const char *a = stacked + row * bytes;
    vec sums[DOT_ROWS][DOT_COLS], totals[DOT_ROWS];
    UNROLL for (int r = 0; r < DOT_ROWS; r++) {
        UNROLL for (int j = 0; j < DOT_COLS; j++) { sums[r][j] = splat(0); }
    }
    for (int64_t at = 0; at < bytes; at += GROUP_BYTES) {
        prefetch_tick(walk);
        UNROLL for (int r = 0; r < DOT_ROWS; r++, a += VECTOR_BYTES) {
            UNROLL for (int j = 0; j < DOT_COLS; j++) {
                sums[r][j] = multiply_add(sums[r][j], load_bytes(a, VECTOR_BYTES),
                                          load_in_each_group(b[j] + at), dtype);
            }
        }
    }
    UNROLL for (int r = 0; r < DOT_ROWS; r++) {
        totals[r] = fold(fold(sums[r][0], sums[r][1], true, vec_add),
                         fold(sums[r][2], sums[r][3], true, vec_add), true, vec_add);
    }
    store_groups(p, row, col, totals, STACKED_ROWS);
}

INLINE void multiply_by_columns(const product *whole, math_workspace *workspace, tr_dtype dtype) {
    const product p = *whole;            /* a copy, which no store can alias */
    char *stacked = workspace->turned_b; /* free, since b is used as it lies */
    const int64_t stacked_rows = stack_rows(&p, stacked, dtype);
    const int64_t steps = count_of(p.n, DOT_COLS) * count_of(p.k * a_size(dtype), VECTOR_BYTES);
    const int64_t busy_rows = p.m < STACKED_ROWS ? 0 : p.m - p.m % DOT_ROWS;
    const int64_t ticks =
        busy_rows / DOT_ROWS + count_of(p.m - busy_rows, DOT_ROWS) * ticks_in_step(true);
    prefetch_walk walk =
        p.stream ? prefetch_stream(&workspace->prefetch, steps * ticks, p.stream, DOT_COLS)
                 : prefetch_begin(&workspace->prefetch, steps * ticks, DOT_LEAD);
    for (int64_t col = 0; col < p.n; col += DOT_COLS) {
        const char *b[DOT_COLS];
        UNROLL for (int j = 0; j < DOT_COLS; j++) { /* past the last column, repeat it */
            b[j] = p.b + clamp(col + j, p.n - 1) * p.b_stride;
        }
        int64_t row = 0;
        for (; row < stacked_rows; row += STACKED_ROWS)
            block_of_stacked_rows(&p, stacked, row, col, b, &walk, dtype);
        for (; row < busy_rows; row += DOT_ROWS)
            block_by_columns(&p, row, col, b, DOT_ROWS, false, &walk, dtype);
        for (; row + DOT_ROWS <= p.m; row += DOT_ROWS)
            block_by_columns(&p, row, col, b, DOT_ROWS, true, &walk, dtype);
        if (p.m - row == 1)
            block_by_columns(&p, row, col, b, 1, true, &walk, dtype);
        else if (DOT_ROWS > 2 && p.m - row == 2)
            block_by_columns(&p, row, col, b, 2, true, &walk, dtype);
        else if (DOT_ROWS > 3 && p.m - row == 3)
            block_by_columns(&p, row, col, b, 3, true, &walk, dtype);
    }
}

/* ---- One to four rows by long columns: b is read in the order of memory, which serves that
 * fastest. Each load must occur once in the code, or the processor's prefetcher learns the stride
 * between columns instead. So nothing here is an UNROLL loop. ---- */

typedef struct row_sums {
    vec row[4];
} row_sums;

INLINE vec add_row_terms(vec sum, const product *p, int row, vec b, int64_t k, int64_t count,
                         tr_dtype dtype) {
    const char *a = p->a + row * p->a_stride + k * a_size(dtype);
    return multiply_add(sum, load_bytes(a, count * a_size(dtype)), b, dtype);
}

INLINE void add_column_terms(row_sums *sums, const product *p, const char *column, uintptr_t ahead,
                             int rows, int64_t k, int64_t count, tr_dtype dtype) {
    const int64_t at = k * float_size(dtype);
    __builtin_prefetch((const void *)(ahead + (uintptr_t)at));
    const vec b =
        in_pairs(dtype) ? load_bytes(column + at, count * 2) : load(column + at, dtype, count);
    sums->row[0] = add_row_terms(sums->row[0], p, 0, b, k, count, dtype);
    if (rows > 1)
        sums->row[1] = add_row_terms(sums->row[1], p, 1, b, k, count, dtype);
    if (rows > 2)
        sums->row[2] = add_row_terms(sums->row[2], p, 2, b, k, count, dtype);
    if (rows > 3)
        sums->row[3] = add_row_terms(sums->row[3], p, 3, b, k, count, dtype);
}

INLINE void multiply_in_order(const product *whole, int rows, math_workspace *workspace,
                              tr_dtype dtype) {
    const product p = *whole;
    const int64_t step = VECTOR_BYTES / a_size(dtype);
    const row_stream stream = prefetch_rows(&workspace->prefetch, p.stream);
    for (int64_t col = 0; col < p.n; col++) {
        const char *b = p.b + col * p.b_stride;
        const uintptr_t ahead = row_ahead(&stream, col, float_size(dtype));
        row_sums even = {0}, odd = {0};
        int64_t k = 0;
        for (; k + 2 * step <= p.k; k += 2 * step) {
            add_column_terms(&even, &p, b, ahead, rows, k, step, dtype);
            add_column_terms(&odd, &p, b, ahead, rows, k + step, step, dtype);
        }
        for (; k < p.k; k += step)
            add_column_terms(&even, &p, b, ahead, rows, k, at_most(p.k - k, step), dtype);
        vec sums[] = {even.row[0] + odd.row[0], even.row[1] + odd.row[1], even.row[2] + odd.row[2],
                      even.row[3] + odd.row[3]};
        reduce_each(sums, rows == 3 ? 4 : rows, vec_add);
        const vec totals = sums[0];
        for (int r = 0; r < rows; r++) {
            float *c = (float *)(p.c + r * p.c_stride) + col;
            *c = p.accumulate ? *c + totals[r] : totals[r];
        }
    }
}

/* ---- Choosing ---- */

static matrix by_rows(const matrix *m, void *room, math_workspace *workspace) {
    if (!is_by_columns(m))
        return *m;
    const matrix repacked = {room, m->rows, m->cols, m->cols, 1, m->dtype};
    MATH_NAME(copy)((const matrix[]){repacked, *m}, workspace);
    return repacked;
}

/* Turning pairs of bf16 is half the work of turning elements, and leaves nothing to interleave. The
 * result's row stride is half that of its rows of pairs. */
static matrix turn_b(const matrix *b, math_workspace *workspace) {
    if (!in_pairs(b->dtype) || b->rows % 2 || b->col_stride % 2)
        return by_rows(b, workspace->turned_b, workspace);
    const matrix pairs = {b->data, b->rows / 2, b->cols, 1, b->col_stride / 2, TR_F32};
    const matrix turned = by_rows(&pairs, workspace->turned_b, workspace);
    return (matrix){turned.data, b->rows, b->cols, b->cols, 1, PAIRED_BF16};
}

/* a with contiguous rows, in the dtype that the blocks take. */
static matrix prepare_a(const matrix *given, math_workspace *workspace) {
    const matrix a = by_rows(given, workspace->turned_a, workspace);
    if (a.dtype == TR_F32 || in_pairs(a.dtype))
        return a;
    const matrix wide = {(char *)workspace->converted, a.rows, a.cols, a.cols, 1, TR_F32};
    MATH_NAME(convert)((const matrix[]){wide, a}, workspace);
    return wide;
}

INLINE void multiply_as(tr_dtype dtype, const product *p, bool by_columns,
                        math_workspace *workspace) {
    const bool is_long = by_columns && p->k * float_size(dtype) >= LONG_DOT_BYTES;
    if (is_long && p->m == 1)
        multiply_in_order(p, 1, workspace, dtype);
    else if (is_long && p->m == 2)
        multiply_in_order(p, 2, workspace, dtype);
    else if (is_long && p->m == 3)
        multiply_in_order(p, 3, workspace, dtype);
    else if (is_long && p->m == 4)
        multiply_in_order(p, 4, workspace, dtype);
    else if (by_columns)
        multiply_by_columns(p, workspace, dtype);
    else
        multiply_by_rows(p, workspace, dtype);
}

static void multiply(const matrix *operands, bool accumulate, math_workspace *workspace) {
    if (operands[1].dtype == TR_I8) {
        const matrix a = by_rows(&operands[1], workspace->turned_a, workspace);
        const matrix b = by_rows(&operands[2], workspace->turned_b, workspace);
        MATH_NAME(multiply_i8)(&operands[0], &a, &b, accumulate, workspace);
        return;
    }
    const matrix *c = &operands[0], *b = &operands[2], a = prepare_a(&operands[1], workspace);
    matrix turned_b;
    if (is_by_columns(b) && a.rows > FEW_ROWS) { /* cheaper than ending so many dot products */
        turned_b = turn_b(b, workspace);
        b = &turned_b;
    }
    const bool by_columns = is_by_columns(b);
    const matrix runs = by_columns ? transposed(*b) : *b;
    const bool streams =
        a.rows < DOT_ROWS ||
        (by_columns && (a.rows < STACKED_ROWS || a.cols * float_size(a.dtype) >= LONG_DOT_BYTES));
    const product p = {.c = c->data,
                       .a = a.data,
                       .b = b->data,
                       .m = c->rows,
                       .n = c->cols,
                       .k = a.cols,
                       .c_stride = c->row_stride * 4,
                       .a_stride = a.row_stride * float_size(a.dtype),
                       .b_stride =
                           (by_columns ? b->col_stride : b->row_stride) * float_size(b->dtype),
                       .accumulate = accumulate,
                       .stream = streams ? &runs : NULL};
    if (b->dtype == TR_F32)
        multiply_as(TR_F32, &p, by_columns, workspace);
    else if (HAS_BF16_PAIRS && b->dtype == PAIRED_BF16)
        multiply_by_rows(&p, workspace, PAIRED_BF16);
    else if (b->dtype == TR_BF16)
        multiply_as(TR_BF16, &p, by_columns, workspace);
    else
        multiply_as(TR_F16, &p, by_columns, workspace);
}

MATH(matmul) { multiply(operands, false, workspace); }
MATH(matmul_acc) { multiply(operands, true, workspace); }

MATH(matmul_bias) {
    MATH_NAME(repeat_row)((const matrix[]){operands[0], operands[3]}, workspace);
    multiply(operands, true, workspace);
}
