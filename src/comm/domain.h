/* Domains, as the rest of the library sees them. A tr_domain belongs to one rank, and does not
 * change while it is open, so kernels may read it. */
#ifndef TILERUN_COMM_DOMAIN_H
#define TILERUN_COMM_DOMAIN_H

#include "base/error.h"

#include <stdatomic.h>
#include <tilerun/window.h>

/* Unused addresses on either side of a window, which catch a stray offset. */
#define WINDOW_GAP ((size_t)TR_WINDOW_GAP)

/* Windows start and end on multiples of this, the smallest page. */
#define WINDOW_PAGE 4096

typedef struct window_buffer {
    char *name;
    tr_tensor view; /* in this rank's window */
    size_t offset, bytes;
} window_buffer;

/* How far apart a domain's members are. */
typedef enum domain_reach { IN_ONE_PROCESS, ON_ONE_NODE, ACROSS_NODES } domain_reach;

typedef struct domain_member {
    int rank;
    bool is_far;  /* on another node, so that `window` is only an address with nothing behind it */
    char *window; /* as this process addresses it */
    char *home;   /* of a far member: as its own process does */
} domain_member;

/* The windows of all the members that are near, or of all that are far: a gap, then by rising rank
 * each window and another gap. */
typedef struct window_span {
    char *start;
    int count;
    int *members; /* whose each window is, as indices of tr_domain's `members` */
} window_span;

/* What the members must agree on. */
typedef struct domain_terms {
    uint64_t digest;
    char text[1000]; /* for messages; it may be cut short */
} domain_terms;

struct tr_domain {
    tr_runtime *rt;
    _Atomic(tr_domain *) next; /* of this rank; stored with release, read with acquire */
    uint64_t serial;           /* the same for all members in one process, and never reused */
    domain_reach reach;

    int member_count, me;   /* `me` is this rank's index */
    domain_member *members; /* by rising rank */
    int *member_of_rank;    /* for every rank of the run: its index, or -1 */

    int buffer_count;
    window_buffer *buffers; /* by rising offset */
    size_t window_bytes;    /* whole pages */
    window_span near, far;
    char *given_memory; /* the caller's, for `near`; or NULL */

    /* The collectives' own. `free_state` is called as the domain closes, once tasks have ended. */
    void *state;
    void (*free_state)(tr_domain *d);

    uint64_t scope;    /* that its buffers carry */
    tr_domain *parent; /* of a private domain */
    domain_terms terms;
    struct thread_windows *in_process; /* one of these holds the memory, if there is any */
    struct mpi_windows *over_mpi;
    bool has_rma; /* MPI_Put and MPI_Get reach the far windows */
};

/* For the submitter, which may be recording. After a failure the error sticks. */

/* `domain` itself once checked to be open on rt; for NULL, a domain of all ranks with no buffers,
 * opened on first use. `function` names the caller in messages. */
tr_status domain_or_default(tr_runtime *rt, tr_domain **domain, const char *function);

/* Opens a domain with the members of `parent` and these buffers. It closes with its parent. Every
 * member makes the same calls in the same order. Within a process it never waits for the others. */
tr_status domain_open_private(tr_domain *parent, const tr_window_buffer *buffers, int buffer_count,
                              tr_domain **domain);

/* Has outside_detach() called as the runtime closes. Returns false if there is no memory. */
bool domains_attach(tr_runtime *rt);

/* The address in a member's window that matches `mine`. */
static inline void *domain_peer(const tr_domain *d, const void *mine, int member) {
    return d->members[member].window + ((const char *)mine - d->members[d->me].window);
}

static inline size_t domain_pitch(const tr_domain *d) { return d->window_bytes + WINDOW_GAP; }

static inline size_t domain_span_bytes(const tr_domain *d, int windows) {
    return WINDOW_GAP + (size_t)windows * domain_pitch(d);
}

/* For a transport, once it has set each member's is_far: says where a span begins. */
static inline void domain_place_span(tr_domain *d, bool is_far, char *start) {
    window_span *span = is_far ? &d->far : &d->near;
    span->start = start;
    for (int i = 0; i < d->member_count; i++) {
        if (d->members[i].is_far != is_far)
            continue;
        d->members[i].window = start + domain_span_bytes(d, span->count);
        span->members[span->count++] = i;
    }
}

/* Says how another rank's terms differ from this one's, and returns TR_ERR_ARGUMENT. */
static inline tr_status domain_refuse_terms(const tr_domain *d, int rank,
                                            const domain_terms *theirs, message *why) {
    message_add(why,
                "members must open the same domains in the same order, but\n"
                "  rank %d opens one of %s\n  rank %d opens one of %s",
                d->members[d->me].rank, d->terms.text, rank, theirs->text);
    return TR_ERR_ARGUMENT;
}

#endif
