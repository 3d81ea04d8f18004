/* A benchmark that cannot go on says why and exits. */
#ifndef BENCH_FATAL_H
#define BENCH_FATAL_H

#include <stddef.h>

__attribute__((noreturn, format(printf, 1, 2))) void fatal(const char *format, ...);

/* Zeroed and aligned to a cache line; release it with free(). */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);

#endif
