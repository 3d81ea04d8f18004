/* A matrix product by one thread block, summed in f32. 16-bit operands go through the tensor cores.
 * f32 ones do not, since those would round them to 11 bits.
 *
 * The block works on a tile of c at a time. It copies a step of a and b to shared memory, padded
 * with zeros, and each warp then multiplies for its own strip of 16 columns. So even the 16 rows of
 * a decoding step keep every warp busy. */
#ifndef TILERUN_DEVICE_OPS_PRODUCT_H
#define TILERUN_DEVICE_OPS_PRODUCT_H

#include "matrix.h"

enum {
    FRAGMENT = 16, /* the side of what one load_fragments() reads */
    TILE_ROWS = 128,
    TILE_COLS = WARPS * FRAGMENT,
    CHUNK_BYTES = 16,      /* of one copy; rows are padded by one, to spread them over the banks */
    STEP_BYTES = 128,      /* along the depth */
    DEEP_STEP_BYTES = 256, /* with few rows; a head of 128 then takes one trip to memory */
};

/* c = a b; or, if `is_turned`, a times the transpose of b. The sizes are c's, and a's columns. */
typedef struct product {
    matrix c, a, b;
    paging b_pages;
    bool is_turned;
} product;

enum {
    TALL_STEP_ROOM = (TILE_ROWS + TILE_COLS) * (STEP_BYTES + CHUNK_BYTES),
    DEEP_STEP_ROOM = (FRAGMENT + TILE_COLS) * (DEEP_STEP_BYTES + CHUNK_BYTES),
};

/* The block's shared memory. */
typedef struct __attribute__((may_alias)) workspace {
    char steps[TALL_STEP_ROOM > DEEP_STEP_ROOM ? TALL_STEP_ROOM : DEEP_STEP_ROOM];
    struct product product; /* here it takes no registers from the sums */
} workspace;

TR_LANE_FN workspace *workspace_of(tr_dev *k) { return (workspace *)shared_memory(k); }

/* ---- Copying to shared memory ---- */

typedef union __attribute__((aligned(CHUNK_BYTES), may_alias)) chunk {
    uint32_t word[4];
    float value[4];
} chunk;

/* The first `count` elements, or as many as fit, and then zeros. */
TR_LANE_FN chunk gather_chunk(const char *from, int64_t stride, int bytes, int64_t count) {
    chunk c = {{0, 0, 0, 0}};
    TR_UNROLLED
    for (int i = 0; i < CHUNK_BYTES / 2; i++) {
        if (i < count && bytes == 2)
            c.word[i / 2] |= (uint32_t)((const uint16_t *)from)[i * stride] << i % 2 * 16;
        else if (i < count && i < 4)
            c.value[i] = ((const float *)from)[i * stride];
    }
    return c;
}

typedef struct staged {
    char *data;
    int pitch; /* in bytes */
} staged;

/* Copies at most `most_rows` rows of `width` bytes, from (row, col) on. A thread keeps to one
 * column of chunks, so `width` is a power of two. */
TR_LANE_FN staged stage(tr_dev *k, char *to, const matrix *m, const paging *pages, int64_t row,
                        int64_t col, int most_rows, int width) {
    const staged s = {to, width + CHUNK_BYTES};
    const int bytes = float_bytes(m->dtype), rows = (int)at_most(m->rows - row, most_rows);
    const int padded_rows = (rows + FRAGMENT - 1) / FRAGMENT * FRAGMENT;
    const int across = width / CHUNK_BYTES, byte = thread_of(k) % across * CHUNK_BYTES;
    const int64_t own_col = col + byte / bytes, count = m->cols - own_col;
    const bool is_dense = m->col_stride == 1 && count * bytes >= CHUNK_BYTES;
    TR_ROLLED
    for (int r = thread_of(k) / across; r < padded_rows; r += BLOCK_THREADS / across) {
        chunk *place = (chunk *)(s.data + r * s.pitch + byte);
        const bool is_inside = r < rows && count > 0;
        const char *from = m->data;
        if (is_inside)
            from += (row_offset(m, pages, row + r) + own_col * m->col_stride) * bytes;
        if (is_inside && is_dense && (uintptr_t)from % CHUNK_BYTES == 0)
            start_copy(place, from);
        else
            *place = gather_chunk(from, m->col_stride, bytes, is_inside ? count : 0);
    }
    return s;
}

/* ---- Multiplying one step ---- */

/* A lane's share of its warp's strip, as the tensor cores lay it out: [i][j] is in fragment i, at
 * row_of(j) and col_of(j). Only unrolled loops may index it, or it would not stay in registers. */
typedef float strip_sums[TILE_ROWS / FRAGMENT][8];

TR_LANE_FN int row_of(int thread, int j) { return thread % WARP_LANES / 4 + j / 2 % 2 * 8; }

TR_LANE_FN int strip_of(int thread) { return thread / WARP_LANES * FRAGMENT; }

TR_LANE_FN int col_of(int thread, int j) {
    return strip_of(thread) + thread % 4 * 2 + j % 2 + j / 4 * 8;
}

typedef struct step {
    staged a, b;
    int rows, depth;
    bool is_turned;
} step;

TR_LANE_FN void multiply_halves(strip_sums sums, const step *s, int thread, tr_dtype dtype) {
    const int lane = thread % WARP_LANES;
    const int b_col = strip_of(thread) + lane / 16 * 8, b_depth = lane / 8 % 2 * 8;
    TR_ROLLED
    for (int depth = 0; depth < s->depth; depth += FRAGMENT) {
        uint32_t a[4], b[4];
        if (s->is_turned)
            load_fragments(b, s->b.data + (b_col + lane % 8) * s->b.pitch + (depth + b_depth) * 2);
        else
            load_transposed_fragments(b, s->b.data + (depth + b_depth + lane % 8) * s->b.pitch +
                                             b_col * 2);
        const char *a_row = s->a.data + lane % 16 * s->a.pitch + (depth + lane / 16 * 8) * 2;
        TR_UNROLLED
        for (int i = 0; i < TILE_ROWS / FRAGMENT; i++) {
            if (i * FRAGMENT < s->rows) {
                load_fragments(a, a_row + i * FRAGMENT * s->a.pitch);
                multiply_fragments(sums[i], a, b, dtype);
                multiply_fragments(sums[i] + 4, a, b + 2, dtype);
            }
        }
    }
}

/* Four steps of depth, for the sums that one fragment's rows have in this lane. */
TR_LANE_FN void add_products(float sums[8], const chunk a[2], const chunk b[4]) {
    TR_UNROLLED
    for (int d = 0; d < 4; d++) {
        TR_UNROLLED
        for (int j = 0; j < 8; j++)
            sums[j] += a[j / 2 % 2].value[d] * b[j / 4 * 2 + j % 2].value[d];
    }
}

TR_LANE_FN void multiply_floats(strip_sums sums, const step *s, int thread) {
    const int col_pitch = s->is_turned ? s->b.pitch : 4;
    const int depth_pitch = s->is_turned ? 4 : s->b.pitch;
    TR_ROLLED
    for (int depth = 0; depth < s->depth; depth += 4) {
        chunk b[4];
        TR_UNROLLED
        for (int e = 0; e < 16; e++) {
            const int col = col_of(thread, e / 8 * 4 + e / 4 % 2);
            b[e / 4].value[e % 4] =
                *(const float *)(s->b.data + col * col_pitch + (depth + e % 4) * depth_pitch);
        }
        TR_UNROLLED
        for (int i = 0; i < TILE_ROWS / FRAGMENT; i++) {
            if (i * FRAGMENT < s->rows) {
                const char *row =
                    s->a.data + (i * FRAGMENT + row_of(thread, 0)) * s->a.pitch + depth * 4;
                const chunk a[2] = {*(const chunk *)row, *(const chunk *)(row + 8 * s->a.pitch)};
                add_products(sums[i], a, b);
            }
        }
    }
}

/* ---- The whole ---- */

TR_LANE_FN step stage_step(tr_dev *k, const product *p, int64_t row, int64_t col, int64_t depth) {
    const paging none = unpaged();
    const int bytes = float_bytes(p->a.dtype);
    step s;
    s.is_turned = p->is_turned;
    s.rows = (int)at_most(p->c.rows - row, TILE_ROWS);
    const int most_rows = s.rows <= FRAGMENT ? FRAGMENT : TILE_ROWS;
    const int width = s.rows <= FRAGMENT ? DEEP_STEP_BYTES : STEP_BYTES;
    s.depth = (int)at_most(p->a.cols - depth, width / bytes);
    s.a = stage(k, workspace_of(k)->steps, &p->a, &none, row, depth, s.rows, width);
    s.b = stage(k, s.a.data + most_rows * s.a.pitch, &p->b, &p->b_pages, s.is_turned ? col : depth,
                s.is_turned ? depth : col, s.is_turned ? TILE_COLS : s.depth,
                s.is_turned ? width : TILE_COLS * bytes);
    finish_copies();
    return s;
}

/* The sums move up after each fragment. Unrolled, this would be most of the code. */
TR_LANE_FN void store_sums(const matrix *to, int64_t row, int64_t col, strip_sums sums,
                           int thread) {
    const matrix c = *to;
    const int rows = (int)at_most(c.rows - row, TILE_ROWS),
              cols = (int)at_most(c.cols - col, TILE_COLS);
    TR_ROLLED
    for (int first = 0; first < rows; first += FRAGMENT) {
        TR_UNROLLED
        for (int j = 0; j < 8; j++) {
            if (first + row_of(thread, j) < rows && col_of(thread, j) < cols)
                put(&c, row + first + row_of(thread, j), col + col_of(thread, j), sums[0][j]);
            TR_UNROLLED
            for (int i = 1; i < TILE_ROWS / FRAGMENT; i++)
                sums[i - 1][j] = sums[i][j];
        }
    }
}

TR_LANE_FN void multiply_tile(tr_dev *k, const product *p, int64_t row, int64_t col) {
    const int thread = thread_of(k);
    const bool has_strip = col + strip_of(thread) < p->c.cols;
    strip_sums sums = {{0}};
    TR_ROLLED
    for (int64_t depth = 0; depth < p->a.cols;) {
        const step s = stage_step(k, p, row, col, depth);
        sync_block(k);
        if (has_strip && p->a.dtype == TR_F32)
            multiply_floats(sums, &s, thread);
        else if (has_strip && p->a.dtype == TR_F16)
            multiply_halves(sums, &s, thread, TR_F16);
        else if (has_strip)
            multiply_halves(sums, &s, thread, TR_BF16);
        sync_block(k);
        depth += s.depth;
    }
    store_sums(&p->c, row, col, sums, thread);
}

/* Called, not inlined, so that the kernels share one copy of all the above. */
TR_LANE_CALLED void multiply_tiles(tr_dev *k) {
    const product *p = &workspace_of(k)->product;
    TR_ROLLED
    for (int64_t row = 0; row < p->c.rows; row += TILE_ROWS) {
        TR_ROLLED
        for (int64_t col = 0; col < p->c.cols; col += TILE_COLS)
            multiply_tile(k, p, row, col);
    }
}

TR_LANE_FN void multiply(tr_dev *k, const product *p) {
    if (thread_of(k) == 0)
        workspace_of(k)->product = *p;
    sync_block(k);
    multiply_tiles(k);
    sync_block(k);
}

#endif
