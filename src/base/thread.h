/* The library's own threads, which leave the program's signals to the program's threads. */
#ifndef TILERUN_BASE_THREAD_H
#define TILERUN_BASE_THREAD_H

#include <pthread.h>

/* Returns 0 or an errno. */
int thread_start(pthread_t *thread, const char *name, void *(*fn)(void *), void *argument);

/* Moves the calling thread to any other CPU that it may use, and leaves it free to come back. Linux
 * can leave two busy threads on one CPU for half a second, beside an idle one. */
void thread_leave_cpu(int cpu);

#endif
