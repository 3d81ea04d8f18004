#include "comm/thread_windows.h"

#include "graph/graph.h"

#include <stdlib.h>
#include <sys/mman.h>

/* From this size a window asks for huge pages, with which large copies run faster. */
#define LARGE_WINDOW_BYTES ((size_t)4 << 20)

typedef enum member_state { NO_MEMBER, EXPECTED, HAS_OPENED } member_state;

typedef struct thread_windows {
    struct thread_windows *next; /* a younger one */
    uint64_t serial, parent_serial;
    domain_terms terms;
    int first_rank; /* to open it */
    char *memory;
    size_t bytes;     /* that were mapped; 0 if the memory is the caller's */
    int unclosed;     /* members, whether or not they have opened it yet */
    uint8_t states[]; /* a member_state for each rank of the run */
} thread_windows;

/* A world's, under its lock. */
typedef struct registry {
    attachment attachment;
    thread_windows *oldest;
    uint64_t last_serial;
} registry;

static void unlink_and_free(thread_windows **link) {
    thread_windows *w = *link;
    *link = w->next;
    if (w->bytes)
        munmap(w->memory, w->bytes);
    free(w);
}

/* Those remain that some member never opened. */
static void close_registry(attachment *a) {
    registry *r = (registry *)a;
    while (r->oldest)
        unlink_and_free(&r->oldest);
    free(r);
}

static registry *registry_of(world *w) {
    registry *r = (registry *)w->attached[ATTACHED_WINDOWS];
    if (!r && (r = calloc(1, sizeof *r))) {
        r->attachment.close = close_registry;
        w->attached[ATTACHED_WINDOWS] = &r->attachment;
    }
    return r;
}

static uint64_t parent_serial(const tr_domain *d) { return d->parent ? d->parent->serial : 0; }

static bool has_same_members(const thread_windows *w, const tr_domain *d) {
    for (int rank = 0; rank < d->rt->world->size; rank++)
        if ((w->states[rank] != NO_MEMBER) != (d->member_of_rank[rank] >= 0))
            return false;
    return true;
}

static bool awaits(const thread_windows *w, const tr_domain *d) {
    return w->states[d->rt->rank] == EXPECTED && w->parent_serial == parent_serial(d);
}

/* The domain of the same members that another of them has opened already, or NULL. */
static thread_windows *counterpart(const registry *r, const tr_domain *d) {
    thread_windows *w = r->oldest;
    while (w && !(awaits(w, d) && has_same_members(w, d)))
        w = w->next;
    return w;
}

/* No member may have reached another domain with this rank in it before reaching this one. */
static tr_status check_order(const registry *r, const tr_domain *d, const thread_windows *same,
                             message *why) {
    for (const thread_windows *w = r->oldest; w; w = w->next)
        for (int i = 0; i < d->member_count && awaits(w, d); i++) {
            const int rank = d->members[i].rank;
            if (w->states[rank] == HAS_OPENED && !(same && same->states[rank] == HAS_OPENED))
                return domain_refuse_terms(d, rank, &w->terms, why);
        }
    return TR_OK;
}

static bool map_memory(thread_windows *w, const tr_domain *d) {
    w->bytes = domain_span_bytes(d, d->member_count);
    w->memory = mmap(NULL, w->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (w->memory == MAP_FAILED)
        return false;
    if (d->window_bytes >= LARGE_WINDOW_BYTES) /* advice only, so its result does not matter */
        madvise(w->memory, w->bytes, MADV_HUGEPAGE);
    return true;
}

static thread_windows *create(registry *r, const tr_domain *d) {
    thread_windows *w = calloc(1, sizeof *w + (size_t)d->rt->world->size);
    if (!w)
        return NULL;
    w->memory = d->given_memory;
    if (!w->memory && !map_memory(w, d)) {
        free(w);
        return NULL;
    }
    w->serial = ++r->last_serial;
    w->parent_serial = parent_serial(d);
    w->terms = d->terms;
    w->first_rank = d->rt->rank;
    w->unclosed = d->member_count;
    for (int i = 0; i < d->member_count; i++)
        w->states[d->members[i].rank] = EXPECTED;
    thread_windows **end = &r->oldest;
    while (*end)
        end = &(*end)->next;
    return *end = w;
}

static tr_status open_locked(tr_domain *d, message *why) {
    registry *r = registry_of(d->rt->world);
    thread_windows *w = r ? counterpart(r, d) : NULL;
    if (w && w->terms.digest != d->terms.digest)
        return domain_refuse_terms(d, w->first_rank, &w->terms, why);
    if (r && check_order(r, d, w, why) != TR_OK)
        return TR_ERR_ARGUMENT;
    if (!w && (!r || !(w = create(r, d)))) {
        message_add(why, "out of memory for %d windows of %zu bytes", d->member_count,
                    d->window_bytes);
        return TR_ERR_MEMORY;
    }
    w->states[d->rt->rank] = HAS_OPENED;
    d->in_process = w;
    d->serial = w->serial;
    domain_place_span(d, false, w->memory);
    return TR_OK;
}

tr_status thread_windows_open(tr_domain *d, message *why) {
    pthread_mutex_lock(&d->rt->world->lock);
    tr_status status = open_locked(d, why);
    pthread_mutex_unlock(&d->rt->world->lock);
    return status;
}

bool thread_windows_close(tr_domain *d) {
    pthread_mutex_lock(&d->rt->world->lock);
    const bool is_last = --d->in_process->unclosed == 0;
    if (is_last) {
        thread_windows **link = &((registry *)d->rt->world->attached[ATTACHED_WINDOWS])->oldest;
        while (*link != d->in_process)
            link = &(*link)->next;
        unlink_and_free(link);
    }
    pthread_mutex_unlock(&d->rt->world->lock);
    return is_last;
}
