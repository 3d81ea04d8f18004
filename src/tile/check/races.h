/* Reports blocks and tasks that touch the same global memory with nothing to order them.
 *
 * Inferred edges already order the ordinary tasks of one block, so those only list their accesses.
 * The lists enter the past if some kernel comes to touch memory through tr_nodep. Edges say nothing
 * of windows, so every access to one is compared, with those of all ranks. */
#ifndef TILERUN_TILE_CHECK_RACES_H
#define TILERUN_TILE_CHECK_RACES_H

#include "tile/check/declared.h"
#include "tile/check/findings.h"
#include "tile/check/spans.h"
#include "tile/check/window_past.h"

#define NAME_BYTES_KEPT 64

typedef struct listed_access {
    byte_set bytes;
    past_access access; /* with no site, it is presumed from a declared argument */
} listed_access;

/* Kept until the task is retired, which is long after its call has gone. */
typedef struct task_accesses {
    const char *site;
    int kernels_per_block;
    char names[MAX_MIX_KERNELS][NAME_BYTES_KEPT];
    bool is_listing;
    VECTOR(listed_access) listed;
} task_accesses;

typedef struct races {
    findings *findings;
    order *order;
    window_past *windows;
    struct races *const *of_ranks;
    bool has_peers;
    VECTOR(task_accesses) tasks; /* by the order's numbers */
    bool has_seen_nodep;
    past seen;     /* by instructions */
    past presumed; /* of plain pointers */
    past lines;    /* scalar stores, with a cache line for a byte */
    past granules; /* likewise by 16 bytes, for those to wrapped memory */
} races;

/* When no task is left. */
void races_clear(races *r);
void races_destroy(races *r);

/* These return false if memory runs out. With `lacks_edges`, inference may not have ordered the
 * task against others. */
bool races_add_task(races *r, const ordered_task *t, const call *c, bool lacks_edges);

/* May fail the kernel's task. */
bool races_check(races *r, const strand *s, tr_ctx *k, declaration d, const transfer *t,
                 instant when);

/* Just after a signal, for a scalar store that is still cached, and so has yet to happen. */
bool races_postpone(races *r, const strand *s, tr_ctx *k, declaration d, const marked_span *store);

/* At the end of a task's last kernel, for arguments that only plain pointers can have used. */
bool races_presume(races *r, const strand *s, tr_ctx *k, arg_mask args);

#endif
