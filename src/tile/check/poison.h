/* Finds reads of tr_new memory that nothing wrote. A new tensor is marked with a NaN that no
 * arithmetic produces, so the host and plain pointers erase the marks with no help from us. */
#ifndef TILERUN_TILE_CHECK_POISON_H
#define TILERUN_TILE_CHECK_POISON_H

#include "tile/check/declared.h"

typedef struct poisoned_tensor {
    byte_run bytes;
    uint64_t scope;
    const tr_graph *graph; /* that owns it, or NULL */
    bool is_excused;
} poisoned_tensor;

/* By rising address. An entry outlives its tensor, until the memory is allocated again. */
typedef struct poison {
    VECTOR(poisoned_tensor) tensors;
} poison;

void poison_destroy(poison *p);

/* Returns false if memory runs out. */
bool poison_tensor(poison *p, const tr_runtime *rt, const tr_tensor *t);

typedef struct new_args {
    arg_mask all, marked;
} new_args;

/* Those of `args` that lie in a tr_new tensor: one of an open scope, or of the call's graph. */
new_args poison_new_args(const poison *p, const tr_runtime *rt, const call *c, arg_mask args);

/* From now on, all of the tensors that these arguments lie in count as written. */
void poison_excuse(poison *p, const call *c, arg_mask args);

/* Whether a marked argument's first mark is still there. */
bool poison_is_fresh(const poison *p, const call_arg *arg);

/* The first surely unwritten bytes that a transfer reads of a marked argument, or an empty run. */
byte_run poison_find(const poison *p, const transfer *t);

#endif
