/* MSCATTER and MGATHER. As on a2a3, the scalar unit waits for V, walks the indices and moves an
 * element or a row for each, so the checker sees just the bytes that are touched. */
#include <inttypes.h>
#include <tilerun_scene/call.h>
#include <tilerun_scene/isa.h>

static double get(tr_ctx *k, const tr_pto_tile *tile, int64_t row, int64_t col, const char *site) {
    const int64_t index =
        tile->layout == TR_COLUMN_MAJOR ? col * tile->rows + row : row * tile->cols + col;
    return tr_pto_execute(k, &(tr_pto_instruction){TR_TGETVAL, {tile}, .col = index}, site);
}

/* Where in a table of `count` entries an index leads, or -1 for nowhere. */
static int64_t entry_for(tr_ctx *k, const tr_scene_indexed *in, double given, int64_t count,
                         const char *site) {
    const int64_t index = (uint32_t)(int64_t)given;
    if (index < count)
        return index;
    if (in->outside == TR_SCENE_REFUSE || count < 1)
        tr_fail(k, "%s: index %.0f is outside the table, which has %" PRId64 " %s", site, given,
                count, in->by_rows ? "rows" : "elements");
    return in->outside == TR_SCENE_CLAMP  ? count - 1
           : in->outside == TR_SCENE_WRAP ? index % count
                                          : -1;
}

static int64_t entries_of(const tr_pto_view *table, int dimensions) {
    int64_t count = 1;
    for (int d = 0; d < dimensions; d++)
        count *= table->shape.dim[d];
    return count;
}

static void move_elements(tr_ctx *k, const tr_scene_indexed *in, const char *site) {
    const tr_pto_tile *tile = in->tile;
    const int64_t count = entries_of(in->table, TR_MAX_RANK);
    const tr_pto_view start = tr_pto_make_view(*in->table, (tr_shape){0}, (tr_shape){0});
    for (int64_t row = 0; row < tile->valid_rows; row++) {
        for (int64_t col = 0; col < tile->valid_cols; col++) {
            const int64_t entry =
                entry_for(k, in, get(k, in->indices, row, col, site), count, site);
            const tr_pto_view element = tr_pto_advance(start, entry);
            tr_pto_instruction access = {TR_TLOAD_SCALAR, .view = &element};
            if (in->opcode == TR_TLOAD) {
                const tr_pto_instruction set = {
                    TR_TSETVAL,
                    {tile},
                    .col = row * tile->cols + col,
                    .scalar = entry < 0 ? 0 : tr_pto_execute(k, &access, site)};
                tr_pto_execute(k, &set, site);
            } else if (entry >= 0) {
                access.opcode = TR_TSTORE_SCALAR;
                access.scalar = get(k, tile, row, col, site);
                tr_pto_execute(k, &access, site);
                tr_flush_at(k, (char *)start.base + entry * tr_dtype_size(start.dtype),
                            (size_t)tr_dtype_size(start.dtype), site);
            }
        }
    }
}

static void move_rows(tr_ctx *k, const tr_scene_indexed *in, const char *site) {
    const int64_t count = entries_of(in->table, TR_MAX_RANK - 1);
    const bool indices_in_a_row = in->indices->valid_rows == 1;
    tr_pto_tile one = *in->tile;
    one.rows = one.valid_rows = 1;
    const tr_pto_view first = tr_pto_make_view(*in->table, TR_SHAPE(one.valid_cols), TR_SHAPE(1));
    for (int64_t row = 0; row < in->tile->valid_rows; row++) {
        const double index =
            get(k, in->indices, indices_in_a_row ? 0 : row, indices_in_a_row ? row : 0, site);
        const int64_t entry = entry_for(k, in, index, count, site);
        const tr_pto_view there = tr_pto_advance(first, entry * in->table->stride.dim[3]);
        if (entry >= 0)
            tr_pto_execute(k, &(tr_pto_instruction){in->opcode, {&one}, .view = &there}, site);
        else if (in->opcode == TR_TLOAD)
            tr_pto_execute(k, &(tr_pto_instruction){TR_TEXPANDS, .tiles = {&one}}, site);
        tr_pipe_barrier_at(k, TR_PIPE_MTE3, site); /* two indices may be equal */
        one.address += one.cols * tr_dtype_size(one.dtype);
    }
}

void tr_scene_move_indexed(const tr_scene_indexed *in, const char *site) {
    tr_ctx *k = tr_scene_ctx();
    tr_set_flag_at(k, TR_PIPE_V, TR_PIPE_S, 0, site);
    tr_wait_flag_at(k, TR_PIPE_V, TR_PIPE_S, 0, site);
    (in->by_rows ? move_rows : move_elements)(k, in, site);
    tr_pipe_barrier_at(k, TR_PIPE_ALL, site);
}
