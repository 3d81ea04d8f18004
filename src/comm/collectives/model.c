/* A collective as the simulators see it. Other ranks touch this rank's tensors only while its own
 * tasks hold them, so to the checker every access is this rank's. */
#include "base/vector.h"
#include "comm/collectives/exchange.h"
#include "graph/context.h"
#include "tile/check/issued.h"
#include "tile/chip.h"
#include "tile/instruction.h"

static void touch_all(tr_ctx *k, const exchange *x, elements e, int64_t count, bool writes) {
    for (int64_t done = 0; done < count;) {
        const matrix piece = elements_piece(elements_from(e, done), x->how.dtype, count - done);
        check_instruction(k, &(issued){.name = k->call->name,
                                       .site = k->call->site,
                                       .pipe = writes ? TR_PIPE_MTE3 : TR_PIPE_MTE2,
                                       .touch_count = 1,
                                       .touches = {{.place = PLACE_GLOBAL,
                                                    .reads = !writes,
                                                    .writes = writes,
                                                    .elements = piece}}});
        done += piece.rows * piece.cols;
    }
}

/* This block's part of moving the elements, at the rate of a load or store. */
static void spend(tr_ctx *k, const exchange *x, int from, int to, int64_t count) {
    static const route routes[] = {ROUTES};
    const route *path = routes;
    while (path->from != from || path->to != to)
        path++;
    const double gib = (double)(count * tr_dtype_size(x->how.dtype)) * 0x1p-30 / tr_block_count(k);
    check_instruction(
        k, &(issued){.name = k->call->name,
                     .site = k->call->site,
                     .pipe = path->pipe,
                     .cycles = gib / path->gib_per_second * 1e9 * k->local.chip->clock_ghz});
}

void model_move(tr_ctx *k, const exchange *x) {
    if (tr_block(k) == 0) {
        touch_all(k, x, x->in, x->request.in_count, false);
        touch_all(k, x, x->out, x->request.out_count, true);
    }
    int64_t loaded = 0;
    for (int i = 0; i < x->size; i++)
        loaded += x->channels[i].taken.count;
    /* The pipes overlap, and V keeps up with the loads. */
    spend(k, x, GLOBAL_MEMORY, TR_UB, loaded);
    spend(k, x, TR_UB, GLOBAL_MEMORY, x->reduces_a_share ? loaded : x->request.out_count);
}
