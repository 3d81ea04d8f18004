#ifndef TILERUN_RUNTIME_OPTIONS_H
#define TILERUN_RUNTIME_OPTIONS_H

#include "base/error.h"

/* Fills each unset option from the environment or its default, or says why one is wrong. */
bool options_complete(tr_options *options, message *why);

#endif
