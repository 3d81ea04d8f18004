/* Runs a program under one seed or many, and tells what its simulators had to say. */
#ifndef TILERUN_CLI_EXPLORE_H
#define TILERUN_CLI_EXPLORE_H

#include <stdint.h>

/* Runs it `seeds` times, counting up from TILERUN_SEED, until it fails; 0 means once, as it is.
 * Returns its exit status. */
int explore(char *const *argv, uint64_t seeds);

#endif
