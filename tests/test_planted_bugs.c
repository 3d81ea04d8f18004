/* Bugs planted in the scheduler, each of which bites only under some schedules. Trying seeds must
 * find them. And a fault in the DMA engine, which must fail only what depends on it. This program
 * is linked with a dispatch.c and a dma_engine.c that read `planted_bug`. */
#include "ranks.h"
#include "recorded.h"

#include "base/planted.h"

#include <sys/wait.h>
#include <unistd.h>

planted_fault planted_bug;
enum { SEEDS = 60 };

/* In a process of its own, since a broken scheduler may leave the runtime in any state. */
static bool seed_reports(uint64_t seed, const char *text) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        random_state = 5; /* one graph for every seed */
        OPEN(.platform = "a2a3sim", .seed = seed, .clusters = 2);
        run_mixture(2, planted_bug == EARLY_PAYLOAD_REUSE ? 12 : 100);
        tr_wait(rt);
        _exit(strstr(tr_error(rt), text) != NULL);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int seeds_that_report(planted_fault bug, const char *text) {
    planted_bug = bug;
    int count = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        bool reports = seed_reports(seed, text);
        if (reports && count == 0)
            assert_true(seed_reports(seed, "Replay with TILERUN_SEED=")); /* and it comes back */
        count += reports;
    }
    print_message("%d of %d seeds report it\n", count, SEEDS);
    return count;
}

TEST(the_intact_scheduler_passes) { assert_int_equal(seeds_that_report(NO_BUG, " "), 0); }

TEST(seeds_find_a_double_enqueue) {
    assert_in_range(seeds_that_report(DOUBLE_ENQUEUE, "was dispatched twice"), 1, SEEDS - 1);
}

TEST(seeds_find_a_payload_reused_before_its_ack) {
    assert_in_range(seeds_that_report(EARLY_PAYLOAD_REUSE, "overwritten before its ACK"), 1,
                    SEEDS - 1);
}

/* The scheduler takes the lost dispatch for finished, and finds no record of it on the core. */
TEST(a_profile_tells_that_from_a_dropped_record) {
    planted_bug = EARLY_PAYLOAD_REUSE;
    int64_t mismatches = 0;
    for (uint64_t seed = 1; seed <= SEEDS && mismatches == 0; seed++) {
        new_output();
        fflush(NULL);
        pid_t child = fork();
        if (child == 0) {
            random_state = 5;
            OPEN(.platform = "a2a3sim", .seed = seed, .clusters = 2,
                 .profile = {.swimlane = 1, .output = output});
            run_mixture(2, 12);
            tr_profile_finish(rt);
            _exit(0);
        }
        assert_int_equal(waitpid(child, NULL, 0), child);
        json_decref(records);
        records = read_json("l2_perf_records.json");
        assert_int_equal(pool_count("blocks", "dropped"), 0);
        mismatches = pool_count("blocks", "mismatch");
    }
    assert_true(mismatches > 0);
    assert_true(file_contains("l2_perf_records.json", "dispatch-before-completion invariant"));
}

/* ---- A copy that fails while every rank is well ---- */

enum { PUTS = 200, MOST_BYTES = 4, SENT = 7 };

/* put(bytes, inbox, signal, whether to notify) */
static void put(tr_ctx *k) {
    const int peer = 1 - tr_my_rank(k);
    tr_put_async(k, REF(tr_peer(k, tr_arg_tensor(k, 1), peer)), tr_arg_tensor(k, 0));
    if (tr_arg_i64(k, 3))
        tr_notify(k, tr_peer_signal(k, arg_i32(k, 2), peer), TR_ADD, 1);
}

/* Every other put is of an odd size. Half of each kind return at once, and half notify. */
static tr_status put_through_a_bad_link(tr_runtime *rt, void *user) {
    (void)user;
    tr_domain *both;
    const tr_domain_options layout = {
        TR_BUFFERS({"inbox", TR_U8, TR_SHAPE(PUTS * MOST_BYTES)}, {"signal", TR_I32, TR_SHAPE(1)})};
    EXPECT(tr_domain_open(rt, &layout, &both) == TR_OK);
    const tr_tensor inbox = tr_domain_buffer(both, "inbox"),
                    signal = tr_domain_buffer(both, "signal");
    const tr_tensor bytes = tr_new(rt, TR_U8, TR_SHAPE(MOST_BYTES));
    tr_write(rt, &bytes, (uint8_t[MOST_BYTES]){SENT, SENT, SENT, SENT});
    int32_t consumed[PUTS] = {0};
    for (int64_t i = 0; i < PUTS; i++) {
        const int64_t first = i * MOST_BYTES, size = MOST_BYTES - i % 2;
        tr_task_id sent = 0;
        TRY(put, .id = &sent,
            TR_ARGS(tr_in(REF(tr_slice(bytes, 0, 0, size))),
                    tr_nodep(REF(tr_slice(inbox, 0, first, first + size))), tr_nodep(&signal),
                    tr_i64(i / 2 % 2)));
        TRY(count, TR_ARGS(tr_ptr(&consumed[i])), TR_AFTER(sent));
    }
    EXPECT(tr_wait(rt) == TR_ERR_PEER && strstr(tr_error(rt), "was not made: the link is down"));
    EXPECT(tr_rank_barrier(rt, both) == TR_OK && tr_wait(rt) == TR_OK);
    EXPECT(*(int32_t *)signal.data == PUTS / 4);
    for (int64_t i = 0; i < PUTS; i++) {
        EXPECT(consumed[i] == (i % 2 ? 0 : 1));
        EXPECT(((uint8_t *)inbox.data)[i * MOST_BYTES] == (i % 2 ? 0 : SENT));
    }
    return TR_OK;
}

TEST(a_failed_copy_stops_its_own_signal_and_consumer_and_no_other) {
    planted_bug = ODD_COPIES_FAIL;
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        assert_ok(RUN_RANKS(put_through_a_bad_link, NULL, .ranks = 2, .threads = (int)seed));
    }
}

RUN_TESTS(CASE(a_failed_copy_stops_its_own_signal_and_consumer_and_no_other),
          RECORDED_CASE(a_profile_tells_that_from_a_dropped_record),
          CASE(the_intact_scheduler_passes), CASE(seeds_find_a_double_enqueue),
          CASE(seeds_find_a_payload_reused_before_its_ack))
