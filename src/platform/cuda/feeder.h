/* The thread that feeds the GPU. It takes all that has been submitted, launches it, and completes
 * it; so the longer a launch takes, the larger the next batch is. */
#ifndef TILERUN_PLATFORM_CUDA_FEEDER_H
#define TILERUN_PLATFORM_CUDA_FEEDER_H

#include "platform/cuda/batch.h"

/* Zeroed, and then given its launcher. */
typedef struct feeder {
    /* Held by the thread for each pass over the backlog. Whoever wants `lock` takes `turnstile`
     * first, so that the thread cannot take it straight back. */
    pthread_mutex_t turnstile, lock;
    launcher launcher;
    batch batch;
    VECTOR(held_task) backlog;

    pthread_t thread;
    bool has_thread;
    _Atomic bool is_closing; /* relaxed: the bell orders it */

    /* Counts reasons for another pass, other than new tasks. Raised with release, and read with
     * acquire before a pass. After a pass that achieved nothing, that value is stored with release
     * in `stalled_at`. */
    alignas(TR_CACHE_LINE) _Atomic uint64_t nudges;
    bell work;
    alignas(TR_CACHE_LINE) _Atomic uint64_t stalled_at;
    _Atomic uint64_t launches; /* relaxed: only a sign of life */
    bell news;                 /* for the submitter */
} feeder;

/* Returns 0 or an errno. */
int feeder_start(feeder *f);
void feeder_destroy(feeder *f);

/* Returns the number that `stalled_at` reaches if the pass achieves nothing. */
uint64_t feeder_nudge(feeder *f);

/* Between these, the device is idle and no host memory is staged. */
void feeder_pause(feeder *f);
void feeder_resume(feeder *f);

/* After a stall: fails the tasks that wait for counters, and says which. */
void feeder_end_hang(feeder *f);

#endif
