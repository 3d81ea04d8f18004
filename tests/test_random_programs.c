/* Seeded random programs give the result of running their tasks one at a time, bit for bit. */
#include "random_program.h"

#ifndef JOBS_RUN_ON_DEVICE
#define ROUNDS(usual) (usual)

static void open_random_runtime(void) {
    OPEN(.threads = (int)setting("TILERUN_THREADS", PICK(1, 1, 2, 2, 3, 4, 8)),
         .task_window = PICK(4, 4, 5, 7, 16, 64, 0), .heap_bytes = PICK(1, 1, 4096, 0),
         .stack_bytes = 256 << 10, .seed = round_seed);
}
#endif

/* Opens a runtime of random size, and returns a recipe with tasks and waits only. */
static recipe plain_recipe(void) {
    open_random_runtime();
    return (recipe){.steps = PICK(20, 100, 400),
                    .rows = PICK(12, 16, 32),
                    .pitch = PICK(16, 48, 64),
                    .stranger_odds = PICK(1, 1, 2, 10),
                    .exotic_odds = PICK(0, 2, 8),
                    .misplaced_odds = 4,
                    .gate_odds = PICK(0, 8, 40),
                    .slow_odds = PICK(0, 10, 50),
                    .wait_odds = PICK(0, 10, 100)};
}

static void views_round(void) { run_random_program(plain_recipe()); }

static void scopes_round(void) {
    recipe r = plain_recipe();
    r.scope_odds = PICK(2, 4);
    run_random_program(r);
}

static void replay_round(void) {
    recipe r = plain_recipe();
    r.steps /= 2;
    r.scope_odds = PICK(0, 2, 4);
    r.replay_odds = PICK(4, 20);
    run_random_program(r);
}

static void failure_round(void) {
    recipe r = plain_recipe();
    r.exotic_odds = 0;
    r.scope_odds = PICK(0, 2, 4);
    r.replay_odds = PICK(0, 0, 30);
    r.failure_odds = PICK(10, 50, 200);
    run_random_program(r);
    r.steps = 30;
    r.failure_odds = 0;
    run_random_program(r); /* inherits nothing */
}

/* Long runs of regular tiles, which the runtime treats specially until a stranger turns up. */
static void tiles_round(void) {
    recipe r = plain_recipe();
    r.steps = 2500;
    r.rows = PICK(32, 96);
    r.pitch = PICK(48, 128);
    r.stranger_odds = PICK(0, 100, 400, 2000);
    r.gate_odds = PICK(0, 30, 100);
    r.slow_odds = PICK(0, 100);
    r.wait_odds = PICK(0, 300);
    r.scope_odds = PICK(0, 0, 50);
    r.replay_odds = PICK(0, 0, 500);
    r.failure_odds = r.exotic_odds ? 0 : PICK(0, 300);
    run_random_program(r);
}

/* Every view has the shape of a tile, but a few overlap their neighbours. */
static void misplaced_round(void) {
    recipe r = plain_recipe();
    r.steps = 600;
    r.stranger_odds = PICK(20, 100);
    r.exotic_odds = r.wait_odds = r.slow_odds = 0;
    r.misplaced_odds = 1;
    r.gate_odds = PICK(10, 30);
    run_random_program(r);
}

/* More views and layouts than the runtime remembers. */
static void long_round(void) {
    recipe r = plain_recipe();
    r.steps = 15000;
    r.rows = 512;
    r.pitch = 256;
    r.stranger_odds = PICK(1, 1, 3, 3000);
    r.gate_odds = PICK(0, 100, 1000);
    r.slow_odds = 0;
    r.wait_odds = PICK(0, 1000);
    r.scope_odds = PICK(0, 50);
    r.failure_odds = r.exotic_odds ? 0 : PICK(0, 2000);
    run_random_program(r);
}

TEST(overlapping_views) { run_rounds(ROUNDS(200), views_round); }
TEST(nested_and_manual_scopes) { run_rounds(ROUNDS(150), scopes_round); }
TEST(record_and_replay) { run_rounds(ROUNDS(100), replay_round); }
TEST(failing_and_refused_tasks) { run_rounds(ROUNDS(150), failure_round); }
TEST(tilings_with_strangers) { run_rounds(ROUNDS(50), tiles_round); }
TEST(tiles_off_the_grid) { run_rounds(ROUNDS(60), misplaced_round); }
TEST(long_programs) { run_rounds(ROUNDS(8), long_round); }

RUN_TESTS(RANDOM_CASE(overlapping_views), RANDOM_CASE(nested_and_manual_scopes),
          RANDOM_CASE(record_and_replay), RANDOM_CASE(failing_and_refused_tasks),
          RANDOM_CASE(tilings_with_strangers), RANDOM_CASE(tiles_off_the_grid),
          RANDOM_CASE(long_programs))
