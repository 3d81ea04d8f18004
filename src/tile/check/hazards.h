/* Which earlier accesses an access must follow, and what to do about those that it does not. */
#ifndef TILERUN_TILE_CHECK_HAZARDS_H
#define TILERUN_TILE_CHECK_HAZARDS_H

#include "tile/check/flags.h"
#include "tile/check/history.h"
#include "tile/chip.h"

/* With automatic sync: holds the access's pipe back until they have ended. */
void hazards_await(const history *h, const chip_spec *chip, timeline *t, const pipe_access *a);

/* With manual sync: fails the task, or warns, unless flags and barriers put it after them. */
void hazards_check(const history *h, const timeline *t, const raised_flags *flags, findings *f,
                   tr_ctx *k, const pipe_access *a);

#endif
