/* What one instruction does to one patch of bytes, and how reports put it. */
#ifndef TILERUN_TILE_CHECK_ACCESS_H
#define TILERUN_TILE_CHECK_ACCESS_H

#include "graph/context.h"
#include "tile/check/patch.h"
#include "tile/check/timeline.h"

/* Two reads never conflict, and nor do two atomic adds. */
typedef enum access_kind { ACCESS_READ, ACCESS_WRITE, ACCESS_ADD, ACCESS_KINDS } access_kind;

typedef struct pipe_access {
    patch bytes;
    const char *name, *site;
    access_number number;
    double ends;
    uint32_t chunk, chunks;    /* of a put or fetch; otherwise 0 */
    uint8_t place, pipe, kind; /* as in a touch; a tr_pipe; an access_kind */
    bool reads;                /* a write may also read, as in x = exp(x) */
    bool is_put;
} pipe_access;

/* Makes one access of each distinct patch, without number or end. Returns how many there are. */
int accesses_of(const issued *instruction, bool with_global, pipe_access accesses[MAX_TOUCHES]);

/* The first tensor argument of one of these kinds (bits by tr_arg_kind) whose span holds the
 * address, or -1. */
int argument_holding(const tr_ctx *k, int64_t address, unsigned kinds);

/* Appends `UB bytes 0..255`, or the same of an argument or a window; never a host address. */
void access_describe_bytes(message *m, const tr_ctx *k, int place, address_range bytes);

/* Appends `file:line  tr_load, pipe MTE2, writes UB bytes 0..255`. */
void access_describe(message *m, const tr_ctx *k, const pipe_access *a);

#endif
