/* What the assembler's tests share: assembling text, emitting it, and compiling what is emitted. */
#ifndef TILERUN_TESTS_TEST_PTO_H
#define TILERUN_TESTS_TEST_PTO_H

#include "harness.h"

#include <dlfcn.h>
#include <tilerun/pto.h>
#include <unistd.h>

/* ---- Text ---- */

static char *source;
static size_t source_length;
static FILE *source_stream;

static inline void begin_source(void) {
    if (source_stream)
        fclose(source_stream);
    free(source);
    source_stream = open_memstream(&source, &source_length);
    REQUIRE(source_stream, "no memory");
}

#define ADD(...) (fprintf(source_stream, __VA_ARGS__), fflush(source_stream))

static inline void read_sample(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, SAMPLES "%s.pto", name);
    FILE *file = fopen(path, "r");
    REQUIRE(file, "cannot read %s", path);
    begin_source();
    for (int c; (c = fgetc(file)) != EOF;)
        fputc(c, source_stream);
    fflush(source_stream);
    fclose(file);
}

static inline int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

/* The parts must come in this order. */
#define REQUIRE_ORDER(text, ...) require_order(text, (const char *const[]){__VA_ARGS__, NULL})

static inline void require_order(const char *text, const char *const *parts) {
    for (const char *at = text; *parts; at += strlen(*parts++))
        REQUIRE(at = strstr(at, *parts), "%s is missing, or out of order, in\n%s", *parts, text);
}

/* Blanks the line that `at` is in. */
static inline void blank_line(const char *text, char *at) {
    while (at > text && at[-1] != '\n')
        at--;
    memset(at, ' ', strcspn(at, "\n"));
}

/* ---- Programs ---- */

static inline tr_pto *assemble(const char *text, tr_pto_options options) {
    tr_pto *program;
    tr_pto_error error;
    if (tr_pto_assemble("k.pto", text, strlen(text), &options, &program, &error) != TR_OK)
        FAIL("%s", error.text);
    return program;
}
#define ASSEMBLE(text, ...) assemble(text, (tr_pto_options){__VA_ARGS__})
#define INSERTED .sync = TR_PTO_INSERT_SYNC
#define MANUAL .sync = TR_PTO_MANUAL_SYNC
#define AUTOMATIC .sync = TR_PTO_AUTOMATIC_SYNC

/* The caller frees it. */
static inline char *emitted(const tr_pto *program, tr_pto_format format) {
    static char *text; /* GCC 12 would take a local one for the text itself */
    size_t length;
    FILE *to = open_memstream(&text, &length);
    REQUIRE(to && tr_pto_emit(program, format, to) == TR_OK, "cannot emit");
    fclose(to);
    return text;
}

/* Compiles the program's C, with warnings as errors, and returns its symbol. It stays loaded. */
static inline const void *compiled(const tr_pto *program, const char *symbol) {
    static int serial; /* the loader would take a name that it has seen for the same library */
    char folder[] = "/tmp/tilerun-pto-XXXXXX", library[64], command[8192];
    REQUIRE(mkdtemp(folder), "cannot make a folder");
    snprintf(library, sizeof library, "%s/%d.so", folder, serial++);
    snprintf(command, sizeof command,
             "'" C_COMPILER "' -std=c11 -Wall -Wextra -Wpedantic -Werror -shared -fPIC -I'" HEADERS
             "' -x c - -o %s",
             library);
    FILE *compiler = popen(command, "w"); /* NOLINT(cert-env33-c) */
    REQUIRE(compiler && tr_pto_emit(program, TR_PTO_EMIT_C, compiler) == TR_OK, "cannot emit");
    const int status = pclose(compiler);
    void *handle = status == 0 ? dlopen(library, RTLD_NOW) : NULL;
    unlink(library);
    rmdir(folder);
    REQUIRE(handle, "the emitted C does not compile or load: %s", status ? "" : dlerror());
    const void *found = dlsym(handle, symbol);
    REQUIRE(found, "the emitted C has no %s", symbol);
    return found;
}

static inline tr_status run_program(const tr_pto *program, const tr_task *task) {
    tr_pto_submit(rt, tr_pto_find(program, NULL), task);
    return tr_wait(rt);
}
#define RUN(program, ...) run_program(program, &(tr_task){TR_ARGS(__VA_ARGS__)})

static inline bool has_warned(void) { return strstr(tr_summary(rt), "warning"); }
#define assert_no_warning() REQUIRE(!has_warned(), "%s", tr_summary(rt))

#define FLOATS(array) REF(tr_wrap(array, TR_F32, TR_SHAPE(sizeof(array) / sizeof(float))))

#endif
