/* How fast this machine can possibly go, measured without tilerun. */
#include "runner.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
enum { MAX_THREADS = 1024, STREAMS = 4, CHAINS = 12 /* enough to fill the multiply-add units */ };

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));

typedef struct share {
    void (*work)(struct share *);
    const char *data;
    int64_t amount;
    atomic_int *not_started;
    double start, end;
    volatile double result; /* keeps the work from being optimised away */
} share;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void read_share(share *s) {
    const int64_t length = s->amount / STREAMS / VECTOR_BYTES * VECTOR_BYTES;
    words sum = {0}, next;
    for (int64_t i = 0; i < length; i += VECTOR_BYTES) {
#pragma GCC unroll 4
        for (int stream = 0; stream < STREAMS; stream++) {
            memcpy(&next, s->data + stream * length + i, sizeof next);
            sum ^= next;
        }
    }
    for (size_t lane = 0; lane < sizeof sum / sizeof sum[0]; lane++)
        s->result += (double)sum[lane];
}

static void compute_share(share *s) {
    floats sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = (floats){(float)s->result, 1, 2, 3} + (float)chain;
    for (int64_t left = s->amount; left > 0; left -= 2 * CHAINS * VECTOR_BYTES / 4) {
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * 0.5F + 1;
    }
    for (int chain = 0; chain < CHAINS; chain++)
        for (int lane = 0; lane < VECTOR_BYTES / 4; lane++)
            s->result += sums[chain][lane];
}

static void *run_share(void *argument) {
    share *s = argument;
    atomic_fetch_sub(s->not_started, 1);
    while (atomic_load(s->not_started) > 0)
        sched_yield();
    s->start = seconds();
    s->work(s);
    s->end = seconds();
    return NULL;
}

/* Pins each thread, or the system may leave two on one CPU for longer than the whole measurement.
 */
static bool start_pinned(pthread_t *thread, share *s, int index) {
    cpu_set_t allowed, one;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    int cpu = 0;
    for (int skip = index % CPU_COUNT(&allowed); !CPU_ISSET(cpu, &allowed) || skip-- > 0;)
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
    const bool started = pthread_create(thread, &attributes, run_share, s) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static double time_shares(int threads, void (*work)(share *), const char *data, int64_t amount) {
    static share shares[MAX_THREADS];
    static pthread_t handles[MAX_THREADS];
    atomic_int not_started = threads;
    int started = 0;
    for (; started < threads && started < MAX_THREADS; started++) {
        shares[started] = (share){.work = work,
                                  .data = data ? data + amount / threads * started : NULL,
                                  .amount = amount / threads,
                                  .not_started = &not_started};
        if (!start_pinned(&handles[started], &shares[started], started))
            break;
    }
    atomic_fetch_sub(&not_started, threads - started);
    double start = INFINITY, end = 0;
    for (int i = 0; i < started; i++) {
        pthread_join(handles[i], NULL);
        start = shares[i].start < start ? shares[i].start : start;
        end = shares[i].end > end ? shares[i].end : end;
    }
    return started == threads ? end - start : NAN;
}

double time_reading(int threads, const char *data, int64_t bytes) {
    return time_shares(threads, read_share, data, bytes);
}

double time_arithmetic(int threads, int64_t operations) {
    return time_shares(threads, compute_share, NULL, operations);
}
