/* How instructions reach windows. comm/ knows them, and fills this table. */
#ifndef TILERUN_TILE_REMOTE_H
#define TILERUN_TILE_REMOTE_H

#include "base/error.h"
#include "tile/extent.h"

#include <tilerun/tile.h>

/* The buffer of a window that some bytes lie in, or stray from. */
typedef struct window_part {
    uintptr_t start; /* of the buffer */
    uint64_t domain; /* its serial */
    int rank;
    bool is_far;   /* on another machine, with no memory behind its addresses */
    bool is_stray; /* the bytes are not all inside it */
} window_part;

typedef struct remote_access {
    bool (*has_windows)(tr_runtime *rt);
    /* Returns false for ordinary memory. The range is not empty. */
    bool (*find)(tr_runtime *rt, byte_range bytes, window_part *found);
    /* Appends `window "halo" bytes 0..255 of rank 1`, or returns false for ordinary memory. */
    bool (*describe)(tr_runtime *rt, byte_range bytes, message *m);
    /* Does what TR_TLOAD, TR_TSTORE or TR_TSTORE_ADD would, between a far buffer and elements of
     * the same dtype and shape. It returns once they have landed, or fails the task. */
    void (*move)(tr_ctx *k, tr_opcode how, const tr_tensor *far, const tr_tensor *local,
                 const char *name, const char *site);
} remote_access;

extern const remote_access remote;

static inline bool remote_find_signal(tr_runtime *rt, const int32_t *signal, window_part *found) {
    return remote.find(rt, (byte_range){(uintptr_t)signal, (uintptr_t)(signal + 1)}, found);
}

tr_runtime *runtime_of(const tr_ctx *k);

struct decoded;

/* For an instruction whose operand `i` is a tensor. Refuses it if it strays from a window, and
 * carries it out if that window is far. Returns whether a store is then done; a load's source is
 * instead pointed at its result. */
bool remote_reach(tr_ctx *k, const tr_instruction *in, struct decoded *d, int i);

#endif
