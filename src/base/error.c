#include "base/error.h"

#include "base/vector.h"

#include <stdio.h>
#include <string.h>

void message_add_list(message *m, const char *format, va_list args) {
    int added = vsnprintf(m->text + m->length, sizeof m->text - m->length, format, args);
    m->length = MIN(m->length + (size_t)MAX(added, 0), sizeof m->text - 1);
}

void message_add(message *m, const char *format, ...) {
    va_list args;
    va_start(args, format);
    message_add_list(m, format, args);
    va_end(args);
}

tr_status error_report(first_error *e, tr_status status, const char *format, ...) {
    pthread_mutex_lock(&e->lock);
    if (error_status(e) == TR_OK) {
        va_list args;
        va_start(args, format);
        message_add_list(&e->message, format, args);
        va_end(args);
        atomic_store_explicit(&e->status, status, memory_order_release);
    }
    pthread_mutex_unlock(&e->lock);
    return status;
}

tr_status error_status(first_error *e) {
    return atomic_load_explicit(&e->status, memory_order_acquire);
}

tr_status error_take(first_error *e, message *to) {
    if (error_status(e) == TR_OK) {
        to->length = 0;
        to->text[0] = '\0';
        return TR_OK;
    }
    pthread_mutex_lock(&e->lock);
    tr_status status = error_status(e);
    to->length = e->message.length;
    memcpy(to->text, e->message.text, to->length);
    to->text[to->length] = '\0';
    atomic_store_explicit(&e->status, TR_OK, memory_order_relaxed);
    e->message.length = 0;
    pthread_mutex_unlock(&e->lock);
    return status;
}
