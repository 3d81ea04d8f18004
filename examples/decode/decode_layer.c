/* One layer at the shapes of Qwen3-14B, with random weights and a batch of 16. It runs on one rank
 * of `cpu`, and then as the environment says, and fails unless the logits agree:
 *
 *     tilerun run -p a2a3sim -d 0-1 -- decode_layer
 *
 * With --small it takes a layer of a hundredth of the size. */
#include "../example.h"
#include "weights.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilerun/ranks.h>

enum { BATCH = 16, LONGEST = 3, STEPS = 2, VOCABULARY = 1000, POOL = 1 << 21 };

static decoder_config config = {.layers = 1,
                                .hidden = 5120,
                                .intermediate = 17408,
                                .vocabulary = VOCABULARY,
                                .heads = 40,
                                .kv_heads = 8,
                                .head_size = 128,
                                .epsilon = 1e-6,
                                .rope_theta = 1e6,
                                .rope_factor = 1,
                                .dtype = TR_BF16,
                                .head_norms = true};

static uint16_t matrix_pool[POOL];
static float norm_pool[POOL];
typedef float logits[1 + STEPS][BATCH][VOCABULARY];

static void fill_pools(void) {
    uint64_t state = 1;
    for (int i = 0; i < POOL; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const double x = (double)(state >> 40) * 0x1p-23 - 1;
        tr_from_double(TR_BF16, &matrix_pool[i], x * sqrt(3.0 / (double)config.hidden));
        norm_pool[i] = (float)(1 + x / 2);
    }
}

/* Each row of a matrix starts at its own place in the pool. */
static tr_status load_weights(tr_runtime *rt, decoder *d) {
    enum { ROW_STEP = 101, TENSOR_STEP = 10007 };
    model list;
    tr_status status = model_init(rt, &list, &config);
    for (int64_t i = 0; i < list.tensor_count && status == TR_OK; i++) {
        const tr_shape shape = list.tensors[i].shape;
        const tr_tensor t = shape.rank == 1
                                ? tr_wrap(norm_pool + i * TENSOR_STEP, TR_F32, shape)
                                : tr_wrap_strided(matrix_pool + i * TENSOR_STEP, TR_BF16, shape,
                                                  TR_SHAPE(ROW_STEP, 1));
        status = decoder_load(rt, d, list.tensors[i].name, &t);
    }
    model_free(&list);
    return status;
}

static tr_status run(tr_runtime *rt, void *user) {
    logits *found = tr_rank(rt) == 0 ? user : NULL;
    int32_t prompts[BATCH * LONGEST], lengths[BATCH], tokens[BATCH];
    for (int i = 0; i < BATCH * LONGEST; i++) {
        prompts[i] = i * 7;
        lengths[i / LONGEST] = 1 + i / LONGEST % LONGEST;
    }
    decoder *d;
    tr_status status = decoder_open(rt, &config, &d);
    if (status == TR_OK && (status = load_weights(rt, d)) == TR_OK)
        status = decoder_prefill(rt, d, prompts, lengths, BATCH, STEPS, tokens,
                                 found ? (*found)[0][0] : NULL);
    for (int step = 1; step <= STEPS && status == TR_OK; step++) {
        memcpy(tokens, prompts + step, sizeof tokens); /* a near-tie must not part the runs */
        status = decoder_step(rt, d, tokens, found ? (*found)[step][0] : NULL);
    }
    decoder_close(rt, d);
    return status;
}

int main(int argc, char **argv) {
    static logits expected, found;
    if (argc == 2 && strcmp(argv[1], "--small") == 0) {
        config.hidden /= 10;
        config.intermediate /= 10;
        config.head_size /= 8;
    } else if (argc > 1) {
        fprintf(stderr, "usage: %s [--small]\n", argv[0]);
        return EXIT_FAILURE;
    }
    fill_pools();
    tr_runtime *rt;
    tr_status status = tr_open(&(tr_options){.platform = "cpu"}, &rt);
    if (status == TR_OK)
        status = run(rt, expected);
    if (status != TR_OK)
        fprintf(stderr, "%s\n", tr_error(rt));
    tr_close(rt);
    if (status == TR_OK && (status = tr_run_ranks(NULL, run, found)) != TR_OK)
        fprintf(stderr, "%s\n", tr_error(NULL));
    if (status != TR_OK)
        return EXIT_FAILURE;

    double error = 0, size = 0;
    for (int i = 0; i < (1 + STEPS) * BATCH * VOCABULARY; i++) {
        const double exact = ((const float *)expected)[i];
        error = worse(error, fabs(((const float *)found)[i] - exact));
        size = worse(size, fabs(exact));
    }
    printf("the logits reach %.2f, and differ from those on cpu by at most %.2g\n", size, error);
    return size > 1 && error <= size * 0x1p-7 ? EXIT_SUCCESS : EXIT_FAILURE;
}
