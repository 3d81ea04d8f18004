/* Times the simulators with the checker on, from tr_open to tr_close, and checks each result bit
 * for bit against `cpu`. simpler is not built here, so its times are recorded ones. */
#include "examples/example.h"

#include <string.h>
#include <tilerun/ops.h>
#include <tilerun/tile.h>

enum { RUNS = 7, HEADS = 16, SIDE = 128, BLOCKS_EACH = 64, MOST_BATCH = 256, CACHE_BLOCKS = 1024 };

/* The inputs, which a `cpu` runtime owns. */
static tr_attention attention;
static tr_tensor gemm_a, gemm_b, gemm_c, square_a, square_b, square_out;

static tr_tensor submit_attention(tr_runtime *rt, int64_t batch) {
    tr_attention part = attention;
    part.blocks_per_task = 1;
    tr_tensor *by_sequence[] = {&part.out, &part.query, &part.block_table, &part.lengths};
    for (int i = 0; i < 4; i++)
        *by_sequence[i] = tr_slice(*by_sequence[i], 0, 0, batch);
    check(rt, tr_paged_attention(rt, &part));
    return part.out;
}
static tr_tensor attention_16(tr_runtime *rt) { return submit_attention(rt, 16); }
static tr_tensor attention_256(tr_runtime *rt) { return submit_attention(rt, MOST_BATCH); }

static tr_tensor gemm(tr_runtime *rt) {
    const tr_gemm_options options = {
        .accumulate = true, .matrices_per_task = 4, .k_per_task = SIDE};
    check(rt, tr_gemm(rt, &gemm_c, &gemm_a, &gemm_b, &options));
    return gemm_c;
}

/* out = a * b + x, on one whole tile. */
static void multiply_add(tr_ctx *k) {
    tr_tile *a = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    tr_tile *b = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    tr_load(k, a, tr_arg_tensor(k, 1), 0, 0);
    tr_load(k, b, tr_arg_tensor(k, 2), 0, 0);
    tr_mul(k, a, a, b);
    tr_add_scalar(k, a, a, tr_arg_f64(k, 3));
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, a);
}

static tr_tensor five_tasks(tr_runtime *rt) {
    static const tr_kernel kernel = {.name = "multiply_add", .fn = multiply_add};
    static const int inputs[5][2] = {{0, 1}, {2, 0}, {2, 1}, {3, 4}, {5, 2}};
    tr_tensor t[7] = {square_a, square_b, [6] = square_out};
    for (int i = 0; i < 5; i++) {
        if (i < 4)
            t[i + 2] = tr_new(rt, TR_F32, TR_SHAPE(SIDE, SIDE));
        tr_submit(rt, &(tr_task){.kernel = &kernel,
                                 TR_ARGS(tr_out(&t[i + 2]), tr_in(&t[inputs[i][0]]),
                                         tr_in(&t[inputs[i][1]]), tr_f64(i))});
    }
    return square_out;
}

static const struct workload {
    const char *name;
    tr_tensor (*submit)(tr_runtime *rt);
    double simpler_ms, target;
} workloads[] = {{"Paged attention, batch 16", attention_16, 2670, 30},
                 {"Paged attention, batch 256", attention_256, 0, 0},
                 {"Batched GEMM", gemm, 3440, 30},
                 {"5 tasks on 128x128 tiles", five_tasks, 50, 100}};

typedef struct outcome {
    double ms;
    uint64_t checksum;
    tr_stats stats;
} outcome;

static outcome run_once(const struct workload *w, const char *platform) {
    const double start = seconds();
    tr_runtime *rt;
    check(NULL, tr_open(&(tr_options){.platform = platform}, &rt));
    const tr_tensor out = w->submit(rt);
    check(rt, tr_wait(rt));
    outcome result = {.stats = tr_get_stats(rt)};
    tr_close(rt);
    result.ms = (seconds() - start) * 1e3;

    uint32_t *words = out.data;
    for (int64_t i = 0, count = tr_element_count(&out); i < count; i++) {
        result.checksum = result.checksum * 1000003 + words[i];
        words[i] = 0;
    }
    return result;
}

static int by_time(const void *a, const void *b) {
    const outcome *x = a, *y = b;
    return (x->ms > y->ms) - (x->ms < y->ms);
}

static bool report(const struct workload *w, const char *platform) {
    const uint64_t wanted = run_once(w, "cpu").checksum;
    outcome runs[RUNS];
    bool right = true;
    for (int i = 0; i < RUNS; i++) {
        runs[i] = run_once(w, platform);
        right &= runs[i].checksum == wanted;
    }
    qsort(runs, RUNS, sizeof *runs, by_time);
    const outcome median = runs[RUNS / 2];
    printf("| %s | %s | %.2f%s | %.1f | %.0f |", w->name, platform, median.ms,
           right ? "" : " **WRONG**", (double)median.stats.heap_bytes / (1 << 20),
           (double)median.stats.modelled_ns / 1e3);
    const double ratio = w->simpler_ms / median.ms;
    if (w->target > 0 && strcmp(platform, "a2a3sim") == 0)
        printf(" %.0f | %.0fx; target %.0fx %s |\n", w->simpler_ms, ratio, w->target,
               ratio >= w->target ? "met" : "**missed**");
    else
        puts(" | |");
    return right;
}

/* As the caller's own memory, which any runtime may use. */
static tr_tensor input(tr_runtime *owner, tr_dtype dtype, tr_shape shape, double spread) {
    return tr_wrap(random_tensor(owner, dtype, shape, spread).data, dtype, shape);
}

static void make_inputs(tr_runtime *owner) {
    const tr_shape heads = TR_SHAPE(MOST_BATCH, HEADS, SIDE), square = TR_SHAPE(SIDE, SIDE);
    const tr_shape cache = TR_SHAPE(CACHE_BLOCKS, SIDE, 1, SIDE);
    attention =
        (tr_attention){.out = input(owner, TR_F32, heads, 0),
                       .query = input(owner, TR_BF16, heads, 4),
                       .keys = input(owner, TR_BF16, cache, 1),
                       .values = input(owner, TR_BF16, cache, 1),
                       .block_table = input(owner, TR_I32, TR_SHAPE(MOST_BATCH, BLOCKS_EACH), 0),
                       .lengths = input(owner, TR_I32, TR_SHAPE(MOST_BATCH), 0)};
    /* A shuffle for each 16 sequences; batch 256 goes over the same cache 16 times. */
    for (int i = 0; i < MOST_BATCH * BLOCKS_EACH; i++)
        ((int32_t *)attention.block_table.data)[i] = i * 397 % CACHE_BLOCKS;
    for (int i = 0; i < MOST_BATCH; i++)
        ((int32_t *)attention.lengths.data)[i] = BLOCKS_EACH * SIDE;
    gemm_a = input(owner, TR_F32, TR_SHAPE(1000, SIDE, 2 * SIDE), 1);
    gemm_b = input(owner, TR_F32, TR_SHAPE(1000, 2 * SIDE, SIDE), 1);
    gemm_c = input(owner, TR_F32, TR_SHAPE(1000, SIDE, SIDE), 0);
    square_a = input(owner, TR_F32, square, 1);
    square_b = input(owner, TR_F32, square, 1);
    square_out = input(owner, TR_F32, square, 0);
}

int main(void) {
    tr_runtime *owner;
    check(NULL, tr_open(&(tr_options){.platform = "cpu"}, &owner));
    make_inputs(owner);
    printf("\n## Simulators\n\nChecker on; medians of %d runs, from tr_open to tr_close. simpler's "
           "times were recorded on\n2 cores of a Zen 5 EPYC, and are not part of this run.\n\n"
           "| Workload | Platform | ms | Heap, MiB | Modelled us | simpler, ms | Ratio |\n"
           "| --- | --- | --- | --- | --- | --- | --- |\n",
           RUNS);
    bool right = true;
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        right &= report(&workloads[i], "a2a3sim");
        right &= report(&workloads[i], "a5sim");
    }
    tr_close(owner);
    return !right;
}
