#include "tile/check/shadow.h"

#include <stdlib.h>

struct shadow {
    findings *findings;
};

shadow *shadow_create(tr_runtime *rt, findings *f) {
    (void)rt;
    shadow *s = calloc(1, sizeof *s);
    if (s)
        s->findings = f;
    return s;
}

void shadow_destroy(shadow *s) { free(s); }

void shadow_task_submitted(shadow *s, const task *t, tr_task_id id) { (void)s, (void)t, (void)id; }
void shadow_task_consumed(shadow *s, tr_task_id id) { (void)s, (void)id; }
void shadow_tensor_allocated(shadow *s, const tr_tensor *t) { (void)s, (void)t; }
void shadow_kernel_begin(shadow *s, tr_ctx *k) { (void)s, (void)k; }

void shadow_instruction(shadow *s, tr_ctx *k, const issued *instruction) {
    (void)s, (void)k, (void)instruction;
}

void shadow_signal(shadow *s, tr_ctx *k, const int32_t *signal, signal_use use) {
    (void)s, (void)k, (void)signal, (void)use;
}

void shadow_kernel_end(shadow *s, tr_ctx *k) { findings_note_unseen(s->findings, k); }
