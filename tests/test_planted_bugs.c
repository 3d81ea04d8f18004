/* Bugs planted in the scheduler, each of which bites only under some schedules. Trying seeds must
 * find them. This program is linked with a dispatch.c that reads `planted_bug`. */
#include "recorded.h"

#include <sys/wait.h>
#include <unistd.h>

int planted_bug;
enum { NO_BUG, DOUBLE_ENQUEUE, EARLY_PAYLOAD_REUSE, SEEDS = 60 };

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

static int seeds_that_report(int bug, const char *text) {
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

RUN_TESTS(RECORDED_CASE(a_profile_tells_that_from_a_dropped_record),
          CASE(the_intact_scheduler_passes), CASE(seeds_find_a_double_enqueue),
          CASE(seeds_find_a_payload_reused_before_its_ack))
