#ifndef TILERUN_BASE_COPY_H
#define TILERUN_BASE_COPY_H

#include <string.h>

/* memcpy, for long runs. On AMD, glibc stops using `rep movsb` at the size of the second cache,
 * though it stays a fifth faster until stores had better skip the caches. So this cuts them up. */
static inline void copy_long_run(void *to, const void *from, size_t bytes) {
    enum { PIECE = 64 << 10, MOST_IN_PIECES = 32 << 20 };
    size_t done = 0;
    for (; bytes <= MOST_IN_PIECES && bytes - done >= (size_t)2 * PIECE; done += PIECE) {
        size_t piece = PIECE;
        __asm__("" : "+r"(piece)); /* or the compiler would put in a copy of its own */
        memcpy((char *)to + done, (const char *)from + done, piece);
    }
    memcpy((char *)to + done, (const char *)from + done, bytes - done);
}

#endif
