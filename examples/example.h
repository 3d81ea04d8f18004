/* What the examples share: random tensors, a stopwatch, and giving up. */
#ifndef TILERUN_EXAMPLES_EXAMPLE_H
#define TILERUN_EXAMPLES_EXAMPLE_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tilerun/ranks.h>
#include <time.h>

static inline void check(tr_runtime *rt, tr_status status) {
    if (status == TR_OK)
        return;
    (void)fprintf(stderr, "%s\n", tr_error(rt));
    tr_close(rt);
    exit(EXIT_FAILURE);
}

/* For main() to return. There are two ranks unless `tilerun run -d` or mpirun says otherwise. */
static inline int run_on_ranks(tr_rank_function *fn, void *user) {
    if (tr_run_ranks(&(tr_options){.default_ranks = 2}, fn, user) == TR_OK)
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "%s\n", tr_error(NULL));
    return EXIT_FAILURE;
}

/* Sets sizes from the program's arguments, in order, up to a NULL. Each is from 1 to a million. */
static inline bool read_sizes(int argc, char **argv, int64_t *const *sizes) {
    for (int i = 1; i < argc; i++) {
        char *end;
        const int64_t size = strtoll(argv[i], &end, 10);
        if (!sizes[i - 1] || *end || size < 1 || size > 1000000)
            return false;
        *sizes[i - 1] = size;
    }
    return true;
}

/* Random in [-1, 1), and yet any rank can work out what another sent. */
static inline float sent_by(int rank, int round, int index) {
    uint64_t x = ((uint64_t)rank << 48) + ((uint64_t)round << 32) + (uint64_t)index + 1;
    for (int i = 0; i < 3; i++)
        x = (x ^ x >> 29) * 6364136223846793005U;
    return (float)(x >> 40) * 0x1p-23F - 1;
}

static inline double seconds(void) {
    struct timespec now;
    (void)timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Uniform in [0, 1). */
static inline double random_fraction(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) * 0x1p-53;
}

/* Element i of a row-major tensor. */
static inline void *element(const tr_tensor *t, int64_t i) {
    return (char *)t->data + i * tr_dtype_size(t->dtype);
}
static inline double value_at(const tr_tensor *t, int64_t i) {
    return tr_to_double(t->dtype, element(t, i));
}

/* Room in the host's memory for a row-major tensor like t. The caller frees its data. */
static inline tr_tensor host_twin(tr_runtime *rt, tr_tensor t) {
    t.data = malloc((size_t)(tr_element_count(&t) * tr_dtype_size(t.dtype)) + 1);
    if (!t.data)
        check(rt, tr_refuse(rt, TR_ERR_MEMORY, "there is no memory for a copy of a tensor"));
    return t;
}

/* A tensor that lasts until tr_close, uniform in [-spread, spread). */
static inline tr_tensor random_tensor(tr_runtime *rt, tr_dtype dtype, tr_shape shape,
                                      double spread) {
    const tr_tensor t = tr_new(rt, dtype, shape);
    if (!tr_valid(&t, NULL, 0))
        check(rt, tr_wait_for(rt, tr_out(&t)));
    const tr_tensor values = host_twin(rt, t);
    for (int64_t i = 0, count = tr_element_count(&t); i < count; i++)
        tr_from_double(dtype, element(&values, i), (2 * random_fraction() - 1) * spread);
    check(rt, tr_write(rt, &t, values.data));
    free(values.data);
    return t;
}

/* The larger error, where NaN is the largest of all. */
static inline double worse(double worst, double error) {
    return error > worst || isnan(error) ? error : worst;
}

#endif
