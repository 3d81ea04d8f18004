/* Strided matrices of any float dtype, whose rows may lie in the blocks of a paged cache. */
#ifndef TILERUN_DEVICE_OPS_MATRIX_H
#define TILERUN_DEVICE_OPS_MATRIX_H

enum {
    WARP_LANES = 32,
    WARPS = BLOCK_THREADS / WARP_LANES,
    BATCH = 8, /* loads that a lane has in flight together */
};

TR_LANE_FN int64_t at_most(int64_t x, int64_t most) { return x < most ? x : most; }

TR_LANE_FN int float_bytes(tr_dtype dtype) { return dtype == TR_F32 ? 4 : 2; }

TR_LANE_FN float load_float(const void *data, tr_dtype dtype, int64_t at) {
    if (dtype == TR_F32)
        return ((const float *)data)[at];
    const uint16_t bits = ((const uint16_t *)data)[at];
    return dtype == TR_F16 ? from_f16(bits) : from_bf16(bits);
}

TR_LANE_FN void store_float(void *data, tr_dtype dtype, int64_t at, float x) {
    if (dtype == TR_F32)
        ((float *)data)[at] = x;
    else
        ((uint16_t *)data)[at] = dtype == TR_F16 ? to_f16(x) : to_bf16(x);
}

/* A vector of i32 or i64. */
typedef struct indices {
    const void *data;
    int64_t stride;
    bool is_wide;
} indices;

TR_LANE_FN indices indices_of(const tr_tensor *t) {
    const indices v = {t->data, t->stride[0], t->dtype == TR_I64};
    return v;
}

TR_LANE_FN int64_t index_at(indices v, int64_t i) {
    return v.is_wide ? ((const int64_t *)v.data)[i * v.stride]
                     : ((const int32_t *)v.data)[i * v.stride];
}

typedef struct matrix {
    char *data;
    int64_t rows, cols, row_stride, col_stride;
    tr_dtype dtype;
} matrix;

/* Two dimensions of a tensor, from its element `first` on. */
TR_LANE_FN matrix matrix_in(const tr_tensor *t, int64_t first, int row_dim, int col_dim) {
    const matrix m = {(char *)t->data + first * float_bytes(t->dtype),
                      t->shape[row_dim],
                      t->shape[col_dim],
                      t->stride[row_dim],
                      t->stride[col_dim],
                      t->dtype};
    return m;
}

TR_LANE_FN float get(const matrix *m, int64_t row, int64_t col) {
    return load_float(m->data, m->dtype, row * m->row_stride + col * m->col_stride);
}

TR_LANE_FN void put(const matrix *m, int64_t row, int64_t col, float x) {
    store_float(m->data, m->dtype, row * m->row_stride + col * m->col_stride, x);
}

/* With a table, row r of a matrix is row r % block_size of block table[first + r / block_size]. */
typedef struct paging {
    indices table;
    int64_t first, block_size, block_stride;
} paging;

TR_LANE_FN paging unpaged(void) {
    const paging none = {{NULL, 0, false}, 0, 0, 0};
    return none;
}

/* In elements. */
TR_LANE_FN int64_t row_offset(const matrix *m, const paging *pages, int64_t row) {
    if (!pages->table.data)
        return row * m->row_stride;
    const int64_t entry = (int64_t)((uint64_t)row / (uint64_t)pages->block_size);
    return index_at(pages->table, pages->first + entry) * pages->block_stride +
           (row - entry * pages->block_size) * m->row_stride;
}

#endif
