/* What a thread block of the resident kernel keeps in shared memory. A barrier lies between any
 * write here and another thread's access, unless both are atomic. */
#ifndef TILERUN_DEVICE_LOCAL_H
#define TILERUN_DEVICE_LOCAL_H

#include <tilerun/device/program.h>

typedef struct tr_dev_local {
    /* The run in hand, with its arguments made ready. A kernel's `k` points at its record here. */
    tr_dev_unit window[TR_DEV_WINDOW_UNITS + TR_MAX_ARGS]; /* the rest is for a wrong index */
    tr_tensor views[TR_DEV_WINDOW_UNITS];                  /* for each unit that is a tensor */
    uint32_t layout_of[TR_DEV_WINDOW_UNITS]; /* a view is often right but for its address */
    tr_tensor no_tensor;

    /* Written by the leading thread. */
    const tr_dev_launch *launch;
    uint32_t worker, window_place, block, barriers_passed;
    uint32_t drawn, answer, is_stopping; /* what it found, for the others */
    int64_t dispatched_at, started_at;

    uint32_t kept; /* the successor that this block runs next; any thread may claim it */
} tr_dev_local;

#endif
