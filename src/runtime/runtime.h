#ifndef TILERUN_RUNTIME_RUNTIME_H
#define TILERUN_RUNTIME_RUNTIME_H

#include "runtime/options.h"

/* Opens a world and its runtimes. A world that it returns, even with an error, goes to
 * runtimes_close() and then world_destroy(). */
tr_status runtimes_open(const tr_options *options, launch how, world **opened, message *why);
void runtimes_close(world *w);

/* Sets what tr_error(NULL) returns on this thread. */
void runtime_leave_message(const message *m);

#endif
