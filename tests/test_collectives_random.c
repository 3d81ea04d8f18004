/* Random sequences of collectives against a plain reference. Every rank draws the same sequence
 * from the seed, and can work out any rank's data, so the program also runs under mpirun. */
#include "harness.h"

#include <tilerun/comm.h>

enum { MOST_RANKS = 16, DOMAINS = 4, IN_FLIGHT = 6, FILLER = 0xa5 };
enum { ALLREDUCE, REDUCE_SCATTER, ALLGATHER, BROADCAST, ALL_TO_ALL, BARRIER, KINDS };

typedef struct dice {
    uint64_t state;
} dice;

static int64_t roll(dice *d, int64_t sides) {
    return (int64_t)(scramble(d->state += 0x9e3779b97f4a7c15U) % (uint64_t)sides);
}

typedef struct group {
    tr_domain *domain;
    int size, me, ranks[MOST_RANKS]; /* `me` is -1 on a rank that is no member */
} group;

/* A view with the memory round it, which must stay as it was. */
typedef struct operand {
    tr_tensor view;
    char *memory;
    size_t bytes;
} operand;

/* Tensors are rows of `width` elements. */
typedef struct trial {
    const group *group;
    int kind, root; /* the root is a member's index */
    tr_dtype dtype;
    tr_collective_options options;
    bool is_in_place, has_counts, is_from_new;
    bool has_producer;
    uint64_t salt;
    int64_t width, rows, shares[MOST_RANKS][MOST_RANKS]; /* rows, by sender and receiver */
    operand in, out, source;
} trial;

/* ---- The reference ---- */

static bool is_float(tr_dtype dtype) { return dtype <= TR_F64; }

/* The bits of element i of a member's input. */
static uint64_t input(const trial *t, int member, int64_t i) {
    uint64_t bits = scramble(t->salt + (uint64_t)i * MOST_RANKS + (uint64_t)member), element = 0;
    if (is_float(t->dtype))
        tr_from_double(t->dtype, &element,
                       ((double)(bits >> 12) * 0x1p-52 + 0.01) * (bits & 1 ? -1 : 1) *
                           (1 << (bits >> 1 & 7)));
    else
        memcpy(&element, &bits, (size_t)tr_dtype_size(t->dtype));
    return element;
}

static uint64_t reduced_floats(const trial *t, int64_t i) {
    double total = 0;
    for (int member = 0; member < t->group->size; member++) {
        const uint64_t bits = input(t, member, i);
        const double x = tr_to_double(t->dtype, &bits);
        if (t->options.reduction == TR_SUM)
            total = t->dtype == TR_F64 ? total + x : (float)total + (float)x;
        else if (member == 0 || (x > total) == (t->options.reduction == TR_MAX))
            total = x;
    }
    uint64_t bits = 0;
    tr_from_double(t->dtype, &bits, total);
    return bits;
}

static uint64_t reduced_integers(const trial *t, int64_t i) {
    const uint64_t sign = t->dtype <= TR_I64 ? (uint64_t)1 << (8 * tr_dtype_size(t->dtype) - 1) : 0;
    uint64_t total = input(t, 0, i);
    for (int member = 1; member < t->group->size; member++) {
        const uint64_t x = input(t, member, i);
        if (t->options.reduction == TR_SUM)
            total += x;
        else if (((x ^ sign) > (total ^ sign)) == (t->options.reduction == TR_MAX))
            total = x;
    }
    return total;
}

static int64_t rows_before(const int64_t *shares, int member) {
    int64_t rows = 0;
    for (int i = 0; i < member; i++)
        rows += shares[i];
    return rows;
}

static uint64_t expected(const trial *t, int64_t i) {
    const int me = t->group->me;
    if (t->kind == BROADCAST)
        return input(t, t->root, i);
    if (t->kind == ALLREDUCE || t->kind == REDUCE_SCATTER) {
        i += t->kind == REDUCE_SCATTER ? rows_before(t->shares[0], me) * t->width : 0;
        return is_float(t->dtype) ? reduced_floats(t, i) : reduced_integers(t, i);
    }
    for (int from = 0;; from++) {
        const int64_t rows = t->kind == ALLGATHER ? t->shares[0][from] : t->shares[from][me];
        const int64_t skipped = t->kind == ALLGATHER ? 0 : rows_before(t->shares[from], me);
        if (i < rows * t->width)
            return input(t, from, skipped * t->width + i);
        i -= rows * t->width;
    }
}

/* ---- Drawing a trial ---- */

static void draw_shares(dice *d, trial *t) {
    const int size = t->group->size;
    const bool is_even = t->kind == ALL_TO_ALL && !t->has_counts;
    if (is_even && t->is_in_place)
        t->rows -= t->rows % size;
    for (int from = 0; from < size; from++) {
        const bool own_size = from > 0 && !t->is_in_place;
        const int64_t rows = own_size ? roll(d, t->rows + 1) : t->rows;
        for (int64_t to = 0, left = rows; to < size; left -= t->shares[from][to++])
            t->shares[from][to] = is_even          ? rows / size + (to < rows % size)
                                  : to == size - 1 ? left
                                  : roll(d, 4)     ? roll(d, 2 * left / (size - to) + 1)
                                                   : 0;
    }
}

static trial draw_trial(dice *d, const group *groups, int64_t most_elements) {
    trial t = {.group = &groups[roll(d, DOMAINS)]};
    t.kind = (int)roll(d, KINDS + 1) % KINDS;
    t.root = (int)roll(d, t.group->size);
    t.dtype = (tr_dtype)(TR_F32 + roll(d, roll(d, 2) ? TR_BF16 : TR_U64));
    t.options.reduction = roll(d, 2) ? TR_SUM : (tr_reduction)roll(d, 3);
    t.options.form = (tr_allreduce_form)roll(d, 3);
    t.is_in_place = t.kind == BROADCAST || roll(d, 3) == 0;
    t.has_counts = t.kind == ALL_TO_ALL && !t.is_in_place && roll(d, 2);
    t.is_from_new = !t.is_in_place && roll(d, 3) == 0;
    t.has_producer = t.is_in_place || t.is_from_new || roll(d, 3) == 0;
    t.salt = (uint64_t)roll(d, INT64_MAX);
    t.width = 1 + roll(d, roll(d, 2) ? 3 : 40);
    t.rows = roll(d, 1 + (most_elements >> roll(d, 14)) / t.width);
    draw_shares(d, &t);
    return t;
}

static operand new_operand(dice *d, const trial *t, int64_t rows) {
    const int64_t width = t->width, size = tr_dtype_size(t->dtype);
    const tr_shape layouts[] = {TR_SHAPE(width, 1),         TR_SHAPE(width, 1),
                                TR_SHAPE(width + 3, 1),     TR_SHAPE(1, rows + 1),
                                TR_SHAPE(2 * width + 1, 2), TR_SHAPE(width, 1)};
    const int64_t layout = roll(d, LENGTH(layouts));
    operand o = {.bytes = (size_t)(((rows + 1) * (2 * width + 3) + 2) * size)};
    o.memory = malloc(o.bytes);
    REQUIRE(o.memory, "out of memory");
    memset(o.memory, FILLER, o.bytes);
    o.view = tr_wrap_strided(o.memory + size, t->dtype, TR_SHAPE(rows, width), layouts[layout]);
    if (layout == LENGTH(layouts) - 1 && rows > 0)
        o.view = flipped(o.view, (int)roll(d, 2));
    else if (layout == 1 && rows % 2 == 0 && t->kind == ALLREDUCE)
        o.view = tr_permute(tr_reshape(o.view, TR_SHAPE(2, rows / 2, width)), TR_SHAPE(2, 0, 1));
    return o;
}

/* Each rank has dice of its own here, so their layouts differ. */
static void make_operands(dice *d, trial *t) {
    const int me = t->group->me, size = t->group->size;
    const int64_t first = rows_before(t->shares[0], me), own = t->shares[0][me];
    int64_t in_rows = t->kind == ALLGATHER ? own : t->rows;
    int64_t out_rows = t->kind == REDUCE_SCATTER ? own : t->rows;
    if (t->kind == ALL_TO_ALL) {
        in_rows = rows_before(t->shares[me], size);
        out_rows = 0;
        for (int from = 0; from < size; from++)
            out_rows += t->shares[from][me];
    }
    t->source = new_operand(d, t, in_rows);
    if (!t->is_in_place || (t->kind != BROADCAST && roll(d, 4) == 0)) {
        t->in = new_operand(d, t, in_rows);
        t->out = new_operand(d, t, out_rows);
    } else if (t->kind == REDUCE_SCATTER) {
        t->in = new_operand(d, t, in_rows);
        t->out.view = tr_slice(t->in.view, 0, first, first + own);
    } else {
        t->out = new_operand(d, t, out_rows);
        t->in.view =
            t->kind == ALLGATHER ? tr_slice(t->out.view, 0, first, first + own) : t->out.view;
    }
}

/* ---- Running it ---- */

static void copy(tr_ctx *k) {
    const tr_tensor *to = tr_arg_tensor(k, 0), *from = tr_arg_tensor(k, 1);
    walk source = walk_begin(from);
    FOR_BYTES(w, to) {
        ((char *)to->data)[w.offset] = ((char *)from->data)[source.offset];
        walk_next(&source, from);
    }
}

static void submit_copy(tr_runtime *own, const tr_tensor *to, const tr_tensor *from) {
    static const tr_kernel kernel = {.name = "copy", .fn = copy};
    tr_submit(own, &(tr_task){.kernel = &kernel, TR_ARGS(tr_out(to), tr_in(from))});
}

/* Where a task makes the input, collectives become ready in any order. */
static void submit_trial(tr_runtime *own, const trial *t) {
    tr_domain *domain = t->group->domain;
    tr_tensor in = t->in.view, out = t->out.view;
    const tr_tensor counts = tr_wrap(t->shares[t->group->me], TR_I64, TR_SHAPE(t->group->size));
    tr_scope_begin(own);
    if (t->is_from_new) {
        in = tr_new(own, t->dtype, TR_SHAPE(tr_element_count(&in) / t->width, t->width));
        out = tr_new(own, t->dtype, TR_SHAPE(tr_element_count(&out)));
    }
    if (t->has_producer)
        submit_copy(own, &in, &t->source.view);
    else
        in = t->source.view;
    if (t->kind == ALLREDUCE)
        tr_allreduce(own, domain, &out, &in, &t->options);
    else if (t->kind == REDUCE_SCATTER)
        tr_reduce_scatter(own, domain, &out, &in, &t->options);
    else if (t->kind == ALLGATHER)
        tr_allgather(own, domain, &out, &in);
    else if (t->kind == BROADCAST)
        tr_broadcast(own, domain, &out, t->group->ranks[t->root]);
    else if (t->kind == ALL_TO_ALL)
        tr_all_to_all(own, domain, &out, &in, t->has_counts ? &counts : NULL);
    else
        tr_rank_barrier(own, domain);
    if (t->is_from_new && t->kind != BARRIER)
        submit_copy(own, &t->out.view, &out);
    tr_scope_end(own);
}

static void fill_source(trial *t) {
    const tr_tensor *view = &t->source.view;
    int64_t i = 0;
    t->salt = scramble(t->salt);
    FOR_ELEMENTS(w, view) {
        const uint64_t bits = input(t, t->group->me, i++);
        memcpy((char *)view->data + w.offset, &bits, (size_t)tr_dtype_size(t->dtype));
    }
}

static void check_trial(tr_runtime *own, const trial *t) {
    const tr_tensor *out = &t->out.view;
    const size_t size = (size_t)tr_dtype_size(t->dtype);
    int64_t i = 0;
    FOR_ELEMENTS(w, out) {
        const uint64_t wanted = expected(t, i++);
        if (memcmp((char *)out->data + w.offset, &wanted, size) != 0) {
            tr_refuse(own, TR_ERR_KERNEL, "kind %d of %s on %d ranks: element %" PRId64 " is wrong",
                      t->kind, tr_dtype_name(t->dtype), t->group->size, i - 1);
            return;
        }
    }
    FOR_BYTES(w, out) { ((unsigned char *)out->data)[w.offset] = FILLER; }
    for (size_t byte = 0; byte < t->out.bytes; byte++)
        if ((unsigned char)t->out.memory[byte] != FILLER)
            tr_refuse(own, TR_ERR_KERNEL, "kind %d wrote outside its output", t->kind);
}

static tr_status run_batch(tr_runtime *own, trial *trials, int count, int replays) {
    tr_graph *graph = NULL;
    if (replays > 0) {
        tr_record_begin(own, NULL, 0);
        for (int i = 0; i < count; i++)
            submit_trial(own, &trials[i]);
        tr_record_end(own, &graph);
    }
    tr_status status = tr_wait(own);
    for (int run = 0; status == TR_OK && (run == 0 || run < replays); run++) {
        for (int i = 0; i < count; i++)
            fill_source(&trials[i]);
        for (int i = 0; !graph && i < count; i++)
            submit_trial(own, &trials[i]);
        if (graph)
            tr_replay(own, graph, NULL, 0);
        if ((status = tr_wait(own)) != TR_OK)
            break;
        for (int i = 0; i < count; i++)
            if (trials[i].kind != BARRIER)
                check_trial(own, &trials[i]);
        status = tr_wait(own);
    }
    if (status == TR_OK)
        tr_graph_free(own, graph);
    return status;
}

static tr_status open_groups(tr_runtime *own, dice *d, group *groups) {
    tr_status status = TR_OK;
    for (group *g = groups; g < groups + DOMAINS && status == TR_OK; g++) {
        *g = (group){.me = -1};
        for (int rank = 0; rank < tr_rank_count(own); rank++) {
            const bool is_last_chance = g->size == 0 && rank == tr_rank_count(own) - 1;
            if (g >= groups + 2 && roll(d, 3) == 0 && !is_last_chance)
                continue;
            g->me = rank == tr_rank(own) ? g->size : g->me;
            g->ranks[g->size++] = rank;
        }
        if (g > groups && g->me >= 0)
            status = tr_domain_open(
                own, &(tr_domain_options){.ranks = g->ranks, .rank_count = g->size}, &g->domain);
    }
    return status;
}

typedef struct program {
    uint64_t seed;
    int batches;
    int64_t most_elements;
} program;

static tr_status run_program(tr_runtime *own, void *user) {
    const program *p = user;
    dice shared = {scramble(p->seed)}, alone = {scramble(shared.state + (uint64_t)tr_rank(own))};
    group groups[DOMAINS];
    tr_status status = open_groups(own, &shared, groups);
    for (int batch = 0; batch < p->batches && status == TR_OK; batch++) {
        trial trials[IN_FLIGHT];
        int count = 0;
        for (int64_t drawn = roll(&shared, IN_FLIGHT); drawn >= 0; drawn--) {
            trials[count] = draw_trial(&shared, groups, p->most_elements);
            if (trials[count].group->me >= 0)
                make_operands(&alone, &trials[count++]);
        }
        status = run_batch(own, trials, count, roll(&shared, 4) == 0 ? 2 : 0);
        for (int i = 0; i < count; i++) {
            free(trials[i].source.memory);
            free(trials[i].in.memory);
            free(trials[i].out.memory);
        }
    }
    if (status == TR_OK && strstr(tr_summary(own), "warning"))
        return tr_refuse(own, TR_ERR_CHECK, "%s", tr_summary(own));
    return status;
}

static void run(tr_options options, int batches, int64_t most_elements) {
    assert_ok(tr_run_ranks(&options, run_program, &(program){round_seed, batches, most_elements}));
}

static void cpu_round(void) {
    run((tr_options){.platform = "cpu",
                     .ranks = PICK(1, 2, 2, 2, 3, 4, 5, 16),
                     .threads = PICK(1, 1, 3),
                     .task_window = PICK(0, 0, 4)},
        4, 1 << 13);
}

static void chip_round(void) {
    run((tr_options){.platform = one_in(2) ? "a2a3sim" : "a5sim",
                     .ranks = PICK(1, 2, 2, 3, 4, 7, 16),
                     .clusters = PICK(1, 1, 3, 0),
                     .task_window = PICK(0, 0, 4),
                     .seed = round_seed},
        3, 1 << 13);
}

/* Large enough for several blocks. */
static void large_round(void) {
    run((tr_options){.platform = one_in(2) ? "cpu" : "a5sim", .ranks = PICK(2, 3), .threads = 3}, 2,
        1 << 19);
}

/* A process can join MPI only once, so there is one long round. */
static void launched_round(void) { run((tr_options){0}, 150 / SLOWDOWN, 1 << 17); }

/* Results this large are written past the caches.  */
static tr_status run_huge(tr_runtime *own, void *user) {
    const int64_t count = (13 << 20) / 4 + 3, rank = tr_rank(own);
    const tr_tensor in = tr_new(own, TR_I32, TR_SHAPE(count));
    const tr_tensor out = tr_slice(tr_new(own, TR_I32, TR_SHAPE(count + 1)), 0, 1, count + 1);
    int32_t *given = in.data, *got = out.data;
    for (int32_t i = 0; i < count; i++)
        given[i] = i + (int32_t)rank;
    const int64_t n = tr_rank_count(own);
    tr_allreduce(own, NULL, &out, &in, NULL);
    tr_broadcast(own, NULL, rank == 0 ? &out : &in, 0);
    const tr_status status = tr_wait(own);
    for (int64_t i = 0; status == TR_OK && i < count; i++)
        if (got[i] != n * i + n * (n - 1) / 2 || (rank > 0 && given[i] != got[i]))
            return tr_refuse(own, TR_ERR_KERNEL, "element %" PRId64 " is wrong", i);
    (void)user;
    return status;
}

TEST(huge_collectives_are_right) {
    assert_ok(tr_run_ranks(&(tr_options){.platform = "cpu", .ranks = 3}, run_huge, NULL));
}

TEST(collectives_match_the_reference_on_cpu) { run_rounds(100, cpu_round); }
TEST(collectives_match_the_reference_on_chips) { run_rounds(100, chip_round); }
TEST(large_collectives_match_the_reference) { run_rounds(25, large_round); }
TEST(collectives_match_the_reference_as_launched) { run_rounds(1, launched_round); }

RUN_TESTS(RANDOM_CASE(collectives_match_the_reference_on_cpu),
          RANDOM_CASE(collectives_match_the_reference_on_chips),
          RANDOM_CASE(large_collectives_match_the_reference), CASE(huge_collectives_are_right),
          RANDOM_CASE(collectives_match_the_reference_as_launched))
