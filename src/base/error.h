/* The first error, kept until it is taken. Any thread may report one. */
#ifndef TILERUN_BASE_ERROR_H
#define TILERUN_BASE_ERROR_H

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <tilerun/tilerun.h>

#define MESSAGE_BYTES 4096
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef struct message {
    char text[MESSAGE_BYTES];
    size_t length;
} message;

/* Appends, cutting what does not fit. */
PRINTF_LIKE(2, 3) void message_add(message *m, const char *format, ...);
PRINTF_LIKE(2, 0) void message_add_list(message *m, const char *format, va_list args);

typedef struct first_error {
    pthread_mutex_t lock;     /* guards the rest; the text does not change while status is set */
    _Atomic tr_status status; /* set after the text, with release; read with acquire if unlocked */
    message message;
} first_error;

/* Keeps the error unless one is kept already. Returns `status` either way. */
__attribute__((cold)) PRINTF_LIKE(3, 4) tr_status
    error_report(first_error *e, tr_status status, const char *format, ...);

tr_status error_status(first_error *e);

/* Returns the status, copies its message (or "") to `to`, and clears both. */
tr_status error_take(first_error *e, message *to);

#endif
