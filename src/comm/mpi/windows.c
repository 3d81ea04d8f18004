/* A domain's memory: an MPI shared-memory window on each node, and across nodes an RMA window over
 * the same bytes. */
#include "base/clock.h"
#include "base/vector.h"
#include "comm/mpi/run.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* It outlives its tr_domain, because freeing it takes every member. */
typedef struct mpi_windows {
    struct mpi_windows *next; /* a younger one */
    mpi_run *run;
    MPI_Comm comm;
    MPI_Win shared, rma;
    char *far_addresses;
    size_t far_bytes;
    bool is_closed;
    int member_count;
    int ranks[];
} mpi_windows;

/* ---- Agreeing ----
 * MPI makes windows in calls that block until every member is in them. So each member first sends
 * its terms to the others. All get the same terms from all, and go ahead; or none does. */

static void send_terms(mpi_run *run, const tr_domain *d) {
    run->offered = (offer){d->terms, d->parent ? d->parent->serial : 0, run->last_serial};
    for (int i = 0; i < d->member_count; i++) {
        MPI_Request sending;
        if (i != d->me &&
            MPI_Isend(&run->offered, sizeof run->offered, MPI_BYTE, d->members[i].rank, TAG_TERMS,
                      run->awaited, &sending) == MPI_SUCCESS)
            MPI_Request_free(&sending);
    }
}

static tr_status explain_absence(const mpi_run *run, const tr_domain *d, int rank, message *why) {
    const int first = news_first_failure(run);
    if (first >= 0)
        news_explain(run, first, why);
    else
        message_add(why, "rank %d has ended without opening the domain of %s", rank, d->terms.text);
    return TR_ERR_PEER;
}

static tr_status refuse_order(const mpi_run *run, int rank, message *why) {
    message_add(why,
                "ranks %d and %d are setting up different domains; under MPI, members must open "
                "domains, and make the first collective call of each, in the same order",
                run->rank, rank);
    return TR_ERR_ARGUMENT;
}

/* Takes the terms of whichever members come, so as to see the first that differ or never will. */
static tr_status receive_terms(mpi_run *run, const tr_domain *d, int *missing, message *why) {
    int missing_count = 0;
    for (int i = 0; i < d->member_count; i++)
        if (i != d->me)
            missing[missing_count++] = d->members[i].rank;
    for (const int64_t began = clock_ns(); missing_count > 0;) {
        pthread_mutex_unlock(&run->lock);
        pause_since(began);
        pthread_mutex_lock(&run->lock);
        for (int i = missing_count - 1; i >= 0; i--) {
            const int rank = missing[i];
            int has_come = 0;
            MPI_Iprobe(rank, TAG_TERMS, run->awaited, &has_come, MPI_STATUS_IGNORE);
            if (!has_come && news_of(run, rank))
                return explain_absence(run, d, rank, why);
            if (!has_come)
                continue;
            offer theirs;
            const int code = MPI_Recv(&theirs, sizeof theirs, MPI_BYTE, rank, TAG_TERMS,
                                      run->awaited, MPI_STATUS_IGNORE);
            if (code != MPI_SUCCESS)
                return mpi_checked(code, "hear from a member", why);
            if (theirs.parent_serial != run->offered.parent_serial)
                return refuse_order(run, rank, why);
            if (theirs.terms.digest != d->terms.digest)
                return domain_refuse_terms(d, rank, &theirs.terms, why);
            run->last_serial = MAX(run->last_serial, theirs.last_serial);
            missing[i] = missing[--missing_count];
        }
    }
    return TR_OK;
}

/* ---- Making and freeing ---- */

static void free_windows(mpi_windows *w, bool in_mpi) {
    if (in_mpi && w->rma != MPI_WIN_NULL) {
        MPI_Win_unlock_all(w->rma);
        MPI_Win_free(&w->rma);
    }
    if (in_mpi) {
        MPI_Win_free(&w->shared);
        MPI_Comm_free(&w->comm);
    }
    if (w->far_addresses)
        munmap(w->far_addresses, w->far_bytes);
    free(w);
}

static bool lies_within(const mpi_windows *w, const tr_domain *d) {
    for (int i = 0; i < w->member_count; i++)
        if (d->member_of_rank[w->ranks[i]] < 0)
            return false;
    return true;
}

/* With the members of `d` gathered, frees those domains among them that all have closed. */
static void free_closed(mpi_run *run, const tr_domain *d, MPI_Comm gathered) {
    bool has_closed_any = false;
    for (const mpi_windows *w = run->oldest_windows; w; w = w->next)
        has_closed_any |= w->is_closed;
    if (mpi_on_all(gathered, !has_closed_any))
        return;
    for (mpi_windows **link = &run->oldest_windows, *w; (w = *link);) {
        if (lies_within(w, d) && mpi_on_all(w->comm, w->is_closed)) {
            *link = w->next;
            free_windows(w, true);
        } else {
            link = &w->next;
        }
    }
}

static int gather_members(const mpi_run *run, mpi_windows *w) {
    MPI_Group all, members;
    MPI_Comm_group(run->awaited, &all);
    int code = MPI_Group_incl(all, w->member_count, w->ranks, &members);
    MPI_Group_free(&all);
    if (code != MPI_SUCCESS)
        return code;
    /* Open MPI sends plain messages with this tag, which on `inbound` the listener would take. */
    code = MPI_Comm_create_group(run->awaited, members, TAG_GATHER, &w->comm);
    MPI_Group_free(&members);
    return code == MPI_SUCCESS ? MPI_Comm_set_errhandler(w->comm, MPI_ERRORS_RETURN) : code;
}

static int share_near_windows(mpi_windows *w, tr_domain *d, int near_count) {
    MPI_Comm node;
    int code = MPI_Comm_split(w->comm, w->run->node_id, d->me, &node);
    if (code != MPI_SUCCESS)
        return code;
    char *memory;
    code = mpi_share_memory(node, domain_span_bytes(d, near_count), &memory, &w->shared);
    MPI_Comm_free(&node);
    if (code == MPI_SUCCESS) {
        domain_place_span(d, false, memory);
        memset(d->members[d->me].window, 0, d->window_bytes);
    }
    return code;
}

/* Some MPI libraries have no RMA for some networks: Debian's Open MPI 4 has none for TCP. Requests
 * then carry the puts and gets too. */
static int reach_far_windows(mpi_windows *w, tr_domain *d, char **homes) {
    char *mine = d->members[d->me].window;
    domain_place_span(d, true, w->far_addresses);
    const bool is_made = MPI_Win_create(mine, (MPI_Aint)d->window_bytes, 1, MPI_INFO_NULL, w->comm,
                                        &w->rma) == MPI_SUCCESS;
    d->has_rma = mpi_on_all(w->comm, is_made);
    if (d->has_rma) {
        MPI_Win_set_errhandler(w->rma, MPI_ERRORS_RETURN);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, w->rma);
    } else {
        w->rma = MPI_WIN_NULL;
    }
    const int code = MPI_Allgather((void *)&mine, sizeof mine, MPI_BYTE, (void *)homes, sizeof mine,
                                   MPI_BYTE, w->comm);
    for (int i = 0; i < d->member_count; i++)
        d->members[i].home = homes[i];
    return code;
}

static tr_status make_windows(mpi_windows *w, tr_domain *d, int near_count, char **homes,
                              message *why) {
    int code = gather_members(w->run, w);
    if (code != MPI_SUCCESS)
        return mpi_checked(code, "gather the members", why);
    free_closed(w->run, d, w->comm);
    code = share_near_windows(w, d, near_count);
    /* This also keeps the others from a window until its owner has zeroed it. */
    if (!mpi_on_all(w->comm, code == MPI_SUCCESS)) {
        message_add(why,
                    "a node has too little shared memory (/dev/shm) for windows of %zu bytes each",
                    d->window_bytes);
        return TR_ERR_MEMORY;
    }
    code = d->reach == ACROSS_NODES ? reach_far_windows(w, d, homes) : MPI_SUCCESS;
    return mpi_checked(code, "make the windows", why);
}

/* After a failure, terms may be left on their way, and so the run cannot go on. */
static tr_status open_together(mpi_windows *w, tr_domain *d, int near_count, void *scratch,
                               message *why) {
    mpi_run *run = w->run;
    if (news_first_failure(run) >= 0)
        return explain_absence(run, d, run->rank, why);
    pthread_mutex_lock(&run->lock);
    send_terms(run, d);
    tr_status status = receive_terms(run, d, scratch, why);
    if (status == TR_OK)
        status = make_windows(w, d, near_count, scratch, why);
    pthread_mutex_unlock(&run->lock);
    if (status != TR_OK) {
        message m = {0};
        message_add(&m, "it could not open a domain: %s", why->text);
        news_publish(run, status, m.text, 0);
    }
    return status;
}

/* Returns NULL if there is no memory. */
static mpi_windows *prepare(mpi_run *run, const tr_domain *d, int far_count) {
    mpi_windows *w = malloc(sizeof *w + (size_t)d->member_count * sizeof *w->ranks);
    if (!w)
        return NULL;
    *w = (mpi_windows){.run = run, .rma = MPI_WIN_NULL, .member_count = d->member_count};
    for (int i = 0; i < d->member_count; i++)
        w->ranks[i] = d->members[i].rank;
    if (far_count == 0)
        return w;
    w->far_bytes = domain_span_bytes(d, far_count);
    w->far_addresses = mmap(NULL, w->far_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (w->far_addresses != MAP_FAILED)
        return w;
    free(w);
    return NULL;
}

tr_status windows_open(mpi_run *run, tr_domain *d, message *why) {
    int far_count = 0;
    for (int i = 0; i < d->member_count; i++)
        far_count += d->members[i].is_far;
    void *scratch = calloc((size_t)run->size, sizeof(char *));
    mpi_windows *w = scratch ? prepare(run, d, far_count) : NULL;
    if (!w) {
        free(scratch);
        message_add(why, "out of memory or addresses for %d windows of %zu bytes", d->member_count,
                    d->window_bytes);
        return TR_ERR_MEMORY;
    }
    const tr_status status = open_together(w, d, d->member_count - far_count, scratch, why);
    free(scratch);
    if (status != TR_OK) {
        free_windows(w, false);
        return status;
    }
    mpi_windows **end = &run->oldest_windows;
    while (*end)
        end = &(*end)->next;
    *end = d->over_mpi = w;
    d->serial = (uint64_t)1 << 62 | ++run->last_serial; /* apart from those within the process */
    return TR_OK;
}

void windows_close(mpi_windows *w) { w->is_closed = true; }

void windows_free_all(mpi_run *run, bool in_mpi) {
    for (mpi_windows *w; (w = run->oldest_windows);) {
        run->oldest_windows = w->next;
        free_windows(w, in_mpi);
    }
}

/* ---- RMA ---- */

/* The view's bytes, in the order of its elements. */
static MPI_Datatype datatype_of(const tr_tensor *t, int *bytes) {
    const int size = (int)tr_dtype_size(t->dtype);
    int dim = t->rank - 1;
    for (*bytes = size; dim >= 0 && (t->shape[dim] == 1 || t->stride[dim] * size == *bytes); dim--)
        *bytes *= (int)t->shape[dim];
    MPI_Datatype type;
    MPI_Type_contiguous(*bytes, MPI_BYTE, &type);
    for (; dim >= 0; dim--) {
        MPI_Datatype inner = type;
        const MPI_Aint pitch = t->shape[dim] > 1 ? t->stride[dim] * size : 0;
        MPI_Type_create_hvector((int)t->shape[dim], 1, pitch, inner, &type);
        MPI_Type_free(&inner);
        *bytes *= (int)t->shape[dim];
    }
    MPI_Type_commit(&type);
    return type;
}

tr_status windows_copy(const tr_domain *d, int member, bool is_put, const tr_tensor *far,
                       void *dense, message *why) {
    const mpi_windows *w = d->over_mpi;
    const MPI_Aint offset = (char *)far->data - d->members[member].window;
    if (news_of(w->run, w->ranks[member]) & HAS_DIED)
        return news_explain(w->run, w->ranks[member], why), TR_ERR_PEER;
    pthread_mutex_lock(&w->run->lock);
    int bytes;
    MPI_Datatype type = datatype_of(far, &bytes);
    int code = is_put ? MPI_Put(dense, bytes, MPI_BYTE, member, offset, 1, type, w->rma)
                      : MPI_Get(dense, bytes, MPI_BYTE, member, offset, 1, type, w->rma);
    if (code == MPI_SUCCESS)
        code = MPI_Win_flush(member, w->rma);
    MPI_Type_free(&type);
    const tr_status status = mpi_checked(code, "reach another node's window", why);
    pthread_mutex_unlock(&w->run->lock);
    return status;
}
