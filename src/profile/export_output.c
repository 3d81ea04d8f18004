#include "profile/export_output.h"

#include "base/vector.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

output *output_open(const char *folder, const char *name, message *why) {
    output *o = malloc(sizeof *o);
    if (!o) {
        errno = ENOMEM;
    } else if (snprintf(o->unfinished_path, PATH_MAX, "%s/%s.part", folder, name) >= PATH_MAX) {
        errno = ENAMETOOLONG;
    } else {
        *(char *)mempcpy(o->path, o->unfinished_path, strlen(o->unfinished_path) - 5) = '\0';
        o->file = open(o->unfinished_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        o->at = o->buffer;
        o->error = 0;
        if (o->file >= 0) {
            unlink(o->path); /* a rename over it would make ext4 write the new one out at once */
            return o;
        }
    }
    message_add(why, "cannot write %s/%s: %s", folder, name, strerror(errno));
    free(o);
    return NULL;
}

bool output_close(output *o, message *why) {
    output_flush(o);
    int error = o->error;
    if (close(o->file) && !error)
        error = errno;
    if (!error && rename(o->unfinished_path, o->path))
        error = errno;
    if (error) {
        unlink(o->unfinished_path);
        message_add(why, "cannot write %s: %s", o->path, strerror(error));
    }
    free(o);
    return !error;
}

void expect_write(int file, size_t bytes) {
    enum { FEWEST_BYTES = 1 << 15 };
    if (bytes >= FEWEST_BYTES)
        (void)fallocate(file, FALLOC_FL_KEEP_SIZE, lseek(file, 0, SEEK_CUR), (off_t)bytes);
}

void output_flush(output *o) {
    if (!o->error)
        expect_write(o->file, (size_t)(o->at - o->buffer));
    for (const char *from = o->buffer; from < o->at && !o->error;) {
        const ssize_t written = write(o->file, from, (size_t)(o->at - from));
        if (written >= 0)
            from += written;
        else if (errno != EINTR)
            o->error = errno;
    }
    o->at = o->buffer;
}

void put_bytes(output *o, const void *bytes, size_t count) {
    for (size_t done = 0, piece; done < count; done += piece) {
        piece = MIN(count - done, 4096);
        o->at = mempcpy(output_room(o, piece), (const char *)bytes + done, piece);
    }
}

void put_format(output *o, const char *format, ...) {
    enum { MOST = 1024 };
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(output_room(o, MOST), MOST, format, arguments);
    va_end(arguments);
    o->at += MIN(MAX(length, 0), MOST - 1);
}

/* Perfetto shows such escapes as they are, so they are kept for what would end a script element,
 * and for a last backslash, which it would take to escape the quote. */
static bool needs_its_number(const unsigned char *c) {
    return *c < ' ' || (*c == '<' && (c[1] == '/' || c[1] == '!')) || (*c == '\\' && !c[1]);
}

void put_json_string(output *o, const char *text) {
    put(o, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        char *to = output_room(o, 8);
        if (needs_its_number(c)) {
            to += sprintf(to, "\\u%04x", *c);
        } else {
            if (*c == '"' || *c == '\\')
                *to++ = '\\';
            *to++ = (char)*c;
        }
        o->at = to;
    }
    put(o, "\"");
}

enum { EIGHT_DIGITS = 100000000 };
#define ZEROS 0x3030303030303030U

/* The digits of n < 10^8, one in each byte and the first in the lowest. Each step halves all the
 * groups at once, and divides by multiplying. */
static uint64_t spread_digits(uint64_t n) {
    const uint64_t fours = n / 10000 | n % 10000 << 32;
    const uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007fU;
    const uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    const uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000fU;
    return tens | (twos - 10 * tens) << 8;
}

/* Leaves out the first `skipped` digits. */
static void put_digits(output *o, uint64_t digits, int skipped) {
    const uint64_t characters = (digits | ZEROS) >> 8 * skipped;
    o->at = (char *)memcpy(output_room(o, 8), &characters, 8) + 8 - skipped;
}

void put_number(output *o, uint64_t n) { /* NOLINT(misc-no-recursion): twice at most */
    if (n >= EIGHT_DIGITS) {
        put_number(o, n / EIGHT_DIGITS);
        put_digits(o, spread_digits(n % EIGHT_DIGITS), 0);
    } else {
        const uint64_t digits = spread_digits(n);
        put_digits(o, digits, __builtin_ctzll(digits | 1ULL << 56) / 8);
    }
}

void put_us(output *o, int64_t ns) {
    const uint32_t fraction = (uint32_t)((uint64_t)ns % 1000);
    put_number(o, (uint64_t)ns / 1000);
    const char text[] = {'.', (char)('0' + fraction / 100), (char)('0' + fraction / 10 % 10),
                         (char)('0' + fraction % 10)};
    o->at = mempcpy(output_room(o, sizeof text), text, sizeof text);
}
