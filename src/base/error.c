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
    if (e->status == TR_OK) {
        e->status = status;
        va_list args;
        va_start(args, format);
        message_add_list(&e->message, format, args);
        va_end(args);
    }
    pthread_mutex_unlock(&e->lock);
    return status;
}

tr_status error_status(first_error *e) {
    pthread_mutex_lock(&e->lock);
    tr_status status = e->status;
    pthread_mutex_unlock(&e->lock);
    return status;
}

tr_status error_take(first_error *e, message *to) {
    pthread_mutex_lock(&e->lock);
    tr_status status = e->status;
    to->length = e->message.length;
    memcpy(to->text, e->message.text, to->length);
    to->text[to->length] = '\0';
    e->status = TR_OK;
    e->message.length = 0;
    pthread_mutex_unlock(&e->lock);
    return status;
}
