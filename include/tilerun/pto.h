/* The assembler: turns .pto text into kernels that run at once, or into C, C++ or .pto with its
 * addresses and sync made explicit. docs/assembler.md is the manual.
 *
 * An open program does not change, so any thread may use it. */
#ifndef TILERUN_PTO_H
#define TILERUN_PTO_H

#include <tilerun/tilerun.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TR_PTO_MAX_BYTES (256 << 20)
#define TR_PTO_MESSAGE_BYTES 4096

typedef struct tr_pto tr_pto;

typedef enum tr_pto_sync {
    TR_PTO_INSERT_SYNC,    /* adds the flags and barriers that a device needs */
    TR_PTO_AS_WRITTEN,     /* manual sync if the file has flags or barriers, and else automatic */
    TR_PTO_MANUAL_SYNC,    /* only what the file has, even if that is none */
    TR_PTO_AUTOMATIC_SYNC, /* program order, whatever the file has */
} tr_pto_sync;

typedef struct tr_pto_options {
    tr_pto_sync sync;
    int level;        /* 3 demands an address for every tile; otherwise missing ones are planned */
    const char *arch; /* "a2a3" (or "a2", "a3") or "a5"; the module's pto.target_arch, or a2a3 */
} tr_pto_options;

typedef struct tr_pto_error {
    char text[TR_PTO_MESSAGE_BYTES]; /* file, line, column and cause; then the line and a caret */
} tr_pto_error;

/* Options and error may be NULL. A failure is TR_ERR_ARGUMENT, TR_ERR_FILE or TR_ERR_MEMORY, and
 * leaves *program NULL. */
TR_API tr_status tr_pto_open(const char *path, const tr_pto_options *options, tr_pto **program,
                             tr_pto_error *error);

/* The same for text in memory, which is copied. `name` stands for the file in messages. */
TR_API tr_status tr_pto_assemble(const char *name, const char *text, size_t length,
                                 const tr_pto_options *options, tr_pto **program,
                                 tr_pto_error *error);

/* Only once its tasks have finished and its recordings are freed. NULL is allowed. */
TR_API void tr_pto_close(tr_pto *program);

/* Remarks that are no errors, such as a barrier where flags ran out; "" if there are none. */
TR_API const char *tr_pto_notes(const tr_pto *program);

/* The chip that it was assembled for: "a2a3" or "a5". */
TR_API const char *tr_pto_arch(const tr_pto *program);

typedef enum tr_pto_format { TR_PTO_EMIT_C, TR_PTO_EMIT_PTO, TR_PTO_EMIT_CPP } tr_pto_format;

/* Returns TR_ERR_FILE if the stream has an error afterwards. */
TR_API tr_status tr_pto_emit(const tr_pto *program, tr_pto_format format, FILE *to);

/* ---- Running ---- */

typedef struct tr_pto_param {
    const char *name; /* without its % */
    /* TR_ARG_I64 or TR_ARG_F64 for a number. A pointer takes a contiguous row-major tensor:
     * TR_ARG_IN if it is only read, TR_ARG_NODEP if it holds signals, and else TR_ARG_INOUT. */
    tr_arg_kind kind;
    tr_dtype dtype;
    int64_t per_trip; /* if a loop's end follows from it, how much of it one trip takes; else 0 */
} tr_pto_param;

/* A public function, or a cube and a vector function that pipes connect. */
typedef struct tr_pto_kernel {
    const char *name;
    const tr_pto_param *params;
    int param_count;
    bool communicates; /* it has pto.comm operations */
    /* For a tr_task: one of `kernel` and `mix` is NULL, and `code` follows the other arguments. */
    const tr_kernel *kernel;
    const tr_mix *mix;
    tr_arg code;
} tr_pto_kernel;

/* In the file's order; NULL past the last. They last as long as the program. */
TR_API const tr_pto_kernel *tr_pto_kernel_at(const tr_pto *program, int index);

/* A NULL name means the only kernel, or the only one marked pto.entry. NULL if there is none. */
TR_API const tr_pto_kernel *tr_pto_find(const tr_pto *program, const char *name);

/* tr_pto_submit(rt, kernel, &task) is tr_submit with the kernel and its `code` filled in. */
TR_API tr_status tr_pto_submit_at(tr_runtime *rt, const tr_pto_kernel *kernel, const tr_task *task,
                                  const char *site);
#define tr_pto_submit(...) tr_pto_submit_at(__VA_ARGS__, TR_HERE)

/* How many elements each pointer's views span, for so many blocks; -1 if nothing bounds them. Both
 * arrays have an entry for each parameter. Integers that the kernel loads are taken as 0. */
TR_API tr_status tr_pto_sizes(const tr_pto_kernel *kernel, const int64_t *values, int blocks,
                              int64_t *elements);

/* What the kernel's finished tasks have reached so far. It counts the operations that use a tile or
 * write to memory, and takes one with an empty region as not reached. */
typedef struct tr_pto_coverage {
    int reached, unreached;
    const char *first_unreached; /* "file:line", or NULL */
    bool always_fails;           /* some operation has been tried, and has never finished */
} tr_pto_coverage;

TR_API tr_pto_coverage tr_pto_covered(const tr_pto_kernel *kernel);

/* Fills in the !pto.ptr<i64> through which a kernel finds its rank and its peers' windows. */
#define TR_PTO_CONTEXT_WORDS 68
TR_API void tr_pto_context(int rank, int rank_count, int64_t context[TR_PTO_CONTEXT_WORDS]);

#ifdef __cplusplus
}
#endif
#endif
