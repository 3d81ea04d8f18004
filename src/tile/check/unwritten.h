/* Reports reads of memory that nothing wrote: of a new tensor, or of an output that its own task
 * has yet to write. Only the first is certain, so the second is a warning. */
#ifndef TILERUN_TILE_CHECK_UNWRITTEN_H
#define TILERUN_TILE_CHECK_UNWRITTEN_H

#include "tile/check/findings.h"
#include "tile/check/poison.h"
#include "tile/check/snapshot.h"

typedef struct unwritten {
    findings *findings;
    poison poison;
    size_t tasks_begun, bytes_copied; /* snapshots are rationed */
} unwritten;

/* What is kept for a task. A zeroed one holds nothing. */
typedef struct task_contents {
    arg_mask marked;      /* see poison.h */
    arg_mask unwatched;   /* outputs too large for a snapshot, and not yet stored to */
    snapshot **snapshots; /* by argument; may be NULL, as may each */
    int snapshot_count;
    bool may_have_company; /* other blocks or tasks may run beside it on the same bytes */
} task_contents;

/* Before the task's first kernel. Returns false if memory runs out. */
bool unwritten_begin_task(unwritten *u, task_contents *contents, const call *c, declaration d);
void unwritten_end_task(task_contents *contents);

/* May fail the kernel's task. */
void unwritten_check(unwritten *u, task_contents *contents, tr_ctx *k, declaration d,
                     const transfer *t);

#endif
