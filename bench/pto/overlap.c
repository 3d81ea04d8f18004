/* The double-buffered examples, with sync by hand and as .pto with inserted sync. Both run on the
 * same inputs, under the checker, and must give the same bits. */
#include "bench.h"

#include "examples/double_buffered/attention.h"
#include "examples/double_buffered/vector.h"
#include "examples/example.h"

#include <string.h>

enum { MOST_TENSORS = 4, HEAD_SIZE = 128, BLOCKS = 16, CACHED = BLOCKS * 128 };

typedef struct operand {
    tr_dtype dtype;
    tr_shape shape;
} operand;

/* Both versions take the tensors and then the numbers, of which the hand's takes only the first
 * few. */
typedef struct example {
    const char *name;
    void (*by_hand)(tr_ctx *);
    tr_core core;
    operand tensors[MOST_TENSORS];
    tr_arg numbers[2];
    int hand_numbers;
} example;

static example example_at(int index, int64_t scale) {
    const int64_t rows = 2045 * scale, heads = 64 * scale, tokens = SPAN_TOKENS * scale;
    const operand matrix = {TR_F32, TR_SHAPE(rows, VECTOR_COLS)};
    const operand cache = {TR_BF16, TR_SHAPE(BLOCKS, 128, HEAD_SIZE)};
    const operand table = {TR_I32, TR_SHAPE(tokens / 128)};
    const operand stats = {TR_F32, TR_SHAPE(heads, STAT_COUNT)};
    const operand sums = {TR_F32, TR_SHAPE(heads, HEAD_SIZE)};
    const example all[] = {
        {"polynomial", polynomial, TR_VECTOR, {matrix, matrix, matrix}, {tr_i64(rows)}, 0},
        {"gemm",
         gemm_tiles,
         TR_CUBE,
         {{TR_F32, TR_SHAPE(4 * scale, 128, 128)},
          {TR_F32, TR_SHAPE(4 * scale, 128, 256)},
          {TR_F32, TR_SHAPE(4 * scale, 256, 128)}},
         {tr_i64(4 * scale), tr_i64(256)},
         0},
        {"attention_qk",
         attention_qk,
         TR_CUBE,
         {{TR_F32, TR_SHAPE(64, tokens)}, {TR_BF16, TR_SHAPE(64, HEAD_SIZE)}, cache, table},
         {tr_i64(tokens), tr_i64(CACHED)},
         0},
        {"attention_softmax",
         attention_softmax,
         TR_VECTOR,
         {{TR_BF16, TR_SHAPE(heads, SPAN_TOKENS)}, stats, {TR_F32, TR_SHAPE(heads, SPAN_TOKENS)}},
         {tr_f64(0.125), tr_i64(heads)},
         1},
        {"attention_pv",
         attention_pv,
         TR_CUBE,
         {{TR_F32, TR_SHAPE(64, HEAD_SIZE)}, {TR_BF16, TR_SHAPE(64, tokens)}, cache, table},
         {tr_i64(tokens), tr_i64(CACHED)},
         0},
        {"attention_update",
         attention_update,
         TR_VECTOR,
         {stats, sums, stats, sums},
         {tr_i64(1), tr_i64(heads)},
         1},
        {0}};
    return all[index];
}

/* Positive floats, and for a table a shuffle of the blocks. */
static tr_tensor generate(tr_runtime *rt, operand o, int which) {
    const tr_tensor t = tr_new(rt, o.dtype, o.shape);
    for (int64_t i = 0, count = tr_element_count(&t); i < count; i++)
        tr_from_double(o.dtype, element(&t, i),
                       o.dtype == TR_I32 ? (double)((5 * i + 3) % BLOCKS)
                                         : 1.5 + sent_by(which, 0, (int)i));
    return t;
}

typedef struct outcome {
    int64_t ns;
    uint64_t digest; /* of every tensor afterwards */
} outcome;

static void nothing(tr_ctx *k) { (void)k; }

/* By hand with so many slots, or with 0 as the .pto kernel. With -1 the kernel does nothing. */
static outcome run(const example *e, const tr_pto_kernel *kernel, int slots) {
    tr_runtime *rt;
    check(NULL, tr_open(&(tr_options){.platform = "a2a3sim"}, &rt));
    tr_tensor tensors[MOST_TENSORS];
    tr_arg args[1 + MOST_TENSORS + 2] = {tr_i64(slots)};
    int count = 0;
    for (; count < MOST_TENSORS && e->tensors[count].dtype; count++) {
        tensors[count] = generate(rt, e->tensors[count], count);
        args[1 + count] = tr_arg_of(kernel->params[count].kind, &tensors[count], 0);
    }
    memcpy(args + 1 + count, e->numbers, sizeof e->numbers);
    const tr_kernel hand = {e->name, slots < 0 ? nothing : e->by_hand, e->core,
                            .manual_sync = true};
    if (slots)
        tr_submit(rt, &(tr_task){&hand, args, .arg_count = 1 + count + e->hand_numbers});
    else
        tr_pto_submit(rt, kernel, &(tr_task){.args = args + 1, .arg_count = kernel->param_count});
    check(rt, tr_wait(rt));
    outcome result = {tr_get_stats(rt).modelled_ns, 0};
    for (const tr_tensor *t = tensors; t < tensors + count; t++)
        for (int64_t i = 0, bytes = tr_element_count(t) * tr_dtype_size(t->dtype); i < bytes; i++)
            result.digest = result.digest * 1099511628211U + ((const uint8_t *)t->data)[i];
    tr_close(rt);
    return result;
}

static bool compare(const example *e, int64_t scale) {
    tr_pto *program = open_or_exit(e->name);
    const tr_pto_kernel *kernel = tr_pto_find(program, NULL);
    const int64_t dispatch = run(e, kernel, -1).ns;
    const outcome single = run(e, kernel, 1), hand = run(e, kernel, 2),
                  inserted = run(e, kernel, 0);
    const double ratio = (double)(inserted.ns - dispatch) / (double)(hand.ns - dispatch);
    const bool is_right = inserted.digest == hand.digest, is_fast = ratio <= 1.05;
    printf("%-20s %3dx %14.2f %14.2f %14.2f %7.3f%s%s\n", e->name, (int)scale,
           (double)(single.ns - dispatch) * 1e-3, (double)(hand.ns - dispatch) * 1e-3,
           (double)(inserted.ns - dispatch) * 1e-3, ratio, is_right ? "" : "  WRONG",
           is_fast ? "" : "  over 1.05");
    tr_pto_close(program);
    return is_right && is_fast;
}

bool compare_with_hand_sync(void) {
    printf("Modelled us of one kernel on a2a3sim, less an empty task's\n%-20s %4s %14s %14s %14s "
           "%7s\n",
           "kernel", "size", "hand, 1 slot", "hand, 2 slots", "inserted", "ratio");
    bool is_good = true;
    for (int i = 0; example_at(i, 1).name; i++) {
        for (int64_t scale = 1; scale <= 5; scale += 4) {
            const example e = example_at(i, scale);
            is_good &= compare(&e, scale);
        }
    }
    return is_good;
}
