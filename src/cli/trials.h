/* Runs one .pto kernel on a simulator, with inputs made up to reach all of it. */
#ifndef TILERUN_CLI_TRIALS_H
#define TILERUN_CLI_TRIALS_H

#include <tilerun/pto.h>

enum { MAX_RANKS = 64 };

typedef struct request {
    tr_pto_options options;
    const char *platform, *kernel;
    int blocks, ranks;
    const char *settings[4 * TR_MAX_ARGS]; /* each --arg */
    int setting_count;
} request;

/* Reads that rank's number from a list such as "1,0". */
bool read_value(const char *list, bool is_real, int rank, tr_arg *value);

/* The parameter that an --arg names, or -1. */
int param_set_by(const tr_pto_kernel *kernel, const char *setting);

/* Prints the verdict, and returns an exit status. */
int check_kernel(const request *r, const tr_pto_kernel *kernel, const char *platform);

#endif
