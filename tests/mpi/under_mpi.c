/* The tests that need mpirun: under_mpi CASE, on three ranks or more. A rank that finds all well
 * prints "rank R of N passed". */
#include "../window_scenarios.h"

#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

static int world_rank, world_size;

#define CHECK(condition)                                                                           \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s: %s (%s)\n", TR_HERE, #condition, tr_error(NULL)), _exit(1)))
#define CHECK_RUN(function, wanted, text, ...)                                                     \
    CHECK(scenario_passes(&(scenario)SCENARIO(function, text, wanted), &(tr_options){__VA_ARGS__}))

static tr_status note_rank(tr_runtime *r) {
    world_rank = tr_rank(r);
    world_size = tr_rank_count(r);
    return TR_OK;
}

static void start_mpi(int level) {
    int granted;
    MPI_Init_thread(NULL, NULL, level, &granted);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
}

static void run_scenarios(void) {
    for (const scenario *s = scenarios; s < scenarios + SCENARIO_COUNT; s++)
        CHECK(scenario_passes(s, &(tr_options){.platform = "cpu", .threads = 2}));
}

static tr_status cpus_are_shared_out(tr_runtime *r) {
    MPI_Comm node;
    int sharers;
    cpu_set_t cpus;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &sharers);
    MPI_Comm_free(&node);
    NEED(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    NEED(tr_get_stats(r).threads == 1 || tr_get_stats(r).threads * sharers <= CPU_COUNT(&cpus));
    return TR_OK;
}

static tr_status one_never_opens(tr_runtime *r) {
    tr_domain *d;
    return tr_rank(r) == 1 ? TR_OK : tr_domain_open(r, NULL, &d);
}

static tr_status wait_for_a_slow_rank(tr_runtime *r) {
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS(SIGNAL("met"), SIGNAL("go"))));
    const tr_tensor go = tr_domain_buffer(d, "go");
    if (tr_rank(r) == 0) {
        START(await_count, TR_ARGS(tr_nodep(&go), tr_i64(1)));
        do /* on a busy machine, the first waits may end before the task starts */
            NEED(tr_wait(r) == TR_ERR_TIMEOUT);
        while (!strstr(tr_error(r), "await_count"));
        tr_raise(r, go.data, TR_SET, 1);
        while (tr_wait(r) == TR_ERR_TIMEOUT) {
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return TR_OK;
}

static tr_status ask_for_terabytes(tr_runtime *r) {
    tr_domain *d;
    return OPEN_DOMAIN(&d, TR_BUFFERS({"vast", TR_U8, TR_SHAPE((int64_t)1 << 42)}));
}

static int count_mappings(void) {
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; maps && fgets(line, sizeof line, maps);)
        lines += strstr(line, " rw-s ") != NULL;
    if (maps)
        fclose(maps);
    return lines;
}

static tr_status closed_domains_are_freed(tr_runtime *r) {
    int before = 0;
    for (int round = 0; round < 8; round++) {
        tr_domain *d;
        MUST(OPEN_DOMAIN(&d, TR_BUFFERS(SIGNAL("met"))));
        tr_domain_close(r, d);
        before = round == 1 ? count_mappings() : before;
    }
    NEED(count_mappings() <= before);
    return TR_OK;
}

/* The two domains look alike, and must not be taken for each other. */
static tr_status first_collectives_cross(tr_runtime *r) {
    tr_domain *d[2];
    MUST(tr_domain_open(r, NULL, &d[0]));
    MUST(tr_domain_open(r, NULL, &d[1]));
    tr_rank_barrier(r, d[tr_rank(r) == 1]);
    tr_rank_barrier(r, d[tr_rank(r) != 1]);
    return tr_wait(r);
}

/* Rank 1 has one batch fewer, and the others are not alone. */
static tr_status one_ends_a_collective_early(tr_runtime *r) {
    for (int batch = tr_rank(r) == 1; batch < 3; batch++)
        tr_rank_barrier(r, NULL);
    return tr_wait(r);
}

/* Rank 1 first differs, then has a task fail, and then does as the others do. */
static tr_status collectives_fail_and_recover(tr_runtime *r) {
    const bool is_odd = tr_rank(r) == 1;
    for (int64_t count = 2; count <= 200000; count *= 100000) {
        const tr_tensor x = tr_new(r, TR_I32, TR_SHAPE(count));
        int32_t *data = x.data;
        for (int64_t i = 0; i < count; i++)
            data[i] = 1;
        tr_allreduce(r, NULL, &x, &x, &(tr_collective_options){is_odd ? TR_MAX : TR_SUM, 0});
        MUST_FAIL(tr_wait(r), TR_ERR_ARGUMENT, "the ranks disagree");
        if (is_odd)
            START(break_down, TR_ARGS(tr_inout(&x)));
        tr_allreduce(r, NULL, &x, &x, NULL);
        MUST_FAIL(tr_wait(r), is_odd ? TR_ERR_KERNEL : TR_ERR_PEER, is_odd ? "broke" : "rank 1");
        tr_allreduce(r, NULL, &x, &x, NULL);
        MUST(tr_wait(r));
        NEED(data[0] == tr_rank_count(r) && data[count - 1] == data[0]);
    }
    return TR_OK;
}

/* tr_run_ranks starts MPI, and must end it, or mpirun fails the job. */
static void library_starts_mpi(void) {
    unsetenv("TILERUN_THREADS");
    CHECK_RUN(note_rank, TR_OK, "", .platform = "cpu");
    run_scenarios();
    CHECK_RUN(cpus_are_shared_out, TR_OK, "", .platform = "cpu");
    CHECK_RUN(closed_domains_are_freed, TR_OK, "", .platform = "cpu");
    CHECK_RUN(wait_for_a_slow_rank, TR_OK, "", .platform = "cpu", .timeout_ms = 20);
    CHECK_RUN(ask_for_terabytes, TR_ERR_MEMORY, "", .platform = "cpu",
              .memory_limit = SIZE_MAX / 2);
    CHECK_RUN(one_never_opens, TR_ERR_PEER, "rank 1 has ended without opening", .platform = "cpu");
    CHECK_RUN(collectives_fail_and_recover, TR_OK, "", .platform = "cpu");
    CHECK_RUN(first_collectives_cross, TR_ERR_ARGUMENT, "in the same order", .platform = "cpu");
    CHECK_RUN(one_ends_a_collective_early, TR_ERR_HANG, "rank 1 has ended, or", .platform = "cpu");
    CHECK_RUN(note_rank, TR_ERR_ARGUMENT, "in one process", .platform = "a5sim");
    CHECK_RUN(note_rank, TR_ERR_ARGUMENT, "ask for 99 ranks", .ranks = 99);
    CHECK_RUN(note_rank, TR_ERR_ARGUMENT, "threads", .platform = "cpu",
              .threads = world_rank == 1 ? -1 : 1);
    if (world_rank != 1)
        CHECK_RUN(note_rank, TR_ERR_PEER, "rank 1 has exited", .platform = "cpu");
}

static tr_status ranks_run_backwards(tr_runtime *r) {
    NEED(tr_rank_count(r) == world_size - 1 && tr_rank(r) == world_size - 1 - world_rank);
    return each_round_reads_its_own_data(r);
}

/* Rank 0 runs simulated ranks of its own meanwhile. The program's message is left alone. */
static void program_owns_mpi(int level) {
    start_mpi(level);
    MPI_Comm part, none = MPI_COMM_NULL;
    MPI_Request receiving;
    int letter = -1, is_done;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank > 0, -world_rank, &part);
    MPI_Irecv(&letter, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, part, &receiving);
    if (world_rank > 0)
        CHECK_RUN(ranks_run_backwards, TR_OK, "", .platform = "cpu", .communicator = &part);
    else
        CHECK_RUN(subsets_are_apart, TR_OK, "", .platform = "a2a3sim", .ranks = 3, .clusters = 1,
                  .communicator = &part);
    MPI_Send(&world_rank, 1, MPI_INT, world_rank ? world_size - 1 - world_rank : 0, 0, part);
    MPI_Wait(&receiving, MPI_STATUS_IGNORE);
    CHECK(letter == world_rank);
    MPI_Comm_free(&part);
    CHECK_RUN(note_rank, TR_ERR_ARGUMENT, "MPI_COMM_NULL", .communicator = &none);
    run_scenarios();
    MPI_Finalized(&is_done);
    CHECK(!is_done);
    MPI_Finalize();
    CHECK_RUN(note_rank, TR_ERR_STATE, "MPI_Finalize", .platform = "cpu");
}

static void single_threaded(void) { program_owns_mpi(MPI_THREAD_SINGLE); }
static void serialized(void) { program_owns_mpi(MPI_THREAD_SERIALIZED); }

static void single_threaded_across_nodes(void) {
    start_mpi(MPI_THREAD_SINGLE);
    CHECK_RUN(note_rank, TR_ERR_STATE, "MPI_Init_thread", .platform = "cpu");
    MPI_Finalize();
}

static bool dies_by_signal;

static tr_status one_dies(tr_runtime *r) {
    tr_domain *d;
    note_rank(r);
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS(SIGNAL("met"), SIGNAL("never"))));
    const tr_status status = gather_round(r, d, 1);
    if (tr_rank(r) == 1) {
        puts("rank 1 dies");
        fflush(stdout);
        if (dies_by_signal)
            raise(SIGKILL);
        exit(0);
    }
    START(await_count, TR_ARGS(tr_nodep(VIEW(tr_domain_buffer(d, "never"))), tr_i64(1)));
    return status == TR_OK ? tr_wait(r) : status;
}

static void exits(void) {
    CHECK_RUN(one_dies, TR_ERR_PEER, "the process of rank 1 has died", .platform = "cpu");
}

static void is_killed(void) {
    dies_by_signal = true;
    exits();
}

int main(int argc, char **argv) {
#define NAMED(function)                                                                            \
    { #function, function }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {NAMED(library_starts_mpi),           NAMED(single_threaded), NAMED(serialized),
                 NAMED(single_threaded_across_nodes), NAMED(exits),           NAMED(is_killed)};
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            printf("rank %d of %d passed\n", world_rank, world_size);
            return 0;
        }
    }
    fputs("usage: under_mpi CASE\n", stderr);
    return 2;
}
