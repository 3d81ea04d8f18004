#include "tile/remote.h"

#include "graph/context.h"
#include "tile/refusal.h"

tr_runtime *runtime_of(const tr_ctx *k) { return k->executor->rt; }

static REFUSES __attribute__((noinline)) void refuse_stray(tr_ctx *k, const tr_instruction *in,
                                                           byte_range bytes) {
    message m = {0};
    remote.describe(runtime_of(k), bytes, &m);
    refuse(k, in, "it reaches outside its window: %s", m.text);
}

static void move_far(tr_ctx *k, const tr_instruction *in, tr_opcode how, const matrix *far,
                     const matrix *local) {
    const tr_tensor far_view = matrix_view(far), local_view = matrix_view(local);
    remote.move(k, how, &far_view, &local_view, rule_of(in->opcode)->name,
                in->site ? in->site : "?");
}

static void store_far(tr_ctx *k, const tr_instruction *in, const matrix *to, matrix from) {
    core_state *core = core_state_of(k);
    if (from.dtype != to->dtype) { /* an accumulator is rounded on its way */
        const matrix rounded = {core->workspace.aside, to->rows, to->cols, to->cols, 1, to->dtype};
        core->math[TR_TMOV]((const matrix[]){rounded, from}, &core->workspace);
        from = rounded;
    }
    move_far(k, in, in->opcode == TR_TSTORE_ADD ? TR_TSTORE_ADD : TR_TSTORE, to, &from);
}

bool remote_reach(tr_ctx *k, const tr_instruction *in, decoded *d, int i) {
    /* With the view's first element, so that no offset can jump clear of the window. */
    byte_range bytes = matrix_bytes(&d->operands[i]);
    bytes.begin = MIN(bytes.begin, (uintptr_t)in->tensor->data);
    bytes.end = MAX(bytes.end, (uintptr_t)in->tensor->data + 1);
    window_part part;
    if (!remote.find(runtime_of(k), bytes, &part))
        return false;
    if (part.is_stray)
        refuse_stray(k, in, bytes);
    if (!part.is_far)
        return false;
    owed_settle_all(core_state_of(k));
    if (i == 0) {
        store_far(k, in, &d->operands[0], d->operands[1]);
        return true;
    }
    move_far(k, in, TR_TLOAD, &d->operands[1], &d->operands[0]);
    d->operands[1] = d->operands[0];
    return false;
}
