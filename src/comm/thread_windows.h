/* The windows of ranks that are threads of one process. */
#ifndef TILERUN_COMM_THREAD_WINDOWS_H
#define TILERUN_COMM_THREAD_WINDOWS_H

#include "comm/domain.h"

/* Neither waits for another rank: the first member to open a domain maps every member's window,
 * and they stay until the last has closed it. */
tr_status thread_windows_open(tr_domain *d, message *why);

/* Returns whether every member has now closed, and the windows are gone. */
bool thread_windows_close(tr_domain *d);

#endif
