#include "cases.h"

#include "tasks/clock.h"
#include "tasks/fatal.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 5, BYTES_PER_SAMPLE = 8 << 20, MOST_CALLS_PER_SAMPLE = 1000 };

typedef struct bench_case {
    const char *name;
    operation operation;
    bool is_fresh; /* each rank writes its input before every call, and reads its output after */
    bool is_in_place;
} bench_case;

static const bench_case cases[] = {
    {"allreduce", .operation = ALLREDUCE},
    {"fresh-allreduce", ALLREDUCE, .is_fresh = true},
    {"in-place-allreduce", ALLREDUCE, .is_fresh = true, .is_in_place = true},
    {"queued-allreduce", .operation = QUEUED_ALLREDUCE},
    {"unwaited-allreduce", .operation = UNWAITED_ALLREDUCE},
    {"reduce-scatter", .operation = REDUCE_SCATTER},
    {"allgather", .operation = ALLGATHER},
    {"broadcast", .operation = BROADCAST},
    {"all-to-all", .operation = ALL_TO_ALL},
    {"barrier", .operation = BARRIER},
    {"put", .operation = PUT},
    {"put-async", .operation = PUT_ASYNC},
    {"memcpy", .operation = MEMCPY},
};

static float input(int rank, int32_t i, int32_t salt) {
    return (float)(((i + salt) & 0xfffff) + rank * 7);
}

static void produce(float *data, int64_t count, int rank, int32_t salt) {
    for (int32_t i = 0; i < (int32_t)count; i++)
        data[i] = input(rank, i, salt);
}

static void consume(const float *data, int64_t count) {
    uint32_t all = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &data[i], sizeof bits);
        all |= bits;
    }
    if (all == 0)
        fatal("a result is all zeros");
}

static float expected(const job *j, int rank, int32_t i, int32_t salt) {
    const int32_t half = (int32_t)(j->count / RANKS);
    switch (j->operation) {
    case ALLREDUCE:
    case QUEUED_ALLREDUCE:
    case UNWAITED_ALLREDUCE:
        return input(0, i, salt) + input(1, i, salt);
    case REDUCE_SCATTER:
        return input(0, rank * half + i, salt) + input(1, rank * half + i, salt);
    case ALLGATHER:
        return input(i >= half, i >= half ? i - half : i, salt);
    case ALL_TO_ALL:
        return input(i >= half, rank * half + (i >= half ? i - half : i), salt);
    default:
        return input(0, i, salt);
    }
}

static void check(const runner *r, const job *j, const char *name, int32_t salt) {
    if (j->operation == BARRIER || (j->operation >= PUT && r->rank == 0))
        return;
    const float *result = j->operation >= PUT ? r->window : j->out;
    const int64_t count = j->operation == REDUCE_SCATTER ? j->count / RANKS : j->count;
    for (int32_t i = 0; i < count; i++)
        if (result[i] != expected(j, r->rank, i, salt))
            fatal("%s: element %d is wrong on rank %d", name, i, r->rank);
}

static void meet(runner *r) { r->run(r, &(job){.operation = BARRIER}); }

static void call_once(runner *r, const job *j) {
    if (j->operation >= PUT && r->rank != 0)
        return;
    if (j->operation == MEMCPY)
        memcpy(r->peers_window, j->in, (size_t)j->count * sizeof(float));
    else
        r->run(r, j);
}

/* The closing barrier counts, so that no rank is still at work. */
static double time_calls(runner *r, const job *j, bool is_fresh, int64_t calls, int32_t *salt) {
    meet(r);
    const double start = now_ns();
    for (int64_t call = 0; call < calls; call++) {
        if (is_fresh)
            produce(j->in, j->count, r->rank, ++*salt);
        call_once(r, j);
        if (is_fresh)
            consume(j->out, j->count);
    }
    if (j->operation < PUT)
        meet(r);
    return (now_ns() - start) / (double)calls;
}

/* How long a cache line takes between the two ranks' cores. On a virtual machine that can change
 * severalfold from one second to the next. */
static double line_transfer_ns(runner *r) {
    enum { TRANSFERS = 400, LOOKS_PER_YIELD = 10000 };
    _Atomic int *turn = (_Atomic int *)r->peers_window; /* relaxed: it orders nothing */
    meet(r);
    if (r->rank == 0)
        atomic_store_explicit(turn, 0, memory_order_relaxed);
    meet(r);
    const double start = now_ns();
    for (int mine = r->rank; mine < TRANSFERS; mine += RANKS) {
        for (int looks = 1; atomic_load_explicit(turn, memory_order_relaxed) != mine; looks++)
            if (looks % LOOKS_PER_YIELD == 0)
                sched_yield();
        atomic_store_explicit(turn, mine + 1, memory_order_relaxed);
    }
    const double ns = (now_ns() - start) / TRANSFERS;
    meet(r);
    return ns;
}

static int by_value(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double measure(runner *r, const bench_case *c, const job *j, int32_t *salt) {
    const int64_t bytes = j->count * (int64_t)sizeof(float);
    int64_t calls = (BYTES_PER_SAMPLE + bytes - 1) / bytes;
    calls = calls < MOST_CALLS_PER_SAMPLE ? calls : MOST_CALLS_PER_SAMPLE;
    const int samples = bytes > BYTES_PER_SAMPLE ? SAMPLES - 2 : SAMPLES;
    produce(c->operation == BROADCAST ? j->out : j->in, j->count, r->rank, ++*salt);
    double ns[SAMPLES];
    time_calls(r, j, c->is_fresh, calls, salt); /* a warm-up */
    for (int i = 0; i < samples; i++)
        ns[i] = time_calls(r, j, c->is_fresh, calls, salt);
    meet(r);
    check(r, j, c->name, *salt);
    qsort(ns, (size_t)samples, sizeof *ns, by_value);
    return ns[samples / 2];
}

static const bench_case *case_named(const char *argument, int64_t *bytes) {
    const size_t length = strcspn(argument, ":");
    *bytes = argument[length] ? strtoll(argument + length + 1, NULL, 10) : 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strlen(cases[i].name) == length && strncmp(cases[i].name, argument, length) == 0 &&
            *bytes > 0 && *bytes <= MOST_BYTES && *bytes % (RANKS * sizeof(float)) == 0)
            return &cases[i];
    fatal("%s is not NAME:BYTES, with a multiple of 8 bytes up to 64 MiB", argument);
}

void run_cases(runner *r, char **arguments) {
    int64_t bytes, most = 1;
    for (char **a = arguments; *a; a++) {
        case_named(*a, &bytes);
        most = bytes > most ? bytes : most;
    }
    float *out = allocate((size_t)most, 1), *in = allocate((size_t)most, 1);
    int32_t salt = 0;
    for (char **a = arguments; *a; a++) {
        const bench_case *c = case_named(*a, &bytes);
        const job j = {c->operation, c->is_in_place ? in : out, in, bytes / (int64_t)sizeof(float)};
        const double ns = measure(r, c, &j, &salt), line_ns = line_transfer_ns(r);
        if (r->rank == 0)
            printf("%s %.1f %.1f\n", *a, ns, line_ns);
    }
    free(out);
    free(in);
}
