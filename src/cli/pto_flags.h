/* The flags that `tilerun as` and `tilerun check` share. */
#ifndef TILERUN_CLI_PTO_FLAGS_H
#define TILERUN_CLI_PTO_FLAGS_H

#include "command.h"

#include <getopt.h>
#include <tilerun/pto.h>

enum { FLAG_INSERT_SYNC = 256, FLAG_LEVEL, FLAG_ARCH, FIRST_OWN_FLAG };

/* clang-format off */
#define PTO_FLAGS \
    {"enable-insert-sync", optional_argument, NULL, FLAG_INSERT_SYNC}, \
    {"pto-level", required_argument, NULL, FLAG_LEVEL}, \
    {"pto-arch", required_argument, NULL, FLAG_ARCH}, \
    {"help", no_argument, NULL, 'h'}
/* clang-format on */

#define PTO_FLAGS_HELP                                                                             \
    "  --enable-insert-sync   add the flags and barriers that a device needs\n"                    \
    "  --pto-level LEVEL      level3 demands an address for every tile; level1 and level2 plan "   \
    "them\n"                                                                                       \
    "  --pto-arch ARCH        a3 or a5; by default the module's pto.target_arch, or a3\n"

/* Takes what getopt_long has returned, if it is not the command's own. Returns an exit status. */
int take_pto_flag(const command *in, int code, char **argv, tr_pto_options *options);

/* Assembles the one file that follows the flags, and prints its notes or its error. Returns an
 * exit status. */
int open_pto(const command *in, int argc, char **argv, const tr_pto_options *options,
             tr_pto **program);

#endif
