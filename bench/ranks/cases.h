/* What both runners share: the cases, their data, the stopwatch and the check. */
#ifndef BENCH_RANKS_CASES_H
#define BENCH_RANKS_CASES_H

#include <stddef.h>
#include <stdint.h>

enum { RANKS = 2, MOST_BYTES = 64 << 20 };

typedef enum operation {
    ALLREDUCE,
    QUEUED_ALLREDUCE,   /* in tilerun, behind an empty task that has `in` as its output */
    UNWAITED_ALLREDUCE, /* in tilerun, with no wait before the next barrier */
    REDUCE_SCATTER,
    ALLGATHER,
    BROADCAST, /* of `out`, from rank 0 */
    ALL_TO_ALL,
    BARRIER,
    PUT, /* these three from rank 0's `in` to rank 1's window */
    PUT_ASYNC,
    MEMCPY,
} operation;

/* On f32. The longer of `in` and `out` has `count` elements. */
typedef struct job {
    operation operation;
    float *out, *in;
    int64_t count;
} job;

typedef struct runner runner;
struct runner {
    int rank;
    float *window, *peers_window;           /* of MOST_BYTES; the second is rank 1's on both */
    void (*run)(runner *r, const job *job); /* returns once the result is there */
};

/* Each argument is NAME:BYTES. Rank 0 prints it with the median nanoseconds of one call, and
 * those of a cache line's transfer just after. */
void run_cases(runner *r, char **arguments);

#endif
