/* Copies by the DMA engine, and signals between ranks that are used round after round. */
#include "ranks.h"

#include <alloca.h>
#include <sched.h>

enum { WORDS = 10000, ROUNDS = 20, WIDTH = 8 };

/* One rank's side. Word i of its `data` starts as word_of(rank, i). */
typedef struct side {
    tr_tensor data, inbox, signals, local;
    int next;
} side;

static int32_t word_of(int rank, int64_t i) {
    return (int32_t)(scramble(rank * WORDS + i + 1) | 1);
}

static int next_rank(tr_ctx *k) { return (tr_my_rank(k) + 1) % tr_my_rank_count(k); }
static int previous_rank(tr_ctx *k) {
    return (tr_my_rank(k) + tr_my_rank_count(k) - 1) % tr_my_rank_count(k);
}

static tr_status open_side(tr_runtime *rt, side *s) {
    tr_domain *all;
    const tr_domain_options layout = {TR_BUFFERS({"data", TR_I32, TR_SHAPE(WORDS)},
                                                 {"inbox", TR_I32, TR_SHAPE(WORDS)},
                                                 {"signals", TR_I32, TR_SHAPE(3)})};
    tr_status status = tr_domain_open(rt, &layout, &all);
    if (status != TR_OK)
        return status;
    *s = (side){tr_domain_buffer(all, "data"), tr_domain_buffer(all, "inbox"),
                tr_domain_buffer(all, "signals"), tr_new(rt, TR_I32, TR_SHAPE(WORDS)),
                (tr_rank(rt) + 1) % tr_rank_count(rt)};
    for (int i = 0; i < WORDS; i++)
        ((int32_t *)s->data.data)[i] = word_of(tr_rank(rt), i);
    return TR_OK;
}

static void greet(tr_ctx *k) {
    tr_notify(k, tr_peer_signal(k, arg_i32(k, 0) + 2, previous_rank(k)), TR_ADD, 1);
    tr_await(k, arg_i32(k, 0) + 2, TR_GE, 1);
}

/* Returns once the next rank's data is there to be fetched. */
static tr_status open_and_greet(tr_runtime *rt, side *s) {
    tr_status status = open_side(rt, s);
    if (status == TR_OK)
        TRY(greet, TR_ARGS(tr_nodep(&s->signals)));
    return status == TR_OK ? tr_wait(rt) : status;
}

static int32_t checks;

/* check(view, the rank whose words it holds, the first of them) */
static void check(tr_ctx *k) {
    for (int64_t i = 0; i < tr_arg_tensor(k, 0)->shape[0]; i++)
        if (arg_i32(k, 0)[i] != word_of((int)tr_arg_i64(k, 1), tr_arg_i64(k, 2) + i))
            tr_fail(k, "word %d has not arrived", (int)(tr_arg_i64(k, 2) + i));
    __atomic_fetch_add(&checks, 1, __ATOMIC_RELAXED);
}

typedef enum manner { RETURNS, AWAITS, POLLS, MEETS } manner;

/* fetch(to, the own view that matches the next rank's, words in a copy, manner). Blocks take the
 * copies in turn. */
static void fetch(tr_ctx *k) {
    const tr_tensor *to = tr_arg_tensor(k, 0), from = tr_peer(k, tr_arg_tensor(k, 1), next_rank(k));
    const int64_t step = tr_arg_i64(k, 2), manner = tr_arg_i64(k, 3);
    for (int64_t i = tr_block(k) * step; i < to->shape[0]; i += tr_block_count(k) * step) {
        tr_event copied = tr_fetch_async(k, REF(tr_slice(*to, 0, i, i + step)),
                                         REF(tr_slice(from, 0, i, i + step)));
        if (manner == AWAITS)
            tr_await_event(k, copied);
        if (manner == MEETS)
            tr_barrier(k);
        while (manner == POLLS && !tr_test_event(k, copied))
            sched_yield();
        if (manner != RETURNS && arg_i32(k, 0)[i] != ((int32_t *)from.data)[i])
            tr_fail(k, "the event came before the data");
    }
}

typedef struct fetching {
    int tasks, blocks, copies; /* `copies` in all */
    manner manner;
    int replays;
} fetching;

static void submit_fetches(tr_runtime *rt, const side *s, const fetching *f) {
    for (int64_t first = 0, words = WORDS / f->tasks; first + words <= WORDS; first += words) {
        tr_tensor to = tr_slice(s->local, 0, first, first + words);
        TRY(fetch, .blocks = f->blocks,
            TR_ARGS(tr_out(&to), tr_nodep(REF(tr_slice(s->data, 0, first, first + words))),
                    tr_i64(WORDS / f->copies), tr_i64(f->manner)));
        TRY(check, TR_ARGS(tr_in(&to), tr_i64(s->next), tr_i64(first)));
    }
}

static tr_status fetch_and_check(tr_runtime *rt, void *user) {
    const fetching *f = user;
    side s;
    EXPECT(open_and_greet(rt, &s) == TR_OK);
    if (f->replays == 0) {
        submit_fetches(rt, &s, f);
        return TR_OK;
    }
    tr_graph *graph;
    tr_record_begin(rt, NULL, 0);
    submit_fetches(rt, &s, f);
    EXPECT(tr_record_end(rt, &graph) == TR_OK);
    for (int i = 0; i < f->replays; i++) {
        TRY(fill, TR_ARGS(tr_out(&s.local), tr_i64(0)));
        tr_replay(rt, graph, NULL, 0);
    }
    return TR_OK;
}

static void assert_fetches(fetching f, int seeds) {
    FOR_ALL_PLATFORMS_AND_SEEDS((uint64_t)seeds) {
        checks = 0;
        assert_ok(RUN_RANKS(fetch_and_check, &f, .ranks = 2, .threads = (int)seed));
        assert_int_equal(checks, 2 * f.tasks * (f.replays ? f.replays : 1));
    }
}

TEST(the_consumer_starts_once_after_kernel_and_copy) {
    for (manner m = RETURNS; m <= POLLS; m++) {
        assert_fetches((fetching){1, 1, 1, m, 0}, 3);
        assert_fetches((fetching){2, 3, 10, m, 0}, 2);
    }
}

TEST(a_barrier_waits_for_copies_with_any_number_of_blocks) {
    for (int blocks = 1; blocks <= 2; blocks++)
        assert_fetches((fetching){1, blocks, 10, MEETS, 0}, 2);
}

TEST(many_tasks_wait_for_copies_at_once) {
    assert_fetches((fetching){65, 1, 65, RETURNS, 0}, 2);
    assert_fetches((fetching){WORDS / SLOWDOWN, 1, WORDS / SLOWDOWN, RETURNS, 0}, 1);
}

TEST(a_full_queue_holds_the_kernel_back) {
    assert_fetches((fetching){1, 1, 500, RETURNS, 0}, 2);
    assert_fetches((fetching){1, 100, WORDS, RETURNS, 0}, 1);
}

TEST(copies_are_replayed) { assert_fetches((fetching){10, 1, 20, RETURNS, 5}, 2); }

static tr_status fetch_from_the_fallen(tr_runtime *rt, void *user) {
    side s;
    EXPECT(open_and_greet(rt, &s) == TR_OK);
    if (tr_rank(rt) == 1)
        return tr_refuse(rt, TR_ERR_FILE, "its disk is full");
    TRY(hold, TR_ARGS(tr_ptr(s.signals.data)));
    EXPECT(tr_wait(rt) == TR_ERR_PEER);
    for (manner m = RETURNS; m <= POLLS; m++) {
        submit_fetches(rt, &s, &(fetching){100, 1, 200, m, 0});
        bool is_reported = tr_wait(rt) == TR_ERR_PEER && strstr(tr_error(rt), "kernel \"fetch\"") &&
                           strstr(tr_error(rt), "was not made: rank 1 failed: its disk is full");
        *(int *)user += is_reported;
    }
    return TR_OK;
}

TEST(a_failed_copy_fails_its_task) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        int reports = checks = 0;
        assert_error(RUN_RANKS(fetch_from_the_fallen, &reports, .ranks = 2), TR_ERR_FILE,
                     "is full");
        assert_int_equal(reports, 3);
        assert_int_equal(checks, 0);
    }
}

static void fetch_and_give_up(tr_ctx *k) {
    fetch(k);
    give_up(k);
}

static tr_status fail_with_copies_under_way(tr_runtime *rt, void *user) {
    (void)user;
    side s;
    EXPECT(open_and_greet(rt, &s) == TR_OK);
    TRY(fetch_and_give_up,
        TR_ARGS(tr_out(&s.local), tr_nodep(&s.data), tr_i64(WORDS / 50), tr_i64(RETURNS)));
    EXPECT(tr_wait(rt) == TR_ERR_KERNEL);
    /* None is left to write to memory that the program may now free. */
    EXPECT(((int32_t *)s.local.data)[WORDS - 1] == word_of(s.next, WORDS - 1));
    submit_fetches(rt, &s, &(fetching){1, 1, 100, RETURNS, 0});
    return TR_OK;
}

TEST(a_failed_task_outlasts_its_copies) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2)
    assert_ok(RUN_RANKS(fail_with_copies_under_way, NULL, .ranks = 2));
}

/* ---- One signal, round after round ---- */

enum { ARRIVED, EMPTIED };

/* send(words or none, inbox, signals). Nothing but the notify waits for the copy. */
static void send(tr_ctx *k) {
    const tr_tensor *words = tr_arg_tensor(k, 0),
                    to = tr_peer(k, tr_arg_tensor(k, 1), next_rank(k));
    tr_take(k, arg_i32(k, 2) + EMPTIED, 1);
    tr_put_async(k, REF(tr_slice(to, 0, 0, words->shape[0])), words);
    tr_notify(k, tr_peer_signal(k, arg_i32(k, 2) + ARRIVED, next_rank(k)), TR_ADD, 1);
}

/* receive(inbox, rank, first word, signals) */
static void receive(tr_ctx *k) {
    tr_take(k, arg_i32(k, 3) + ARRIVED, 1);
    check(k);
    tr_notify(k, tr_peer_signal(k, arg_i32(k, 3) + EMPTIED, previous_rank(k)), TR_ADD, 1);
}

static int words_in(int round, int rank) { return (round + rank) % 3 ? WIDTH : 0; }

static tr_status exchange_rounds(tr_runtime *rt, void *user) {
    const int rank = tr_rank(rt), previous = (rank + tr_rank_count(rt) - 1) % tr_rank_count(rt);
    const bool is_late = rank == *(int *)user;
    for (int i = 0; is_late && i < 30; i++) { /* in virtual time too */
        TRY(nothing, NO_ARGS);
        sleep_us(100);
    }
    side s;
    EXPECT(open_side(rt, &s) == TR_OK);
    const tr_tensor turn = tr_new(rt, TR_I32, TR_SHAPE(1));
    tr_raise(rt, (int32_t *)s.signals.data + EMPTIED, TR_ADD, 1);
    for (int round = 0; round < ROUNDS; round++) {
        int first = round * WIDTH;
        TRY(send, TR_ARGS(tr_in(REF(tr_slice(s.data, 0, first, first + words_in(round, rank)))),
                          tr_nodep(&s.inbox), tr_nodep(&s.signals), tr_out(&turn)));
        TRY(receive, TR_ARGS(tr_nodep(REF(tr_slice(s.inbox, 0, 0, words_in(round, previous)))),
                             tr_i64(previous), tr_i64(first), tr_nodep(&s.signals), tr_out(&turn)));
        if (is_late)
            sleep_us(100);
    }
    return TR_OK;
}

TEST(each_round_reads_its_own_data) {
    FOR_ALL_PLATFORMS_AND_SEEDS(4) {
        int late = (int)seed % 2, ranks = seed < 4 ? 2 : 5;
        checks = 0;
        assert_ok(RUN_RANKS(exchange_rounds, &late, .ranks = ranks));
        assert_int_equal(checks, ranks * ROUNDS);
    }
}

/* ---- Misuse ---- */

static const char *const complaints[] = {
    "contiguous",         "is not in a window", "outside its window", "but the source is",
    "the kernel's stack", "tr_await_event at",  "tr_test_event at"};

static void misuse(tr_ctx *k) {
    const tr_tensor all = *tr_arg_tensor(k, 0), four = tr_slice(*tr_arg_tensor(k, 1), 0, 0, 4);
    const tr_tensor fine = tr_slice(all, 0, 0, 4);
    const tr_tensor wrong[] = {flipped(fine, 0), four,
                               tr_wrap((int32_t *)all.data + WORDS - 2, TR_I32, TR_SHAPE(4)), all};
    int64_t which = tr_arg_i64(k, 2);
    if (which < LENGTH(wrong))
        tr_put_async(k, &wrong[which], &four);
    else if (which == LENGTH(wrong)) /* ASan may move a plain array off the stack */
        tr_fetch_async(k, REF(tr_wrap(alloca(4 * sizeof(int32_t)), TR_I32, TR_SHAPE(4))), &fine);
    else if (which == LENGTH(wrong) + 1)
        tr_await_event(k, (tr_event){1});
    else
        tr_test_event(
            k,
            (tr_event){
                tr_put_async(k, REF(tr_slice(all, 0, 0, 0)), REF(tr_slice(four, 0, 0, 0))).id + 1});
}

TEST(misuse_fails_the_task_and_writes_nothing) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        OPEN(.platform = platform);
        side s;
        assert_ok(open_side(rt, &s));
        for (int i = 0; i < LENGTH(complaints); i++) {
            tr_tensor own = tr_wrap((int32_t[]){1, 2, 3, 4}, TR_I32, TR_SHAPE(4));
            SUBMIT(misuse, TR_ARGS(tr_nodep(&s.inbox), tr_inout(&own), tr_i64(i)));
            assert_error(tr_wait(rt), TR_ERR_KERNEL, complaints[i]);
        }
        for (int i = 0; i < WORDS; i++)
            assert_int_equal(((int32_t *)s.inbox.data)[i], 0);
    }
}

RUN_TESTS(CASE(the_consumer_starts_once_after_kernel_and_copy),
          CASE(a_barrier_waits_for_copies_with_any_number_of_blocks),
          CASE(many_tasks_wait_for_copies_at_once), CASE(a_full_queue_holds_the_kernel_back),
          CASE(copies_are_replayed), CASE(a_failed_copy_fails_its_task),
          CASE(a_failed_task_outlasts_its_copies), CASE(each_round_reads_its_own_data),
          CASE(misuse_fails_the_task_and_writes_nothing))
