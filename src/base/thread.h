/* The library's own threads, which leave the program's signals to the program's threads. */
#ifndef TILERUN_BASE_THREAD_H
#define TILERUN_BASE_THREAD_H

#include <pthread.h>

/* Returns 0 or an errno. */
int thread_start(pthread_t *thread, const char *name, void *(*fn)(void *), void *argument);

#endif
