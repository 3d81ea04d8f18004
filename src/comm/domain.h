/* Domains, as the rest of the library sees them. A tr_domain belongs to one rank, and does not
 * change while it is open, so kernels may read it. */
#ifndef TILERUN_COMM_DOMAIN_H
#define TILERUN_COMM_DOMAIN_H

#include "base/error.h"

#include <stdatomic.h>
#include <tilerun/window.h>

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
} domain_member;

/* Windows side by side, each between two unused gaps that catch a stray offset. */
typedef struct window_span {
    char *start;
    size_t bytes;
    int *members; /* whose each window is, as indices of tr_domain's `members` */
} window_span;

struct tr_domain {
    tr_runtime *rt;
    _Atomic(tr_domain *) next; /* of this rank; see domain.c */
    uint64_t serial;           /* the same for all members in one process, and never reused */
    domain_reach reach;

    int member_count, me;   /* `me` is this rank's index */
    domain_member *members; /* by rising rank */
    int *member_of_rank;    /* for every rank of the run: its index, or -1 */

    int buffer_count;
    window_buffer *buffers; /* by rising offset */
    size_t window_bytes;
    window_span near, far;

    /* The collectives' own. `free_state` is called as the domain closes, once tasks have ended. */
    void *state;
    void (*free_state)(tr_domain *d);

    bool is_private; /* the library's own */
    tr_domain *parent;
    struct process_windows *in_process;
    struct mpi_domain *over_mpi;
};

/* For the submitter, which may be recording. After a failure the error sticks. */

/* `domain` itself once checked to be open on rt; for NULL, a domain of all ranks with no buffers,
 * opened on first use. `function` names the caller in messages. */
tr_status domain_or_default(tr_runtime *rt, tr_domain **domain, const char *function);

/* Opens a domain with the members of `parent` and these buffers. It closes with its parent. Every
 * member makes the same calls in the same order. Within a process it never waits for the others. */
tr_status domain_open_private(tr_domain *parent, const tr_window_buffer *buffers, int buffer_count,
                              tr_domain **domain);

/* The address in a member's window that matches `mine`. */
static inline void *domain_peer(const tr_domain *d, const void *mine, int member) {
    return d->members[member].window + ((const char *)mine - d->members[d->me].window);
}

/* Closes what the rank left open. Its tasks have all finished. */
void domains_close_all(tr_runtime *rt);

#endif
