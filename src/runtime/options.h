#ifndef TILERUN_RUNTIME_OPTIONS_H
#define TILERUN_RUNTIME_OPTIONS_H

#include "base/error.h"
#include "tile/chip.h"

/* Fills each unset option from the environment or its default, or says why one is wrong. Sets
 * *chip for a simulator, whose `threads` become its cores. */
tr_status options_complete(tr_options *options, const chip_spec **chip, message *why);

#endif
