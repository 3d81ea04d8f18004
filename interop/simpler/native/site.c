/* Turns the file and line that C++ gives a default argument into a lasting "file:line". */
#include <tilerun_scene/call.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 4096

typedef struct site {
    struct site *next;
    const char *file;
    int line;
    char text[];
} site;

/* Lists that only grow. The release in add() pairs with the acquires that read a list's head. */
static _Atomic(site *) buckets[BUCKETS];

static const char *find(const site *s, const char *file, int line) {
    while (s && (s->line != line || s->file != file))
        s = s->next;
    return s ? s->text : NULL;
}

__attribute__((cold, noinline)) static const char *add(_Atomic(site *) *bucket, site *head,
                                                       const char *file, int line) {
    const size_t size = strlen(file) + sizeof ":-2147483648";
    site *s = malloc(sizeof *s + size);
    if (!s)
        return file;
    *s = (site){head, file, line};
    (void)snprintf(s->text, size, "%s:%d", file, line);
    while (!atomic_compare_exchange_weak_explicit(bucket, &s->next, s, memory_order_acq_rel,
                                                  memory_order_acquire)) {
        const char *rival = find(s->next, file, line);
        if (rival) {
            free(s);
            return rival;
        }
    }
    return s->text;
}

const char *tr_scene_site(const char *file, int line) {
    _Atomic(site *) *bucket = &buckets[(((uintptr_t)file >> 12) * 61 + (unsigned)line) % BUCKETS];
    site *head = atomic_load_explicit(bucket, memory_order_acquire);
    const char *text = find(head, file, line);
    return text ? text : add(bucket, head, file, line);
}
