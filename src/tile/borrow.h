/* Loads that do not copy. A tile may point into memory that cannot change while it does so:
 *
 * - The memory is a tr_in argument that overlaps none of the task's writable arguments. So neither
 *   a store nor a raw pointer of this task writes it, and no task that the graph orders does.
 * - It is in no window, since any instruction may write those, whatever the task declares.
 * - Loans end, by copying, before the kernel signals or blocks, since that is how it would tell a
 *   task outside the graph's order to go ahead and write.
 * - An instruction writes to a tile's own storage, never through a loan.
 * - In a kernel that places tiles, an alias would miss a tile's loan, so owed.h takes over. */
#ifndef TILERUN_TILE_BORROW_H
#define TILERUN_TILE_BORROW_H

#include "tile/extent.h"
#include "tile/math/math.h"

/* The arguments of the running task that tiles may borrow from. */
typedef struct lenders {
    int count;
    struct {
        byte_range bytes;
        uintptr_t streamed; /* how far loads have walked through it from its start, with no gap */
        int argument;
    } inputs[TR_MAX_ARGS];
} lenders;

void borrow_begin(tr_ctx *k, lenders *found, bool has_windows);

INLINE bool borrow_allowed(const lenders *from, const matrix *source) {
    const byte_range wanted = matrix_bytes(source);
    for (int i = 0; i < from->count; i++)
        if (from->inputs[i].bytes.begin <= wanted.begin && wanted.end <= from->inputs[i].bytes.end)
            return true;
    return false;
}

/* Copies what the tile has borrowed, if anything, to its own storage. */
struct core_state;
void borrow_end(struct core_state *core, tr_tile *tile);

/* Whether their bounding ranges meet. */
bool matrices_may_overlap(const matrix *a, const matrix *b);

/* The lending argument that a store to `target` would write, or -1. */
int borrow_viewed_input(tr_ctx *k, const lenders *from, const tr_tensor *target);

INLINE int borrow_written_input(tr_ctx *k, const lenders *from, const matrix *target) {
    const byte_range written = matrix_bytes(target);
    for (int i = 0; i < from->count; i++) {
        if (__builtin_expect(ranges_meet(from->inputs[i].bytes, written), 0)) {
            const tr_tensor view = matrix_view(target);
            return borrow_viewed_input(k, from, &view);
        }
    }
    return -1;
}

#endif
