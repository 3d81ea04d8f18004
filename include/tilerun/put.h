/* Copies to and from a window, in chunks that pass through staging tiles. */
#ifndef TILERUN_PUT_H
#define TILERUN_PUT_H

#include <tilerun/tile.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tr_transfer_kind { TR_PUT, TR_PUT_ADD, TR_FETCH } tr_transfer_kind;

/* `to` and `from` have one dtype and shape, and any strides. A put's `to` and a fetch's `from` lie
 * in a window, and the other view is this rank's own memory. Misuse fails the task with nothing
 * written. docs/put.md is the manual.
 *
 * `staging` is a TR_UB tile of that dtype, whose valid region is the size of a chunk. With `second`
 * too, the chunks take turns in the two. Both are left unwritten, since `cpu` goes round them.
 *
 * With manual sync, it uses flag 0 (with two tiles, also 1) from MTE2 to MTE3 and back, and its
 * last store is still in flight when it returns. */
TR_API void tr_transfer_at(tr_ctx *k, tr_transfer_kind kind, const tr_tensor *to,
                           const tr_tensor *from, tr_tile *staging, tr_tile *second,
                           const char *site);

/* Each takes (k, to, from, staging, second), where `second` may be NULL. */
#define tr_put(k, ...) tr_transfer_at(k, TR_PUT, __VA_ARGS__, TR_HERE)
#define tr_put_add(k, ...) tr_transfer_at(k, TR_PUT_ADD, __VA_ARGS__, TR_HERE)
#define tr_fetch(k, ...) tr_transfer_at(k, TR_FETCH, __VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
