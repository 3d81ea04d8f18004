/* tr_put, tr_put_add and tr_fetch: which views they take, and which way the elements go. */
#include "comm/put.h"

#include "graph/graph.h"
#include "tile/remote.h"
#include "tile/staging.h"

#include <string.h>
#include <tilerun/put.h>

#define REFUSAL __attribute__((noreturn, cold, noinline))

/* One of a transfer's two views, for messages. */
typedef struct operand {
    tr_ctx *k;
    const char *name, *site, *role;
    const tr_tensor *view;
} operand;

static REFUSAL void refuse_operand(const operand *o, const char *fault, const char *details) {
    tr_fail(o->k, "%s at %s: the %s %s%s", o->name, o->site, o->role, fault, details);
}

static void check_valid(const operand *o) {
    char why[160];
    if (!o->view)
        refuse_operand(o, "is NULL", "");
    if (!tr_valid(o->view, why, sizeof why))
        refuse_operand(o, "is an invalid view: ", why);
}

static void describe_form(const tr_tensor *t, message *m) {
    message_add(m, "%s [", tr_dtype_name(t->dtype));
    for (int d = 0; d < t->rank; d++)
        message_add(m, "%s%lld", d ? ", " : "", (long long)t->shape[d]);
    message_add(m, "]");
}

static REFUSAL void refuse_forms(const operand *to, const tr_tensor *from) {
    message m = {0};
    describe_form(to->view, &m);
    message_add(&m, ", but the source is ");
    describe_form(from, &m);
    refuse_operand(to, "is ", m.text);
}

static REFUSAL void refuse_place(const operand *o, const char *fault, const window_place *place) {
    message m = {0};
    window_describe(place, &m);
    refuse_operand(o, fault, m.text);
}

static bool find_place(const operand *o, window_place *place) {
    const window_fit fit = window_find_view(runtime_of(o->k), o->view, place);
    if (fit == OUT_OF_BOUNDS)
        refuse_place(o, "reaches outside its window: ", place);
    return fit == IN_A_BUFFER;
}

static bool are_equal(const int64_t *a, const int64_t *b, int count) {
    return memcmp(a, b, (size_t)count * sizeof *a) == 0;
}

static window_place check_places(const operand *there, const operand *here) {
    window_place place, own;
    if (!find_place(there, &place))
        refuse_operand(there, "is not in a window", "");
    if (!find_place(here, &own))
        return place;
    /* A peer's would work on one machine, and then fail between two. */
    if (own.owner->rank != runtime_of(here->k)->rank)
        refuse_place(here, "must be this rank's own memory, but is ", &own);
    const tr_tensor *a = there->view, *b = here->view;
    const bool is_same = a->data == b->data && are_equal(a->stride, b->stride, a->rank);
    if (own.owner == place.owner && !is_same && tr_overlap(a, b))
        tr_fail(here->k, "%s at %s: the source and the destination overlap", here->name,
                here->site);
    return place;
}

window_place transfer_check(tr_ctx *k, bool is_put, const tr_tensor *to, const tr_tensor *from,
                            const char *name, const char *site) {
    const operand destination = {k, name, site, "destination", to};
    const operand source = {k, name, site, "source", from};
    check_valid(&destination);
    check_valid(&source);
    if (to->dtype != from->dtype || to->rank != from->rank ||
        !are_equal(to->shape, from->shape, to->rank))
        refuse_forms(&destination, from);
    if (tr_element_count(to) == 0)
        return (window_place){0};
    if (is_put)
        return check_places(&destination, &source);
    const core_state *core = core_state_of(k) ? core_state_of(k) : core_state_begin(k);
    const int input = borrow_viewed_input(k, &core->lenders, to);
    if (input >= 0)
        tr_fail(k, "%s at %s: it writes to argument %d, which the task declares with tr_in", name,
                site, input);
    return check_places(&source, &destination);
}

void tr_transfer_at(tr_ctx *k, tr_transfer_kind kind, const tr_tensor *to, const tr_tensor *from,
                    tr_tile *staging, tr_tile *second, const char *site) {
    static const char *const names[] = {"tr_put", "tr_put_add", "tr_fetch"};
    site = site ? site : "?";
    if ((unsigned)kind > TR_FETCH)
        tr_fail(k, "tr_transfer_at at %s: %d is no kind of transfer", site, (int)kind);
    const staged_copy c = {.name = names[kind],
                           .site = site,
                           .to = to,
                           .from = from,
                           .store = kind == TR_PUT_ADD ? TR_TSTORE_ADD : TR_TSTORE,
                           .is_put = kind != TR_FETCH,
                           .tiles = {staging, second}};
    const domain_member *owner = transfer_check(k, c.is_put, to, from, c.name, site).owner;
    staged_copy_check(k, &c);
    if (owner && !owner->is_far)
        staged_copy_run(k, &c);
    else if (owner && c.is_put)
        remote.move(k, c.store, to, from, c.name, site);
    else if (owner)
        remote.move(k, TR_TLOAD, from, to, c.name, site);
    staged_copy_end(k, &c);
}
