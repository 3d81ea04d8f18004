/* What puts and fetches have in common, staged or by DMA. */
#ifndef TILERUN_COMM_PUT_H
#define TILERUN_COMM_PUT_H

#include "comm/window.h"

/* Fails the task unless the views suit a put, or a fetch. Returns the place of a put's `to` or a
 * fetch's `from`, which is all zero if the views are empty. */
window_place transfer_check(tr_ctx *k, bool is_put, const tr_tensor *to, const tr_tensor *from,
                            const char *name, const char *site);

#endif
