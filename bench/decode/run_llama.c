/* llama.cpp, one pass at a time, so that it can take turns with the others.
 * usage: run_llama MODEL.gguf THREADS {flash|f16|f32}
 *
 * The last chooses flash attention, or the dtype of the cache without it.
 *
 * It reads a request and its tokens, and writes the seconds that the pass took, as a double, and
 * then the last sequence's logits. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* With `steps`, a prompt for a new batch, of which every sequence gets a copy. Without, a token for
 * each sequence. */
typedef struct request {
    int32_t tokens, sequences, steps;
} request;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void print_errors(enum ggml_log_level level, const char *text, void *user) {
    (void)user;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

static bool serve(struct llama_context *context, request r, int32_t position, size_t vocabulary) {
    llama_batch batch = llama_batch_init(r.tokens, 0, 1);
    batch.n_tokens = (int32_t)fread(batch.token, sizeof *batch.token, (size_t)r.tokens, stdin);
    for (int32_t i = 0; i < batch.n_tokens; i++) {
        batch.pos[i] = r.steps ? i : position;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = r.steps ? 0 : i;
        batch.logits[i] = (int8_t)(!r.steps || i == r.tokens - 1);
    }
    const double start = seconds();
    const float *logits = llama_decode(context, batch) ? NULL : llama_get_logits_ith(context, -1);
    const double time = seconds() - start;
    llama_batch_free(batch);
    if (!logits)
        return false;
    fwrite(&time, sizeof time, 1, stdout);
    fwrite(logits, sizeof *logits, vocabulary, stdout);
    return fflush(stdout) == 0;
}

int main(int argc, char **argv) {
    if (argc != 4)
        return EXIT_FAILURE;
    llama_log_set(print_errors, NULL);
    llama_backend_init();
    struct llama_model_params loading = llama_model_default_params();
    /* Not mapped, so that the weights can be in huge pages, as tilerun's are. */
#ifdef HAS_LOAD_MODE
    loading.load_mode = LLAMA_LOAD_MODE_NONE;
#else
    loading.use_mmap = false;
#endif
    struct llama_model *model = llama_model_load_from_file(argv[1], loading);
    if (!model)
        return EXIT_FAILURE;
    const size_t vocabulary = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
    struct llama_context_params settings = llama_context_default_params();
    settings.n_threads = settings.n_threads_batch = (int32_t)strtol(argv[2], NULL, 10);
    settings.flash_attn_type = strcmp(argv[3], "flash") == 0 ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                             : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    settings.type_k = settings.type_v = strcmp(argv[3], "f32") == 0 ? GGML_TYPE_F32 : GGML_TYPE_F16;

    struct llama_context *context = NULL;
    int32_t position = 0;
    for (request r; fread(&r, sizeof r, 1, stdin) == 1;) {
        if (r.steps) {
            llama_free(context);
            settings.n_seq_max = (uint32_t)r.sequences;
            settings.n_batch = settings.n_ctx = (uint32_t)((r.tokens + r.steps) * r.sequences);
            context = llama_init_from_model(model, settings);
        }
        if (!context || !serve(context, r, position, vocabulary))
            return EXIT_FAILURE;
        position = r.steps ? r.tokens : position + 1;
        for (int32_t i = 1; r.steps && i < r.sequences; i++)
            llama_memory_seq_cp(llama_get_memory(context), 0, i, -1, -1);
    }
    llama_free(context);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
