/* One mechanism for all collectives: each member sends a stretch of its input to each other, which
 * copies it to a stretch of its output or reduces it with the rest.
 *
 * A collective takes four steps. They are one task where that is quickest, and otherwise up to
 * four: ANNOUNCE  Post a notice that describes the call. All members see the same notices, so they
 *             reach the same verdict, and pick the same route.
 *   MOVE      Move the data, perhaps in many blocks.
 *   RELEASE   If members reached into each other's tensors, meet again.
 *   CONCLUDE  Fail the task if anything went wrong.
 * The steps run even after a failure, so that every call takes its turn on every member. */
#ifndef TILERUN_COMM_COLLECTIVES_EXCHANGE_H
#define TILERUN_COMM_COLLECTIVES_EXCHANGE_H

#include "comm/collectives/mailbox.h"

typedef enum collective_kind {
    ALLREDUCE,
    REDUCE_SCATTER,
    ALLGATHER,
    BROADCAST,
    ALL_TO_ALL,
    BARRIER,
} collective_kind;

/* "tr_allreduce" and so on. */
const char *collective_name(collective_kind kind);

enum { ANNOUNCE = 1, MOVE = 2, RELEASE = 4, CONCLUDE = 8 };

/* A task's arguments. Every task of a domain updates the exchange, which puts them in order. */
enum { ARG_EXCHANGE, ARG_REQUEST, ARG_OUT, ARG_IN, ARG_COUNTS };

typedef struct request {
    terms terms;
    uint8_t steps;
    bool is_refused, encloses, is_in_place;
    int64_t out_count, in_count; /* a tensor with no elements need not be passed */
} request;

typedef enum data_route {
    NO_ROUTE,  /* there is nothing to move, or no agreement */
    ENCLOSED,  /* it came with the notices */
    DIRECT,    /* within a process: from tensor to tensor */
    IN_ROUNDS, /* between processes: a mailbox-full in each turn */
} data_route;

/* What passes between this member and one other, or itself. */
typedef struct channel {
    stretch sent;     /* of this member's input */
    stretch taken;    /* of the other's input */
    int64_t lands_at; /* in this member's output */
} channel;

/* One rank's state for a domain. The tasks of the collective under way own it. */
typedef struct exchange {
    mailboxes mail;
    int size, me;
    arithmetic how;

    /* From ANNOUNCE on. */
    request request;
    notice own;
    elements in, out;
    _Atomic bool has_failed; /* relaxed: the end of each task orders it */

    /* From the verdict on. */
    bool has_verdict;
    data_route route;
    bool writes_nothing;  /* its own output does not fit, but the others still get their data */
    bool any_in_place;    /* of the members */
    bool reduces_a_share; /* an allreduce in its bandwidth form */
    int64_t longest;      /* of all stretches between any members */

    channel *channels;           /* by member */
    elements *sources;           /* by member: where what is taken from it lies */
    elements *targets;           /* by member_after(): where this member's share goes */
    tr_tensor in_view, out_view; /* behind `in` and `out`, unless those are dense */
} exchange;

/* Each member starts with another partner, so that they do not all turn to the same one. */
static inline int member_after(const exchange *x, int steps) {
    return x->me + steps < x->size ? x->me + steps : x->me + steps - x->size;
}

/* ---- steps.c ---- */

/* The kernel of all the tasks. */
void exchange_run(tr_ctx *k);

/* Makes an error stick, and has CONCLUDE fail the task. */
__attribute__((cold)) PRINTF_LIKE(4, 5) void exchange_fail(tr_ctx *k, exchange *x, tr_status status,
                                                           const char *format, ...);

/* Posts x->own to all, with that part of what each is sent of `data`, and awaits their posts. */
void exchange_meet(tr_ctx *k, exchange *x, elements data, stretch part, int64_t spin_ns);

/* Whether all their posts are there. If not, the collective has failed. */
bool exchange_end_turn(tr_ctx *k, exchange *x);

/* ---- plan.c ---- */

/* Fills in x->own and what is sent with it. */
void plan_notice(tr_ctx *k, exchange *x);

/* Judges the notices, and sets the route and the channels. */
void plan_route(tr_ctx *k, exchange *x);

/* Sets the channels of the second half of an allreduce in its bandwidth form. */
void plan_gathering(exchange *x);

/* Fails the collective if another member's notice says that it has failed. */
bool plan_heeds_failure(tr_ctx *k, exchange *x);

/* ---- move.c ---- */

/* Finds the sources and targets, once the route and the channels are set. */
void move_prepare(exchange *x);

/* Does this block's part. */
void move_data(tr_ctx *k, exchange *x);

/* ---- model.c ---- */

/* Tells a simulator what this block of MOVE costs, and its checker what the rank touches. */
void model_move(tr_ctx *k, const exchange *x);

#endif
