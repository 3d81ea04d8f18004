/* Kernels that poll memory in a loop of their own, and so never block by themselves. */
#ifndef TILERUN_GRAPH_POLL_H
#define TILERUN_GRAPH_POLL_H

#include "graph/task.h"

/* A poll that has found nothing new for so many looks is taken to be hung. */
#define LOOKS_UNTIL_HUNG (1 << 22)

/* Finds a cycle among the words that a kernel looks at, by Brent's method: it watches one, and
 * moves on to another only after twice as many looks elsewhere as the last time. */
typedef struct poll_watch {
    tr_task_id task; /* with the next two, the kernel that all this is of */
    const call *call;
    int block;

    const int32_t *word;
    int32_t value;
    uint32_t repeats; /* looks that have found this value */
    uint32_t naps;
    bool looks_at_news; /* during a look that is not known to be part of a cycle */
    uint64_t elsewhere, patience;
} poll_watch;

#endif
