#include "trial.h"

#include "clock.h"

#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct trial_state {
    trial shared; /* first, so that a trial * is a trial_state * */
    const char *const *switches;
    unsigned switches_on; /* a bit for each */
    int repetitions;
    int runs_done; /* the warm-up included */
    double started_ns;
    double *run_ns; /* a task; the warm-up's comes first */
    double twin_ns;
    uint64_t twin_checksum;
} trial_state;

static const char usage[] =
    "usage: %s GRAPH [OPTION]...\n"
    "Times one graph, checks each run against a sequential twin, and prints ns a task as JSON.\n\n"
    "  GRAPH            independent, chain, stencil, cholesky, random or diamond\n"
    "  --layout NAME    wrap (the default), slices, tiles or wide-tiles\n"
    "  --scale N        N times as many cells; a square number\n"
    "  --tasks N        how many tasks, in place of about 200,000\n"
    "  --busy NS        busy work in each task\n"
    "  --repetitions N  timed runs after the warm-up (5)\n"
    "  --threads N      how many threads, in place of one a CPU\n"
    "  --with SWITCH    any of:";

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values, int count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double ns_a_task_since(const trial *t, double started_ns) {
    return (now_ns() - started_ns) / t->graph.task_count / t->graph.passes;
}

static int64_t busy_steps_for(int ns) {
    enum { SAMPLES = 9, STEPS = 200000 };
    double samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        double started_ns = now_ns();
        busy_work(STEPS);
        samples[i] = now_ns() - started_ns;
    }
    return llround((double)ns * STEPS / median(samples, SAMPLES));
}

static void run_twin(trial_state *state) {
    enum { SAMPLES = 3 };
    const trial *t = &state->shared;
    double samples[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        cells_reset(&t->cells);
        double started_ns = now_ns();
        for (int pass = 0; pass < t->graph.passes; pass++)
            for (int i = 0; i < t->graph.task_count; i++)
                cell_task_run(&t->cells, &t->graph.tasks[i]);
        samples[sample] = ns_a_task_since(t, started_ns);
    }
    state->twin_ns = median(samples, SAMPLES);
    state->twin_checksum = cells_checksum(&t->cells);
}

static int parse_number(const char *flag, const char *text, int least, int most) {
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        fatal("%s takes a number from %d to %d, not \"%s\"", flag, least, most, text);
    return (int)value;
}

static int position_in(const char *const *names, const char *what, const char *name) {
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    fatal("no %s is called \"%s\"; see --help", what, name);
}

static int allowed_cpus(void) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        fatal("cannot read the affinity mask");
    return CPU_COUNT(&cpus);
}

static void print_usage(const char *program, const char *const *switches) {
    printf(usage, program);
    for (int i = 0; switches[i]; i++)
        printf(" %s", switches[i]);
    puts(switches[0] ? "" : " (this runner has none)");
}

trial *trial_open(int argc, char **argv, const char *const *switches) {
    static const char *const layouts[] = {"wrap", "slices", "tiles", "wide-tiles", NULL};
    static const struct option flags[] = {{"layout", required_argument, NULL, 'l'},
                                          {"scale", required_argument, NULL, 's'},
                                          {"tasks", required_argument, NULL, 'n'},
                                          {"busy", required_argument, NULL, 'b'},
                                          {"repetitions", required_argument, NULL, 'r'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"with", required_argument, NULL, 'w'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    trial_state *state = allocate(1, sizeof *state);
    trial *t = &state->shared;
    state->switches = switches;
    state->repetitions = 5;
    t->threads = allowed_cpus();
    int scale = 1, task_count = 0, busy_ns = 0;
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'l':
            t->layout = (cell_layout)position_in(layouts, "layout", optarg);
            break;
        case 's':
            scale = parse_number("--scale", optarg, 1, MAX_SCALE);
            break;
        case 'n':
            task_count = parse_number("--tasks", optarg, 1, 100000000);
            break;
        case 'b':
            busy_ns = parse_number("--busy", optarg, 0, 100000000);
            break;
        case 'r':
            state->repetitions = parse_number("--repetitions", optarg, 1, 1000000);
            break;
        case 't':
            t->threads = parse_number("--threads", optarg, 1, CPU_SETSIZE);
            t->threads_given = true;
            break;
        case 'w':
            state->switches_on |= 1U << position_in(switches, "switch", optarg);
            break;
        case 'h':
            print_usage(argv[0], switches);
            exit(EXIT_SUCCESS);
        default:
            fatal("see --help");
        }
    }
    if (optind != argc - 1)
        fatal("name one graph; see --help");

    t->graph = graph_make(argv[optind], scale, task_count);
    t->cells = cells_make(&t->graph, t->layout);
    t->cells.busy_steps = busy_ns ? busy_steps_for(busy_ns) : 0;
    state->run_ns = allocate(state->repetitions + 1, sizeof *state->run_ns);
    run_twin(state);
    return t;
}

bool trial_with(const trial *t, const char *name) {
    const trial_state *state = (const trial_state *)t;
    return state->switches_on >> position_in(state->switches, "switch", name) & 1U;
}

bool trial_next(trial *t) {
    const trial_state *state = (trial_state *)t;
    cells_reset(&t->cells);
    return state->runs_done <= state->repetitions;
}

void trial_start(trial *t) { ((trial_state *)t)->started_ns = now_ns(); }

void trial_stop(trial *t) {
    trial_state *state = (trial_state *)t;
    state->run_ns[state->runs_done++] = ns_a_task_since(t, state->started_ns);
    if (t->fetch_cells)
        t->fetch_cells(t);
    uint64_t checksum = cells_checksum(&t->cells);
    if (checksum != state->twin_checksum)
        fatal("run %d gave the checksum %016" PRIx64 ", and the sequential twin %016" PRIx64,
              state->runs_done, checksum, state->twin_checksum);
}

void trial_close(trial *t, const uint64_t *worker_calls) {
    trial_state *state = (trial_state *)t;
    double *timed = state->run_ns + 1;
    double middle = median(timed, state->repetitions);
    printf("{\"ns\": %.2f, \"fastest_ns\": %.2f, \"slowest_ns\": %.2f, \"twin_ns\": %.2f, "
           "\"tasks\": %d, \"threads\": %d, \"worker_calls\": [",
           middle, timed[0], timed[state->repetitions - 1], state->twin_ns, t->graph.task_count,
           t->threads);
    for (int i = 0; worker_calls && i < t->threads; i++)
        printf("%s%" PRIu64, i ? ", " : "", worker_calls[i]);
    puts("]}");
    free(state->run_ns);
    free(t->cells.words);
    free(t->graph.tasks);
    free(state);
}
