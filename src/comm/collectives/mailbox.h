/* How the members of a domain meet. In each turn, every member posts to every other and then waits
 * for all of their posts. So nobody is ever more than a turn ahead, and two mailboxes for each pair
 * of members, used in alternation, are enough. */
#ifndef TILERUN_COMM_COLLECTIVES_MAILBOX_H
#define TILERUN_COMM_COLLECTIVES_MAILBOX_H

#include "base/tuning.h"
#include "comm/collectives/elements.h"
#include "comm/domain.h"

/* What every member must ask for alike. */
typedef struct terms {
    uint8_t kind, dtype, reduction, form;
    int32_t root; /* a rank */
} terms;

/* The kind of a member's last notice, which no call has. */
enum { FAREWELL = UINT8_MAX };

/* What a member says of its call. After the first turn, only `has_failed` counts. */
typedef struct notice {
    int32_t turn; /* a signal, written last, with release; mailboxes_await() acquires it */
    terms terms;
    bool has_failed;
    bool encloses;        /* the data comes with this notice */
    bool is_in_place;     /* its input and output share memory */
    bool can_lay_out : 1; /* see exchange.lays_out */
    bool is_even : 1;     /* an all-to-all whose shares are all equal, and fill its output */
    int64_t whole;        /* elements of the tensor that is as long on every rank */
    stretch share;        /* its own; in an all-to-all, that of its input for the receiver */
    int64_t longest;      /* of the shares that it knows of */
} notice;

/* The start of a member's window. */
typedef struct doorplate {
    /* Each is sequentially consistent, and is written before the other side's word is read. */
    _Atomic bool is_parked;     /* against notice.turn */
    _Atomic bool has_withdrawn; /* against `visits` */
    elements in, out;           /* for members in this process to reach; a post publishes them */
    alignas(TR_CACHE_LINE) _Atomic int visits; /* its kernels now at others' tensors */
} doorplate;

typedef struct mailboxes {
    tr_domain *domain; /* a private one */
    doorplate *door;
    struct wait_name {
        char text[40];
    } * waits;          /* by member: for the report of a hang */
    int64_t capacity;   /* bytes of data in one */
    int64_t bytes_sent; /* in the last post */
    uint32_t turn;
    bool is_mid_turn; /* not all posts of that turn have been seen */
} mailboxes;

/* The mailboxes must be zeroed before, and closed even after a failure. */
tr_status mailboxes_open(mailboxes *m, tr_domain *parent);
void mailboxes_close(mailboxes *m);

static inline doorplate *door_of(const mailboxes *m, int member) {
    return domain_peer(m->domain, m->door, member);
}

static inline void mailboxes_begin_turn(mailboxes *m) {
    m->turn++;
    m->is_mid_turn = true;
}

/* Sends a notice and `count` elements to another member. Here and in mailboxes_spin(), `k` is NULL
 * for the submitter, on `cpu` and within a node. */
void mailboxes_post(tr_ctx *k, mailboxes *m, int member, const notice *n, const arithmetic *how,
                    elements data, int64_t count);

/* For the submitter, as the domain closes. Processes cannot see that they hang, so this tells those
 * that make one call more. */
void mailboxes_say_farewell(mailboxes *m);

/* Wakes those who wait for this member's posts. Returns whether theirs came within that time. */
bool mailboxes_spin(tr_ctx *k, mailboxes *m, int64_t spin_ns);

/* The same, and then blocks. On a simulator it defers the task, so that no core is held
 * and the posts are there for the next task. */
void mailboxes_await(tr_ctx *k, mailboxes *m, int64_t spin_ns);

/* Whether a step of some collective of this rank has been left out. */
bool mailboxes_lost_a_turn(const mailboxes *m);

/* Whether all posts are there. If not, the wait was cancelled, and this member withdraws. */
bool mailboxes_end_turn(mailboxes *m);

/* The members are out of step for good: no later turn ends well, and no other member touches this
 * one's tensors once this has returned. Any thread may call it. */
void mailboxes_withdraw(const mailboxes *m);

/* What another member posted in this turn. */
const notice *mailboxes_notice(const mailboxes *m, int member);
elements mailboxes_data(const mailboxes *m, int member, int64_t bytes);

/* Enclose all use of other members' tensors. The first fails if one of them has withdrawn. */
bool mailboxes_begin_visit(const mailboxes *m);
void mailboxes_end_visit(const mailboxes *m);

#endif
