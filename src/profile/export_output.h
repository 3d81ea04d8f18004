/* Writes text files of hundreds of megabytes, many times faster than printf would. */
#ifndef TILERUN_PROFILE_EXPORT_OUTPUT_H
#define TILERUN_PROFILE_EXPORT_OUTPUT_H

#include "base/error.h"

#include <limits.h>
#include <string.h>

enum { OUTPUT_BYTES = 1 << 18 };

/* The first error is kept for output_close, and later writes do nothing. */
typedef struct output {
    char *at; /* in `buffer` */
    int file, error;
    char path[PATH_MAX], unfinished_path[PATH_MAX];
    char buffer[OUTPUT_BYTES];
} output;

/* Returns NULL on failure. The file gets its name only once it is whole. */
output *output_open(const char *folder, const char *name, message *why);
bool output_close(output *o, message *why);

/* Blocks that are set aside in one go make a large write much cheaper on ext4. It is only a hint.
 */
void expect_write(int file, size_t bytes);

void output_flush(output *o);
void put_bytes(output *o, const void *bytes, size_t count);
PRINTF_LIKE(2, 3) void put_format(output *o, const char *format, ...); /* up to 1 KiB */

/* With quotes. It is safe inside an HTML script element too. */
void put_json_string(output *o, const char *text);

/* Where the next `bytes` go. The caller moves `at` past what it writes. */
static inline char *output_room(output *o, size_t bytes) {
    if ((size_t)(o->buffer + OUTPUT_BYTES - o->at) < bytes)
        output_flush(o);
    return o->at;
}

/* Inline, so that a literal becomes a few stores. */
static inline __attribute__((always_inline)) void put(output *o, const char *text) {
    const size_t length = strlen(text);
    if (__builtin_constant_p(length) && length < 256)
        o->at = (char *)mempcpy(output_room(o, length), text, length);
    else
        put_bytes(o, text, length);
}

void put_number(output *o, uint64_t n);

/* Nanoseconds as microseconds with three decimals. */
void put_us(output *o, int64_t ns);

#endif
