/* Which bytes of its buffers a kernel has written. The rest hold what some other kernel left. */
#ifndef TILERUN_TILE_CHECK_WRITTEN_H
#define TILERUN_TILE_CHECK_WRITTEN_H

#include "tile/check/access.h"
#include "tile/check/findings.h"
#include "tile/check/spans.h"

/* Fails the task if the access reads a byte outside its buffer's set. */
void written_check(const span_set *written, findings *f, tr_ctx *k, const pipe_access *a);

/* Returns false if there is no memory. */
bool written_add(span_set *written, const patch *bytes);

#endif
