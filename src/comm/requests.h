/* Reaching a window of another process. window_move_far() (window.h) is here too. */
#ifndef TILERUN_COMM_REQUESTS_H
#define TILERUN_COMM_REQUESTS_H

#include "comm/window.h"

/* Updates a signal of another process, on this node or not, and wakes what waits for it. */
tr_status notify_process(const window_place *place, int32_t *signal, tr_update update,
                         int32_t value, message *why);

/* Carries out what a rank on another node asks. Returns the size of the reply. */
size_t request_serve(const void *bytes, void *reply);

#endif
