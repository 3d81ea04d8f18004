/* The host's side: sequences and their blocks of the cache, the inputs of each pass, and the
 * recording of a step. */
#include "graph.h"
#include "kernels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Enough rows for arithmetic to be the limit, and few enough for them to stay in the caches. */
enum { PREFILL_ROWS = 256, MAX_BATCH = 1 << 16, MAX_STEPS = 1 << 24 };

/* What a batch needs. The arrays hold the inputs and outputs of one pass, as graph.h has them. */
typedef struct batch_state {
    int64_t size, steps_left, most_blocks, used_blocks, padded_vocabulary;
    int64_t *sequence_lengths, *sequence_blocks; /* [size] and [size, most_blocks] */
    tr_tensor cache;
    int64_t rows, segment_count, width; /* of the pass; `width` is its table's */
    int64_t *slots, *lengths, *block_table;
    int32_t *tokens, *chosen;
    range *segments;
    float *angles, *logits, *own_logits;
    void *last;
    tr_graph *step; /* it serves while the number of rows and the width stay the same */
    int64_t step_rows, step_width;
    char *memory;
    size_t bytes;
} batch_state;

struct decoder {
    model model;
    batch_state batch;
    float frequencies[]; /* of RoPE, in radians a token */
};

static int64_t count_of(int64_t total, int64_t each) { return (total + each - 1) / each; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

static float frequency(const decoder_config *c, int64_t pair) {
    const double plain = pow(c->rope_theta, -2.0 * (double)pair / (double)c->head_size);
    const double turns = c->rope_context * plain / (2 * M_PI);
    const double unscaled =
        c->rope_context > 0 ? fmin(1, fmax(0, (turns - c->rope_low) / (c->rope_high - c->rope_low)))
                            : 0;
    return (float)(plain * (unscaled + (1 - unscaled) / c->rope_factor));
}

tr_status decoder_open(tr_runtime *rt, const decoder_config *config, decoder **opened) {
    model m;
    const tr_status status = model_init(rt, &m, config);
    *opened =
        status ? NULL : calloc(1, sizeof(decoder) + (size_t)config->head_size / 2 * sizeof(float));
    if (!*opened) {
        model_free(&m);
        return status ? status : tr_refuse(rt, TR_ERR_MEMORY, "no memory for a decoder");
    }
    (*opened)->model = m;
    for (int64_t pair = 0; pair < config->head_size / 2; pair++)
        (*opened)->frequencies[pair] = frequency(config, pair);
    return TR_OK;
}

/* Tasks are left only by an interrupted call. While they may still run, the batch stays. */
static tr_status end_batch(tr_runtime *rt, batch_state *b) {
    b->steps_left = 0;
    const tr_status status = b->memory ? tr_wait(rt) : TR_OK;
    if (status == TR_ERR_INTERRUPTED || status == TR_ERR_TIMEOUT)
        return status;
    tr_graph_free(rt, b->step);
    unmap(b->memory, b->bytes);
    *b = (batch_state){0};
    return status;
}

void decoder_close(tr_runtime *rt, decoder *d) {
    if (!d)
        return;
    while (d->batch.memory)
        end_batch(rt, &d->batch);
    model_free(&d->model);
    free(d);
}

tr_status decoder_load(tr_runtime *rt, decoder *d, const char *name, const tr_tensor *whole) {
    return model_load(rt, &d->model, name, whole);
}

/* ---- A batch's memory ---- */

static void *take(batch_state *b, int64_t count, size_t size) {
    char *taken = b->memory ? b->memory + b->bytes : NULL;
    b->bytes += (size_t)count_of(count * (int64_t)size, 64) * 64;
    return taken;
}

/* As for the weights, a first run counts the bytes. */
static void lay_out(batch_state *b, const model *m, int64_t blocks) {
    const decoder_config *c = &m->config;
    const int64_t rows = larger(b->size, PREFILL_ROWS), kv_heads = m->kv_heads.count;
    const size_t element = (size_t)tr_dtype_size(c->dtype);
    b->bytes = 0;
    b->sequence_lengths = take(b, b->size, sizeof(int64_t));
    b->sequence_blocks = take(b, b->size * b->most_blocks, sizeof(int64_t));
    b->slots = take(b, rows, sizeof(int64_t));
    b->lengths = take(b, b->size, sizeof(int64_t));
    b->block_table = take(b, b->size * b->most_blocks, sizeof(int64_t));
    b->tokens = take(b, rows, sizeof(int32_t));
    b->chosen = take(b, b->size, sizeof(int32_t));
    b->segments = take(b, b->size, sizeof(range));
    b->angles = take(b, rows * c->head_size, sizeof(float));
    b->logits = take(b, b->size * b->padded_vocabulary, sizeof(float));
    b->own_logits =
        m->ranks > 1 ? take(b, b->size * b->padded_vocabulary, sizeof(float)) : b->logits;
    b->last = take(b, b->size * c->hidden, element);
    b->cache =
        tr_wrap(take(b, 2 * c->layers * blocks * kv_heads * BLOCK_SIZE * c->head_size, element),
                c->dtype, TR_SHAPE(2 * c->layers, blocks, kv_heads, BLOCK_SIZE, c->head_size));
}

static tr_status begin_batch(tr_runtime *rt, decoder *d, const int32_t *lengths, int64_t size,
                             int64_t steps) {
    const int64_t vocabulary = d->model.config.vocabulary;
    batch_state b = {.size = size,
                     .steps_left = steps,
                     .padded_vocabulary = count_of(vocabulary, LOGIT_PIECE) * LOGIT_PIECE};
    int64_t blocks = 0;
    for (int64_t i = 0; i < size; i++) {
        blocks += count_of(lengths[i] + steps, BLOCK_SIZE);
        b.most_blocks = larger(b.most_blocks, count_of(lengths[i] + steps, BLOCK_SIZE));
    }
    lay_out(&b, &d->model, blocks);
    b.memory = map_zeros(b.bytes);
    if (!b.memory) {
        tr_refuse(rt, TR_ERR_MEMORY, "no memory for a cache of %zu bytes", b.bytes);
        return TR_ERR_MEMORY;
    }
    lay_out(&b, &d->model, blocks);
    for (int64_t row = 0; row < size; row++)
        for (int64_t i = vocabulary; i < b.padded_vocabulary; i++)
            b.own_logits[row * b.padded_vocabulary + i] = -INFINITY;
    d->batch = b;
    return TR_OK;
}

/* ---- Passes ---- */

static void begin_pass(batch_state *b) { b->rows = b->segment_count = b->width = 0; }

/* Adds tokens to a sequence, which takes blocks of the cache as it grows, and to the pass. */
static void add_segment(decoder *d, int64_t sequence, const int32_t *tokens, int64_t count) {
    batch_state *b = &d->batch;
    const int64_t half = d->model.config.head_size / 2, segment = b->segment_count++;
    int64_t *blocks = b->sequence_blocks + sequence * b->most_blocks;
    b->segments[segment] = (range){b->rows, count};
    for (int64_t i = 0; i < count; i++, b->rows++) {
        const int64_t position = b->sequence_lengths[sequence]++;
        if (position % BLOCK_SIZE == 0)
            blocks[position / BLOCK_SIZE] = b->used_blocks++;
        b->tokens[b->rows] = tokens[i];
        b->slots[b->rows] = blocks[position / BLOCK_SIZE] * BLOCK_SIZE + position % BLOCK_SIZE;
        float *angles = b->angles + b->rows * 2 * half;
        for (int64_t pair = 0; pair < half; pair++)
            sincosf((float)position * d->frequencies[pair], &angles[half + pair], &angles[pair]);
    }
    b->lengths[segment] = b->sequence_lengths[sequence];
    const int64_t width = count_of(b->lengths[segment], BLOCK_SIZE);
    memcpy(b->block_table + segment * b->most_blocks, blocks, (size_t)width * sizeof *blocks);
    b->width = larger(b->width, width);
}

static tr_tensor last_states(const decoder *d, range rows) {
    const decoder_config *c = &d->model.config;
    return slice_of(tr_wrap(d->batch.last, c->dtype, TR_SHAPE(d->batch.size, c->hidden)), 0, rows);
}

/* The first segments end their sequences' input, and leave their states in these rows. */
static void submit_pass(tr_runtime *rt, const decoder *d, range ended) {
    const batch_state *b = &d->batch;
    const pass p = {
        .cache = b->cache,
        .tokens = tr_wrap(b->tokens, TR_I32, TR_SHAPE(b->rows)),
        .slots = tr_wrap(b->slots, TR_I64, TR_SHAPE(b->rows)),
        .angles = tr_wrap(b->angles, TR_F32, TR_SHAPE(b->rows, d->model.config.head_size)),
        .block_table = tr_wrap_strided(b->block_table, TR_I64, TR_SHAPE(b->segment_count, b->width),
                                       TR_SHAPE(b->most_blocks, 1)),
        .lengths = tr_wrap(b->lengths, TR_I64, TR_SHAPE(b->segment_count)),
        .segments = b->segments,
        .last = last_states(d, ended)};
    submit_layers(rt, &d->model, &p);
}

static void submit_choice(tr_runtime *rt, const decoder *d, int64_t rows) {
    const batch_state *b = &d->batch;
    const tr_shape shape = TR_SHAPE(rows, b->padded_vocabulary);
    submit_head(rt, &d->model, last_states(d, (range){0, rows}),
                tr_wrap(b->own_logits, TR_F32, shape), tr_wrap(b->logits, TR_F32, shape),
                tr_wrap(b->chosen, TR_I32, TR_SHAPE(rows, 1)));
}

/* Waits, and hands a row's results to each sequence whose token is not negative. */
static tr_status collect(tr_runtime *rt, decoder *d, int32_t *tokens, float *logits) {
    batch_state *b = &d->batch;
    const int64_t vocabulary = d->model.config.vocabulary;
    const tr_status status = tr_wait(rt);
    if (status != TR_OK)
        b->steps_left = 0; /* its cache is incomplete */
    for (int64_t i = 0, row = 0; i < b->size && status == TR_OK; i++) {
        if (tokens[i] < 0)
            continue;
        if (logits)
            memcpy(logits + i * vocabulary, b->logits + row * b->padded_vocabulary,
                   (size_t)vocabulary * sizeof *logits);
        tokens[i] = b->chosen[row++];
    }
    return status;
}

static tr_status refuse_token(tr_runtime *rt, const decoder *d, int64_t sequence, int32_t token) {
    return tr_refuse(rt, TR_ERR_ARGUMENT,
                     "sequence %" PRId64 " has token %d, but vocab_size is %" PRId64, sequence,
                     token, d->model.config.vocabulary);
}

static tr_status check_prompts(tr_runtime *rt, const decoder *d, const int32_t *prompts,
                               const int32_t *lengths, int64_t batch, int64_t steps) {
    if (batch < 1 || batch > MAX_BATCH || steps < 0 || steps > MAX_STEPS)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "a batch has 1 to %d prompts and 0 to %d steps",
                         MAX_BATCH, MAX_STEPS);
    for (int64_t i = 0; i < batch; i++) {
        if (lengths[i] < 1)
            return tr_refuse(rt, TR_ERR_ARGUMENT, "prompt %" PRId64 " has no tokens", i);
        for (const int32_t *end = prompts + lengths[i]; prompts < end; prompts++)
            if (*prompts < 0 || *prompts >= d->model.config.vocabulary)
                return refuse_token(rt, d, i, *prompts);
    }
    return model_check_loaded(rt, &d->model);
}

tr_status decoder_prefill(tr_runtime *rt, decoder *d, const int32_t *prompts,
                          const int32_t *lengths, int64_t batch, int64_t steps, int32_t *tokens,
                          float *logits) {
    batch_state *b = &d->batch;
    tr_status status = check_prompts(rt, d, prompts, lengths, batch, steps);
    if (status != TR_OK || (status = end_batch(rt, b)) != TR_OK ||
        (status = begin_batch(rt, d, lengths, batch, steps)) != TR_OK)
        return status;
    for (int64_t sequence = 0; sequence < batch;) {
        const int64_t first = sequence;
        for (begin_pass(b); sequence < batch && b->rows < PREFILL_ROWS;) {
            const int64_t left = lengths[sequence] - b->sequence_lengths[sequence];
            const int64_t count = left < PREFILL_ROWS - b->rows ? left : PREFILL_ROWS - b->rows;
            add_segment(d, sequence, prompts, count);
            prompts += count;
            sequence += count == left;
        }
        submit_pass(rt, d, (range){first, sequence - first});
        if ((status = tr_wait(rt)) != TR_OK) {
            b->steps_left = 0;
            return status;
        }
    }
    submit_choice(rt, d, batch);
    memset(tokens, 0, (size_t)batch * sizeof *tokens);
    return collect(rt, d, tokens, logits);
}

static void record_step(tr_runtime *rt, decoder *d) {
    batch_state *b = &d->batch;
    tr_graph_free(rt, b->step);
    tr_record_begin(rt, NULL, 0);
    submit_pass(rt, d, (range){0, b->rows});
    submit_choice(rt, d, b->rows);
    tr_record_end(rt, &b->step);
    b->step_rows = b->rows;
    b->step_width = b->width;
}

tr_status decoder_step(tr_runtime *rt, decoder *d, int32_t *tokens, float *logits) {
    batch_state *b = &d->batch;
    if (b->steps_left == 0)
        return tr_refuse(rt, TR_ERR_STATE, "no step is left of those that a prefill made room for");
    for (int64_t i = 0; i < b->size; i++)
        if (tokens[i] >= d->model.config.vocabulary)
            return refuse_token(rt, d, i, tokens[i]);
    begin_pass(b);
    for (int64_t i = 0; i < b->size; i++)
        if (tokens[i] >= 0)
            add_segment(d, i, &tokens[i], 1);
    if (b->rows == 0)
        return TR_OK;
    b->steps_left--;
    if (b->rows != b->step_rows || b->width != b->step_width)
        record_step(rt, d);
    if (b->step)
        tr_replay(rt, b->step, NULL, 0);
    return collect(rt, d, tokens, logits);
}
