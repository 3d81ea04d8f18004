/* One mechanism for all collectives: each member sends a stretch of its input to each other, which
 * copies it to a stretch of its output or reduces it with the rest.
 *
 * A collective takes these steps, in one task where that is quickest, and otherwise in up to four.
 *
 * - ANNOUNCE: post a notice that describes the call.
 * - AWAIT: wait for the others'. All members see the same notices, so they reach the same verdict,
 *   and pick the same route.
 * - MOVE: move the data, perhaps in many blocks.
 * - RELEASE: if members reached into each other's tensors, meet again.
 * - CONCLUDE: fail the task if anything went wrong.
 *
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

#define OUT_OF_STEP                                                                                \
    "a collective of this domain was cut short, so its ranks are out of step; open another domain"

enum { ANNOUNCE = 1, AWAIT = 2, MOVE = 4, RELEASE = 8, CONCLUDE = 16, ALL_STEPS = 31 };

/* A task's arguments. Every task of a domain updates the exchange, which puts them in order. */
enum { ARG_EXCHANGE, ARG_REQUEST, ARG_OUT, ARG_IN, ARG_COUNTS };

typedef struct request {
    terms terms;
    uint8_t steps;
    bool is_refused, encloses, is_in_place;
    int64_t out_count, in_count; /* a tensor with no elements need not be passed */
} request;

typedef struct operands {
    elements out, in;
    int64_t rows; /* of `in` */
    const tr_tensor *counts;
} operands;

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
    const char *site;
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
    bool lays_out;        /* for that, members first copy the others' shares of `in` to `out` */
    int64_t longest;      /* of all stretches between any members */

    channel *channels; /* by member */
    elements *sources; /* by member: where what is taken from it lies */
    elements *targets; /* where its share goes; by member_after(), except in a reduction */
    tr_tensor in_view, out_view; /* behind `in` and `out`, unless those are dense */
} exchange;

/* Each member starts with another partner, so that they do not all turn to the same one. */
static inline int member_after(const exchange *x, int steps) {
    return x->me + steps < x->size ? x->me + steps : x->me + steps - x->size;
}

/* ---- steps.c ---- */

/* The kernel of all the tasks. */
void exchange_run(tr_ctx *k);

/* For the submitter, while no task is unfinished: announces a request that encloses its data, and
 * completes it if the others are only a moment behind. If not, a task must take the other steps. */
bool exchange_try_now(exchange *x, const request *r, const operands *tensors, const char *site);

/* Makes an error stick, and has CONCLUDE fail the task. */
__attribute__((cold))
PRINTF_LIKE(3, 4) void exchange_fail(exchange *x, tr_status status, const char *format, ...);

/* Posts that part of what each member is sent of `data`, and waits for their posts. Returns false
 * if the collective has failed for want of them. */
bool exchange_round(tr_ctx *k, exchange *x, elements data, stretch part);

/* ---- plan.c ---- */

/* Fills in x->own and what is sent with it. */
void plan_notice(exchange *x, const operands *tensors);

/* Judges the notices, and sets the route and the channels. */
void plan_route(exchange *x);

/* Sets the channels of the second half of an allreduce in its bandwidth form. */
void plan_gathering(exchange *x);

/* Fails the collective if another member's notice says that it has failed. */
bool plan_heeds_failure(exchange *x);

/* ---- move.c ---- */

/* Finds the sources and targets, once the route and the channels are set. */
void move_prepare(exchange *x);

/* Does this block's part; with NULL, all of what was enclosed. */
void move_data(tr_ctx *k, exchange *x);

/* ---- model.c ---- */

/* Tells a simulator what this block of MOVE costs, and its checker what the rank touches. */
void model_move(tr_ctx *k, const exchange *x);

#endif
