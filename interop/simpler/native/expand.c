/* The forms of TROWEXPANDADD and its kin that the library's instructions do not have. */
#include <inttypes.h>
#include <tilerun_scene/call.h>
#include <tilerun_scene/isa.h>

enum { BLOCK_BYTES = 32, KINDS = 4 };

_Static_assert(TR_TROWEXPANDDIV - TR_TROWEXPANDADD == KINDS - 1 &&
                   TR_TCOLEXPANDDIV - TR_TCOLEXPANDADD == KINDS - 1,
               "each family goes add, sub, mul, div");
static const tr_opcode plain_forms[KINDS] = {TR_TADD, TR_TSUB, TR_TMUL, TR_TDIV};

/* One instruction for each column of blocks. */
static void repeat_blocks(tr_ctx *k, tr_opcode plain, const tr_pto_instruction *in, int repeated,
                          const char *site) {
    tr_pto_tile tiles[] = {*in->tiles[0], *in->tiles[1], *in->tiles[2]};
    const tr_pto_instruction part = {plain, .tiles = {&tiles[0], &tiles[1], &tiles[2]}};
    const int64_t width = tiles[repeated].valid_cols;
    if (width * tr_dtype_size(tiles[repeated].dtype) != BLOCK_BYTES)
        tr_fail(k,
                "%s: the source to repeat has %" PRId64
                " valid columns, but must be one column, or 32 bytes a row",
                site, width);
    for (int64_t left = tiles[0].valid_cols; left > 0; left -= width) {
        tiles[0].valid_cols = left < width ? left : width;
        tr_pto_execute(k, &part, site);
        tiles[0].address += BLOCK_BYTES;
        tiles[3 - repeated].address += BLOCK_BYTES;
    }
}

void tr_scene_expand(tr_pto_instruction in, const char *site) {
    tr_ctx *k = tr_scene_ctx();
    const bool along_rows = in.opcode >= TR_TROWEXPANDADD && in.opcode <= TR_TROWEXPANDDIV;
    const tr_opcode plain =
        plain_forms[in.opcode - (along_rows ? TR_TROWEXPANDADD : TR_TCOLEXPANDADD)];
    const tr_pto_tile *to = in.tiles[0], *a = in.tiles[1], *b = in.tiles[2];
    const int repeated = !tr_scene_covers(a, to) && tr_scene_covers(b, to) ? 1 : 2;
    const tr_pto_tile *source = in.tiles[repeated];
    if (along_rows && source->layout == TR_ROW_MAJOR && source->valid_cols > 1) {
        repeat_blocks(k, plain, &in, repeated, site);
        return;
    }
    if (repeated == 1) {
        if (plain == TR_TSUB || plain == TR_TDIV)
            tr_fail(k, "%s: tilerun lacks differences and quotients that repeat their first source",
                    site);
        in.tiles[1] = b;
        in.tiles[2] = a;
    }
    tr_pto_execute(k, &in, site);
}
