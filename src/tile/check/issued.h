/* An instruction as a simulated core sees it: its pipe, its cost, and the bytes that it touches. */
#ifndef TILERUN_TILE_CHECK_ISSUED_H
#define TILERUN_TILE_CHECK_ISSUED_H

#include "tile/math/matrix.h"

#include <tilerun/sync.h>
#include <tilerun/tile.h>

enum { PLACE_GLOBAL = TR_SCALE_B + 1, MAX_TOUCHES = 8 };

typedef struct touch {
    int place; /* a tr_buffer, or PLACE_GLOBAL */
    bool reads, writes;
    bool is_atomic;  /* an atomic add, which reads and writes */
    matrix elements; /* exactly those touched, at their host address; never empty */
    int64_t address; /* of the first element within its buffer; 0 for global memory */
} touch;

/* The part of a put or fetch that a load or store is for. With a count of 0, it is for none. */
typedef struct chunk {
    const char *name; /* "tr_put" */
    uint32_t number, count;
    bool is_put;
} chunk;

typedef struct issued {
    const char *name, *site; /* "tr_load", "file:line" */
    tr_pipe pipe;            /* a global write on TR_PIPE_S is a cached scalar store */
    double startup_cycles;   /* paid only on an empty pipe */
    double cycles;
    const chunk *chunk; /* or NULL */
    int touch_count;
    touch touches[MAX_TOUCHES];
} issued;

/* tr_execute calls it before the math, wherever the context has pipes. It may fail the task. */
void check_instruction(tr_ctx *k, const issued *instruction);

#endif
