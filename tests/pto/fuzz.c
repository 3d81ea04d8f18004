/* A libFuzzer target for the parser and every pass behind it. What assembles must read back. */
#include <stdlib.h>
#include <string.h>
#include <tilerun/pto.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

typedef struct span {
    size_t start, end;
} span;

/* The first stretch from a random place on that starts with one of `first` and runs up to one of
 * `last`. It is empty if there is none. */
static span find_span(const uint8_t *data, size_t size, const char *first, const char *last,
                      unsigned *seed) {
    span s = {(size_t)rand_r(seed) % size, 0};
    while (s.start < size && !strchr(first, data[s.start]))
        s.start++;
    for (s.end = s.start + (s.start < size); s.end < size && !strchr(last, data[s.end]);)
        s.end++;
    return s;
}

/* Few changes of bytes get past the parser, so most here put one line, name or number for another.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    static const char *const kinds[][2] = {
        {"\n", "\n"}, {"%", " ,:)]\n"}, {"123456789", " ,:x>]\n"}};
    const int kind = rand_r(&seed) % 4;
    if (kind == 3 || size == 0)
        return LLVMFuzzerMutate(data, size, most);
    const span from = find_span(data, size, kinds[kind][0], kinds[kind][1], &seed);
    span to = find_span(data, size, kinds[kind][0], kinds[kind][1], &seed);
    to.end = kind != 1 && rand_r(&seed) % 2 ? to.start : to.end; /* adds, and replaces nothing */
    uint8_t piece[1024];
    const size_t length = from.end - from.start, grown = size - (to.end - to.start) + length;
    if (length > sizeof piece || grown > most)
        return size;
    memcpy(piece, data + from.start, length);
    memmove(data + to.start + length, data + to.end, size - to.end);
    memcpy(data + to.start, piece, length);
    return grown;
}

static void require(bool condition, const char *why) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", why);
    abort();
}

static char *emitted(const tr_pto *program, tr_pto_format format, size_t *length) {
    char *text = NULL;
    FILE *to = open_memstream(&text, length);
    require(to && tr_pto_emit(program, format, to) == TR_OK, "cannot emit");
    fclose(to);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tr_pto *program, *again;
    tr_pto_error error;
    if (tr_pto_assemble("f.pto", (const char *)data, size, NULL, &program, &error) != TR_OK) {
        require(strstr(error.text, "f.pto:") == error.text && strchr(error.text, '^'), error.text);
        return 0;
    }
    const tr_pto_kernel *kernel;
    int64_t values[TR_MAX_ARGS], sizes[TR_MAX_ARGS];
    for (int i = 0; i < TR_MAX_ARGS; i++)
        values[i] = (int64_t)size % 7;
    for (int i = 0; (kernel = tr_pto_kernel_at(program, i)); i++)
        tr_pto_sizes(kernel, values, 3, sizes);

    size_t length;
    free(emitted(program, TR_PTO_EMIT_C, &length));
    free(emitted(program, TR_PTO_EMIT_CPP, &length));
    char *text = emitted(program, TR_PTO_EMIT_PTO, &length);
    const tr_pto_options as_written = {TR_PTO_MANUAL_SYNC, .level = 3};
    require(tr_pto_assemble("again.pto", text, length, &as_written, &again, &error) == TR_OK,
            error.text);
    free(text);
    tr_pto_close(again);
    tr_pto_close(program);
    return 0;
}
