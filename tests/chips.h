/* What the tests of the simulators share. */
#ifndef TILERUN_TESTS_CHIPS_H
#define TILERUN_TESTS_CHIPS_H

#include "harness.h"

#include <ctype.h>

static const char *const chip_names[] = {"a2a3sim", "a5sim", "cpu"};

/* Runs a block with each `platform` and `seed`. */
#define FOR_PLATFORMS(count, seeds)                                                                \
    for (uint64_t seed = 1; seed <= (seeds); seed++)                                               \
        for (const char *const *each = chip_names, *platform;                                      \
             each < chip_names + (count) && (platform = *each); each++)
#define FOR_CHIPS_AND_SEEDS(seeds) FOR_PLATFORMS(2, seeds)
#define FOR_ALL_PLATFORMS_AND_SEEDS(seeds) FOR_PLATFORMS(3, seeds)

/* The number just before these words. */
static inline uint64_t count_in_summary(const char *words) {
    const char *at = strstr(tr_summary(rt), words);
    REQUIRE(at, "no \"%s\" in the summary: %s", words, tr_summary(rt));
    while (isdigit((unsigned char)at[-1]))
        at--;
    return strtoull(at, NULL, 10);
}

static inline void mark_block(tr_ctx *k) { arg_i32(k, 0)[tr_block(k)]++; }

/* Eight tasks of 13 blocks become ready together, through two producers that finish at once. */
static inline void release_gangs_together(int runs, bool waits_between) {
    int32_t marks[8][13] = {{0}}, a, b;
    tr_tensor all = tr_wrap(marks, TR_I32, TR_SHAPE(8, 13));
    for (int run = 0; run < runs; run++) {
        SUBMIT(nothing, TR_ARGS(tr_out(CELL(&a))));
        SUBMIT(nothing, TR_ARGS(tr_out(CELL(&b))));
        for (int i = 0; i < 8; i++)
            SUBMIT(mark_block, .blocks = 13,
                   TR_ARGS(tr_inout(REF(tr_select(all, 0, i))), tr_in(CELL(&a)), tr_in(CELL(&b))));
        if (waits_between && run % 2)
            assert_ok(tr_wait(rt));
    }
    assert_ok(tr_wait(rt));
    FOR_ELEMENTS(w, &all) { assert_int_equal(*i32_at(&all, w), runs); }
}

/* ---- A random graph of cube, vector and MIX tasks, with gangs, barriers and early dispatch ----
 */

enum { MIXTURE_TASKS = 300, MIXTURE_CELLS = 12 };

static struct {
    int32_t cells[MIXTURE_CELLS];
    struct mixture_task {
        int32_t wanted, runs; /* kernel calls */
        int32_t expects;      /* in its cell, which is the number of the cell's last writer */
        int32_t number;
        bool meets;
    } tasks[MIXTURE_TASKS];
} mixture;

static inline void mixture_kernel(tr_ctx *k) {
    struct mixture_task *self = tr_arg_ptr(k, 0);
    if (*arg_i32(k, 1) != self->expects)
        tr_fail(k, "it ran out of order");
    if (self->meets)
        tr_barrier(k);
    if (__atomic_add_fetch(&self->runs, 1, __ATOMIC_ACQ_REL) == self->wanted && self->number)
        *arg_i32(k, 1) = self->number;
}

static inline void run_mixture(int clusters, int count) {
    static const tr_kernel cube = {.name = "cube", .fn = mixture_kernel, .core = TR_CUBE};
    static const tr_kernel vector = {.name = "vector", .fn = mixture_kernel};
    static const tr_mix mixes[] = {
        {&cube, {&vector}}, {NULL, {&vector, &vector}}, {&cube, {&vector, &vector}}};
    int32_t last_writer[MIXTURE_CELLS] = {0};
    memset(&mixture, 0, sizeof mixture);
    for (int i = 0; i < count; i++) {
        struct mixture_task *self = &mixture.tasks[i];
        int cell = below(MIXTURE_CELLS), kind = PICK(0, 1, 2, 3, 3, 4, 4, 4);
        tr_tensor view = tr_wrap(mixture.cells + cell, TR_I32, TR_SHAPE(1));
        tr_task spec = {.early_dispatch = one_in(2), .sync_start = one_in(10)};
        spec.mix = kind < 3 ? &mixes[kind] : NULL;
        spec.kernel = kind == 3 ? &cube : kind == 4 ? &vector : NULL;
        self->meets = one_in(4);
        int fits = kind == 4 ? 2 * clusters : clusters;
        spec.blocks = one_in(3) ? between(1, self->meets || spec.sync_start ? fits : 3 * fits) : 1;
        self->wanted = spec.blocks * (kind < 2 ? 2 : kind == 2 ? 3 : 1);
        self->expects = last_writer[cell];
        if (one_in(2))
            self->number = last_writer[cell] = i + 1;
        const tr_arg args[] = {tr_ptr(self), self->number ? tr_inout(&view) : tr_in(&view)};
        spec.args = args;
        spec.arg_count = 2;
        tr_submit(rt, &spec);
    }
}

static inline bool mixture_ran_once(void) {
    for (int i = 0; i < MIXTURE_TASKS; i++)
        if (mixture.tasks[i].runs != mixture.tasks[i].wanted)
            return false;
    return true;
}

#endif
