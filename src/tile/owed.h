/* Loans for kernels that place their tiles. There any alias may look at a tile's bytes, so a loan
 * belongs to the bytes and not to a tile: it is a copy that the buffer is owed. An instruction that
 * reads just what such a copy would have brought reads the lender instead, one that overwrites all
 * of it cancels it, and any other that touches it has it made first. borrow.h says who may lend. */
#ifndef TILERUN_TILE_OWED_H
#define TILERUN_TILE_OWED_H

#include "tile/extent.h"

enum { MAX_OWED_COPIES = 16 };

typedef struct owed_copy {
    matrix to, from;  /* both turned, if need be, so that the rows of `to` are contiguous */
    byte_range bytes; /* of `to`; those of two copies never meet */
} owed_copy;

typedef struct owed_copies {
    int count;
    owed_copy items[MAX_OWED_COPIES];
} owed_copies;

struct core_state;
struct decoded;
struct instruction_rule;

/* Before the math: points sources at their lenders, and clears the way for the result. */
void owed_prepare(struct core_state *core, const struct instruction_rule *rule, struct decoded *d);

/* For a prepared load or move. Returns whether it is now owed, and need not be made. */
bool owed_add(struct core_state *core, const struct decoded *d);

void owed_settle_all(struct core_state *core);

#endif
