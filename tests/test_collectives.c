/* Collectives: ordering, failure, disagreement and misuse. test_collectives_random.c has results.
 */
#include "ranks.h"

#include <math.h>

enum { SMALL = 4, LARGE = 1 << 18 /* several blocks */, MOST_RANKS = 4 };

static bool fails_with(tr_runtime *rt, tr_status status, const char *text) {
    return tr_wait(rt) == status && strstr(tr_error(rt), text);
}

static tr_tensor filled(tr_runtime *rt, int64_t count, int32_t value) {
    const tr_tensor t = tr_new(rt, TR_I32, TR_SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        ((int32_t *)t.data)[i] = value;
    return t;
}

static bool holds(const tr_tensor *t, int32_t value) {
    int64_t right = 0;
    while (right < t->shape[0] && ((int32_t *)t->data)[right] == value)
        right++;
    return right == t->shape[0];
}

/* The ranks are in step: a sum of fresh numbers comes out right. */
static tr_status check_in_step(tr_runtime *rt) {
    const tr_tensor x = filled(rt, SMALL, 1000 + tr_rank(rt));
    const int n = tr_rank_count(rt);
    tr_allreduce(rt, NULL, &x, &x, NULL);
    EXPECT(tr_wait(rt) == TR_OK && holds(&x, 1000 * n + n * (n - 1) / 2));
    return TR_OK;
}

/* Runs on every platform, with a small and a large size as `user`. */
static void run_everywhere(int ranks, tr_rank_function *function) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        for (int64_t count = SMALL; count <= LARGE; count *= LARGE / SMALL)
            assert_ok(
                RUN_RANKS(function, &count, .ranks = ranks, .threads = (int)seed, .clusters = 1));
    }
}

TEST(a_lone_runtime_is_a_domain_of_one) {
    int32_t in[] = {1, 2, 3}, out[3] = {0};
    OPEN(0);
    assert_ok(tr_allreduce(rt, NULL, REF(tr_wrap(out, TR_I32, TR_SHAPE(3))),
                           REF(tr_wrap(in, TR_I32, TR_SHAPE(3))), NULL));
    assert_ok(tr_rank_barrier(rt, NULL));
    assert_ok(tr_wait(rt));
    assert_memory_equal(out, in, sizeof in);
}

TEST(shares_differ_by_at_most_one) {
    int32_t data[2][7];
    const tr_tensor t = tr_wrap(data, TR_I32, TR_SHAPE(2, 7));
    const int firsts[] = {0, 3, 5, 7};
    for (int i = 0; i < 3; i++) {
        assert_ptr_equal(tr_share(t, 1, i, 3).data, &data[0][firsts[i]]);
        assert_int_equal(tr_share(t, 1, i, 3).shape[1], firsts[i + 1] - firsts[i]);
    }
    assert_true(tr_valid(REF(tr_share(t, 0, 2, 3)), NULL, 0));
    assert_int_equal(tr_share(t, 0, 2, 3).shape[0], 0);
    assert_false(tr_valid(REF(tr_share(t, 2, 0, 3)), NULL, 0));
    assert_false(tr_valid(REF(tr_share(t, 0, 3, 3)), NULL, 0));
    assert_false(tr_valid(REF(tr_share(t, 0, 0, 0)), NULL, 0));
}

TEST(bad_calls_are_refused) {
    static int64_t data[8];
    const tr_tensor all = tr_wrap(data, TR_I64, TR_SHAPE(8));
    const tr_tensor a = tr_slice(all, 0, 0, 4), b = tr_slice(all, 0, 4, 8);
    const tr_tensor one = tr_slice(all, 0, 7, 8), shifted = tr_slice(all, 0, 1, 5);
    const tr_tensor floats = tr_wrap(data + 4, TR_F64, TR_SHAPE(4));
    const tr_tensor repeated = tr_wrap_strided(data + 4, TR_I64, TR_SHAPE(4), TR_SHAPE(0));
    OPEN(0);
    tr_scope_begin(rt);
    const tr_tensor stale = tr_new(rt, TR_I64, TR_SHAPE(4));
    tr_scope_end(rt);

#define REFUSED(call, text) assert_refused(call, TR_ERR_ARGUMENT, text)
    REFUSED(tr_allreduce(rt, NULL, NULL, &a, NULL), "tr_allreduce: `out` is a NULL tensor");
    REFUSED(tr_allgather(rt, NULL, &a, REF(tr_slice(a, 0, 0, 9))), "`in` is an invalid tensor");
    assert_refused(tr_broadcast(rt, NULL, &stale, 0), TR_ERR_SCOPE, "`data` is from a scope");
    REFUSED(tr_allreduce(rt, NULL, &floats, &a, NULL), "`out` is f64, but `in` is i64");
    REFUSED(tr_allreduce(rt, NULL, &one, &a, NULL), "1 elements, too few for the 4");
    REFUSED(tr_reduce_scatter(rt, NULL, &a, &one, NULL), "4 elements, too many for the 1");
    REFUSED(tr_allreduce(rt, NULL, &shifted, &a, NULL), "not the same view");
    REFUSED(tr_allreduce(rt, NULL, &repeated, &a, NULL), "stride of 0");
    REFUSED(tr_allreduce(rt, NULL, &b, &a, &(tr_collective_options){.reduction = 3}), "options");
    REFUSED(tr_broadcast(rt, NULL, &a, 1), "the root is 1");
    REFUSED(tr_all_to_all(rt, NULL, &b, &a, &a), "`counts` must be i64 of shape [1]");
    REFUSED(tr_all_to_all(rt, NULL, &b, REF(tr_select(a, 0, 0)), NULL), "no first dimension");

    assert_ok(tr_allgather(rt, NULL, &shifted, &a));
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "is not this rank's share");
    int64_t wrong_count = 5;
    assert_ok(tr_all_to_all(rt, NULL, &b, &a, REF(tr_wrap(&wrong_count, TR_I64, TR_SHAPE(1)))));
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "count 0 is 5");

    tr_graph *graph;
    assert_ok(tr_record_begin(rt, NULL, 0));
    assert_error(tr_allreduce(rt, NULL, &stale, &a, NULL), TR_ERR_SCOPE, "scope");
    assert_refused(tr_record_end(rt, &graph), TR_ERR_SCOPE, "scope");
    assert_ok(tr_allreduce(rt, NULL, &b, &a, NULL));
    assert_ok(tr_wait(rt));
}

/* The last rank is the odd one. */
static tr_status disagree(tr_runtime *rt, void *user) {
    const int64_t count = *(int64_t *)user;
    const bool odd = tr_rank(rt) == 2;
    const tr_tensor in = filled(rt, count, 1), out = filled(rt, count, 7);
    const tr_tensor fewer = tr_slice(out, 0, 0, odd ? 3 : count);
    const tr_tensor retyped = tr_wrap(out.data, odd ? TR_F32 : TR_I32, TR_SHAPE(count));
    const char *const texts[] = {"rank 2: tr_allreduce of 3 i32",
                                 " f32, TR_SUM",
                                 "i32, TR_MAX",
                                 "TR_FOR_BANDWIDTH",
                                 "rank 2: tr_rank_barrier",
                                 "from root 2",
                                 "shares add up to 3 e",
                                 "shares add up to"};
    for (int way = 0; way < LENGTH(texts); way++) {
        const tr_collective_options options = {odd && way == 2 ? TR_MAX : TR_SUM,
                                               odd && way == 3 ? TR_FOR_BANDWIDTH : TR_BY_SIZE};
        const tr_tensor *x = way == 0 ? &fewer : way == 1 ? &retyped : &out;
        if (way == 4 && odd)
            tr_rank_barrier(rt, NULL);
        else if (way <= 4)
            tr_allreduce(rt, NULL, x, x, &options);
        else if (way == 5)
            tr_broadcast(rt, NULL, &out, odd ? 2 : 0);
        else if (way == 6)
            tr_allgather(rt, NULL, &out, REF(tr_slice(in, 0, 0, 1)));
        else
            tr_reduce_scatter(rt, NULL, &out, &in, NULL);
        TRY(increment, TR_ARGS(tr_inout(&out)));
        EXPECT(fails_with(rt, TR_ERR_ARGUMENT, texts[way]) && holds(&out, 7));
    }
    return check_in_step(rt);
}

TEST(ranks_that_disagree_all_hear_how_and_write_nothing) { run_everywhere(3, disagree); }

static tr_status misfit_all_to_all(tr_runtime *rt, void *user) {
    const int64_t count = *(int64_t *)user;
    const tr_tensor in = filled(rt, count, 1), out = filled(rt, count + tr_rank(rt), 7);
    tr_all_to_all(rt, NULL, &out, &in, NULL);
    EXPECT(tr_rank(rt) == 1 ? fails_with(rt, TR_ERR_ARGUMENT, "send this one") && holds(&out, 7)
                            : tr_wait(rt) == TR_OK && holds(&out, 1));
    const tr_tensor uneven = tr_slice(in, 0, 0, 3);
    tr_all_to_all(rt, NULL, &uneven, &uneven, NULL);
    EXPECT(fails_with(rt, TR_ERR_ARGUMENT, "needs equal shares"));
    tr_all_to_all(rt, NULL, tr_rank(rt) == 1 ? REF(tr_slice(out, 0, 0, 1)) : &in, &in, NULL);
    EXPECT(fails_with(rt, TR_ERR_ARGUMENT, "needs equal shares"));
    return check_in_step(rt);
}

TEST(an_all_to_all_must_fit_its_output) { run_everywhere(2, misfit_all_to_all); }

/* Rank 1 fails in a task before the call, in the call, in a replay, and before a replay. */
static tr_status fail_on_one(tr_runtime *rt, void *user) {
    const bool fails = tr_rank(rt) == 1;
    const tr_tensor x = filled(rt, *(int64_t *)user, 1), y = filled(rt, SMALL, 1);
    for (int way = 0; way < 4; way++) {
        tr_graph *graph = NULL;
        if (way == 2)
            tr_record_begin(rt, NULL, 0);
        if (fails && way != 1)
            TRY(give_up, TR_ARGS(tr_inout(&x)));
        if (way == 3)
            tr_record_begin(rt, NULL, 0);
        tr_allreduce(rt, NULL, &x, fails && way == 1 ? NULL : &x, NULL);
        tr_allreduce(rt, NULL, &y, &y, NULL);
        TRY(increment, TR_ARGS(tr_inout(&x)));
        if (way >= 2 && tr_record_end(rt, &graph) == TR_OK)
            tr_replay(rt, graph, NULL, 0);
        EXPECT(!fails     ? fails_with(rt, TR_ERR_PEER, "rank 1 could not take part")
               : way == 1 ? fails_with(rt, TR_ERR_ARGUMENT, "NULL tensor")
                          : fails_with(rt, TR_ERR_KERNEL, "gave up"));
        EXPECT(holds(&x, 1) && holds(&y, 1) && check_in_step(rt) == TR_OK);
    }
    return TR_OK;
}

TEST(a_failure_on_one_rank_fails_the_others_and_all_recover) { run_everywhere(3, fail_on_one); }

/* The memory goes as soon as the wait ends, which the sanitizers watch. */
static tr_status reduce_until_one_leaves(tr_runtime *rt, void *user) {
    const int64_t count = *(int64_t *)user;
    tr_domain *pair = NULL;
    if (tr_rank(rt) == 2) {
        sleep_us(2000);
        return tr_refuse(rt, TR_ERR_KERNEL, "it has had enough");
    }
    tr_status status = tr_domain_open(rt, &(tr_domain_options){TR_RANKS(0, 1)}, &pair);
    for (int round = 0; status == TR_OK; round++) {
        int32_t *data = calloc((size_t)count, sizeof *data);
        const tr_tensor x = tr_wrap(data, TR_I32, TR_SHAPE(count));
        tr_allreduce(rt, round < 8 ? pair : NULL, &x, &x, NULL);
        status = tr_wait(rt);
        free(data);
    }
    return status;
}

TEST(a_rank_that_ends_in_failure_ends_the_others) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        assert_error(tr_run_ranks(&(tr_options){.platform = platform, .ranks = 3, .seed = seed},
                                  reduce_until_one_leaves, &(int64_t){seed == 1 ? SMALL : LARGE}),
                     TR_ERR_KERNEL, "had enough");
    }
}

static tr_status call_alone(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 1)
        return TR_OK;
    const tr_tensor x = filled(rt, *(int64_t *)user, 1);
    tr_allreduce(rt, NULL, &x, &x, NULL);
    EXPECT(fails_with(rt, TR_ERR_HANG, "its meeting with rank 1"));
    EXPECT(!strstr(tr_error(rt), "0x")); /* an address would differ from run to run */
    tr_allreduce(rt, NULL, &x, &x, NULL);
    EXPECT(fails_with(rt, TR_ERR_STATE, "out of step"));
    return TR_OK;
}

TEST(a_call_that_no_other_rank_makes_is_a_hang) { run_everywhere(2, call_alone); }

static tr_status cancel_alone(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 1)
        return TR_OK;
    const tr_tensor x = filled(rt, *(int64_t *)user, 1);
    tr_allreduce(rt, NULL, &x, &x, NULL);
    tr_cancel(rt);
    EXPECT(fails_with(rt, TR_ERR_INTERRUPTED, "tr_cancel") && holds(&x, 1));
    return TR_OK;
}

TEST(a_collective_can_be_cancelled) { run_everywhere(2, cancel_alone); }

/* More domains than a cluster has cores, and each rank starts with another. */
static tr_status cross_domains(tr_runtime *rt, void *user) {
    enum { DOMAINS = 6 };
    tr_domain *domains[DOMAINS];
    tr_tensor x[DOMAINS];
    for (int i = 0; i < DOMAINS; i++) {
        EXPECT(tr_domain_open(rt, NULL, &domains[i]) == TR_OK);
        x[i] = filled(rt, *(int64_t *)user, i);
    }
    for (int step = 0; step < DOMAINS; step++) {
        const int i = tr_rank(rt) ? DOMAINS - 1 - step : step;
        tr_allreduce(rt, domains[i], &x[i], &x[i], NULL);
    }
    for (int i = 0; i < DOMAINS; i++)
        EXPECT(tr_wait(rt) == TR_OK && holds(&x[i], 2 * i));
    return TR_OK;
}

TEST(domains_go_on_independently_and_hold_no_core) { run_everywhere(2, cross_domains); }

static tr_status reduce_in_manual_scope(tr_runtime *rt, void *user) {
    tr_tensor x[8];
    tr_scope_begin_manual(rt);
    for (int i = 0; i < LENGTH(x); i++) {
        x[i] = filled(rt, *(int64_t *)user, 0);
        TRY(fill, TR_ARGS(tr_out(&x[i]), tr_i64(i)));
        tr_allreduce(rt, NULL, &x[i], &x[i], NULL);
    }
    for (int i = 0; i < LENGTH(x); i++)
        EXPECT(tr_wait(rt) == TR_OK && holds(&x[i], 2 * i));
    return tr_scope_end(rt);
}

TEST(collectives_keep_their_order_in_a_manual_scope) { run_everywhere(2, reduce_in_manual_scope); }

static tr_status replay_on_other_tensors(tr_runtime *rt, void *user) {
    const tr_tensor x[] = {filled(rt, *(int64_t *)user, 1), filled(rt, *(int64_t *)user, 5)};
    tr_graph *graph;
    tr_record_begin(rt, TR_PARAMS(tr_inout(&x[0])));
    tr_allreduce(rt, NULL, &x[0], &x[0], NULL);
    tr_rank_barrier(rt, NULL);
    tr_record_end(rt, &graph);
    for (int i = 0; i < 3; i++) {
        tr_replay(rt, graph, TR_PARAMS(tr_inout(&x[i % 2])));
        tr_broadcast(rt, NULL, &x[1], 0);
    }
    EXPECT(tr_wait(rt) == TR_OK && holds(&x[0], 9) && holds(&x[1], 15));
    return TR_OK;
}

TEST(replays_take_parameters_and_mix_with_plain_calls) {
    run_everywhere(3, replay_on_other_tensors);
}

static tr_status replay_after_close(tr_runtime *rt, void *user) {
    const tr_tensor x = filled(rt, *(int64_t *)user, 1);
    tr_domain *d;
    tr_graph *graph;
    EXPECT(tr_domain_open(rt, NULL, &d) == TR_OK && tr_record_begin(rt, NULL, 0) == TR_OK);
    tr_allreduce(rt, d, &x, &x, NULL);
    EXPECT(tr_record_end(rt, &graph) == TR_OK && tr_replay(rt, graph, NULL, 0) == TR_OK);
    tr_domain_close(rt, d);
    tr_replay(rt, graph, NULL, 0);
    EXPECT(fails_with(rt, TR_ERR_SCOPE, "tr_replay") && holds(&x, 2));
    return TR_OK;
}

/* Rank 1 passes another shape, no parameter, and then replays past the end of a scope. */
static tr_status refuse_replay_on_one(tr_runtime *rt, void *user) {
    const bool fails = tr_rank(rt) == 1;
    const tr_tensor x = filled(rt, *(int64_t *)user, 1), wrong = tr_slice(x, 0, 0, 0);
    tr_graph *graph;
    tr_scope_begin(rt);
    const tr_tensor y = filled(rt, SMALL, 1);
    tr_record_begin(rt, TR_PARAMS(tr_inout(&x)));
    tr_allreduce(rt, NULL, &x, &x, NULL);
    tr_allreduce(rt, NULL, &y, &y, NULL);
    EXPECT(tr_record_end(rt, &graph) == TR_OK);
    for (int way = 0; way < 2; way++) {
        const tr_arg param = tr_inout(fails && way == 0 ? &wrong : &x);
        tr_replay(rt, graph, &param, fails && way == 1 ? 0 : 1);
        EXPECT(fails ? fails_with(rt, TR_ERR_ARGUMENT, "tr_replay")
                     : fails_with(rt, TR_ERR_PEER, "rank 1 could not take part"));
        EXPECT(holds(&x, 1) && holds(&y, 1) && check_in_step(rt) == TR_OK);
    }
    if (fails)
        tr_scope_end(rt);
    tr_replay(rt, graph, TR_PARAMS(tr_inout(&x)));
    tr_allreduce(rt, NULL, &x, &x, NULL); /* which must not pair with the others' replay */
    EXPECT(tr_wait(rt) != TR_OK && holds(&x, 1));
    return TR_OK;
}

TEST(a_replay_refused_on_one_rank_fails_on_the_others) { run_everywhere(3, refuse_replay_on_one); }

TEST(a_recording_does_not_outlive_its_domain) { run_everywhere(2, replay_after_close); }

/* On an idle rank a small call starts at once, and hands over to a task if another rank is late. */
static tr_status reduce_while_idle(tr_runtime *rt, void *user) {
    (void)user;
    const int rank = tr_rank(rt);
    for (int32_t round = 0; round < 3000 / SLOWDOWN; round++) {
        int32_t in[SMALL][2] = {{0}}, out[SMALL] = {0};
        in[SMALL - 1][0] = round + rank;
        const tr_tensor x = tr_select(tr_wrap(in, TR_I32, TR_SHAPE(SMALL, 2)), 1, 0);
        if (round % 100 == rank)
            sleep_us(200);
        tr_allreduce(rt, NULL, REF(tr_wrap(out, TR_I32, TR_SHAPE(SMALL))), &x, NULL);
        EXPECT(tr_wait(rt) == TR_OK && out[SMALL - 1] == 2 * round + 1);
    }
    /* Only rank 0's part is small. */
    const tr_tensor in = filled(rt, rank ? LARGE + 1 : 2, 5),
                    out = filled(rt, rank ? LARGE + 1 : 2, 0);
    int64_t counts[] = {1, rank ? LARGE : 1};
    tr_all_to_all(rt, NULL, &out, &in, REF(tr_wrap(counts, TR_I64, TR_SHAPE(2))));
    EXPECT(tr_wait(rt) == TR_OK && holds(&out, 5));
    return TR_OK;
}

TEST(idle_ranks_need_not_arrive_together) {
    FOR_THREADS {
        assert_ok(tr_run_ranks(&(tr_options){.platform = "cpu", .ranks = 2, .threads = threads},
                               reduce_while_idle, NULL));
    }
}

/* tr_read leaves the rank idle too, but does not forget a failure as tr_wait does. */
static tr_status reduce_between_reads(tr_runtime *rt, void *user) {
    (void)user;
    const bool fails = tr_rank(rt) == 1;
    const tr_tensor x = filled(rt, SMALL, 1);
    int32_t values[SMALL];
    for (int round = 1; round <= 20; round++) {
        tr_allreduce(rt, NULL, &x, &x, NULL);
        EXPECT(tr_read(rt, &x, values) == TR_OK && values[0] == 1 << round);
    }
    if (fails) {
        TRY(give_up, TR_ARGS(tr_inout(&x)));
        EXPECT(tr_read(rt, &x, values) == TR_ERR_KERNEL);
    }
    tr_allreduce(rt, NULL, &x, &x, NULL);
    EXPECT(fails ? fails_with(rt, TR_ERR_KERNEL, "gave up")
                 : fails_with(rt, TR_ERR_PEER, "rank 1 could not take part"));
    EXPECT(holds(&x, 1 << 20));
    return check_in_step(rt);
}

TEST(a_failure_that_was_read_still_stops_a_collective) {
    FOR_THREADS {
        assert_ok(tr_run_ranks(&(tr_options){.platform = "cpu", .ranks = 2, .threads = threads},
                               reduce_between_reads, NULL));
    }
}

/* Ranks of one thread pass the shares through their outputs. */
static tr_status reduce_out_of_place(tr_runtime *rt, void *user) {
    const int n = tr_rank_count(rt);
    for (int round = 1; round <= 3; round++) {
        const int64_t count = *(int64_t *)user + round;
        const tr_tensor in = filled(rt, count, round + tr_rank(rt)), out = filled(rt, count, -1);
        tr_allreduce(rt, NULL, &out, &in, &(tr_collective_options){.form = TR_FOR_BANDWIDTH});
        EXPECT(tr_wait(rt) == TR_OK && holds(&out, round * n + n * (n - 1) / 2) &&
               holds(&in, round + tr_rank(rt)));
    }
    return TR_OK;
}

TEST(an_allreduce_leaves_its_input_alone) { run_everywhere(3, reduce_out_of_place); }

/* Neither task declares the window. */
static void store_to_next(tr_ctx *k) {
    const int next = (tr_my_rank(k) + 1) % tr_my_rank_count(k);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_I32, 1, 8);
    tr_load(k, tile, tr_arg_tensor(k, 1), 0, 0);
    tr_store(k, REF(tr_peer(k, tr_arg_tensor(k, 0), next)), 0, 0, tile);
}

static void add_from_window(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_I32, 1, 8);
    tr_load(k, tile, tr_arg_tensor(k, 0), 0, 0);
    tr_store_add(k, tr_arg_tensor(k, 1), 0, 0, tile);
}

static tr_status pass_round_with_barriers(tr_runtime *rt, void *user) {
    (void)user;
    tr_domain *d;
    EXPECT(tr_domain_open(rt, &(tr_domain_options){TR_BUFFERS({"slot", TR_I32, TR_SHAPE(8)})},
                          &d) == TR_OK);
    const tr_tensor slot = tr_domain_buffer(d, "slot"), total = filled(rt, 8, 0);
    for (int round = 1; round <= 10; round++) {
        TRY(store_to_next, TR_ARGS(tr_nodep(&slot), tr_in(REF(filled(rt, 8, round)))));
        tr_rank_barrier(rt, d);
        TRY(add_from_window, TR_ARGS(tr_nodep(&slot), tr_inout(&total)));
        tr_rank_barrier(rt, d);
    }
    EXPECT(tr_wait(rt) == TR_OK && holds(&total, 55) && !strstr(tr_summary(rt), "warning"));
    return TR_OK;
}

TEST(a_barrier_orders_the_tasks_of_all_ranks) { run_everywhere(3, pass_round_with_barriers); }

/* In bf16, 256 + 1 is 256 again. */
static tr_status reduce_awkward_numbers(tr_runtime *rt, void *user) {
    (void)user;
    uint16_t half;
    double wide[2] = {tr_rank(rt) == 1 ? NAN : 1, tr_rank(rt)};
    float narrow[2] = {(float)wide[0], (float)wide[1]};
    tr_from_double(TR_BF16, &half, tr_rank(rt) == 0 ? 256 : 1);
    const tr_tensor x[] = {tr_wrap(&half, TR_BF16, TR_SHAPE(1)), tr_wrap(wide, TR_F64, TR_SHAPE(2)),
                           tr_wrap(narrow, TR_F32, TR_SHAPE(2))};
    for (int i = 0; i < LENGTH(x); i++)
        tr_allreduce(rt, NULL, &x[i], &x[i], &(tr_collective_options){(tr_reduction)i, 0});
    EXPECT(tr_wait(rt) == TR_OK && tr_to_double(TR_BF16, &half) == 258 && isnan(wide[0]) &&
           wide[1] == 2 && isnan(narrow[0]) && narrow[1] == 0);
    return TR_OK;
}

TEST(halves_sum_in_f32_and_nan_is_passed_on) { run_everywhere(3, reduce_awkward_numbers); }

static tr_status reduce_unwritten(tr_runtime *rt, void *user) {
    const int64_t count = *(int64_t *)user;
    const tr_tensor in = tr_rank(rt) ? tr_new(rt, TR_I32, TR_SHAPE(count)) : filled(rt, count, 1);
    return tr_allreduce(rt, NULL, REF(tr_new(rt, TR_I32, TR_SHAPE(count))), &in, NULL);
}

static void store_zeros(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_I32, 1, 8);
    tr_set_valid(k, tile, 1, SMALL);
    tr_fill(k, tile, 0);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, tile);
}

static tr_status race_with_output(tr_runtime *rt, void *user) {
    const tr_tensor in = filled(rt, *(int64_t *)user, 1), out = filled(rt, *(int64_t *)user, 1);
    TRY(store_zeros, TR_ARGS(tr_nodep(&out)));
    return tr_allreduce(rt, NULL, &out, &in, NULL);
}

TEST(the_checker_sees_what_a_collective_touches) {
    FOR_CHIPS_AND_SEEDS(2) {
        const tr_options options = {.platform = platform, .ranks = 2, .seed = seed};
        int64_t count = seed == 1 ? SMALL : LARGE;
        assert_error(tr_run_ranks(&options, reduce_unwritten, &count), TR_ERR_CHECK, "unwritten");
        assert_error(tr_run_ranks(&options, race_with_output, &count), TR_ERR_CHECK, "race");
    }
}

static int64_t modelled_ns(tr_runtime *rt, int64_t count, tr_allreduce_form form) {
    const tr_tensor in = filled(rt, count, 1), out = filled(rt, count, 0);
    tr_rank_barrier(rt, NULL);
    tr_wait(rt);
    const int64_t before = tr_get_stats(rt).modelled_ns;
    for (int i = 0; i < (count == SMALL ? 16 : 1); i++) /* to even out the jitter */
        tr_allreduce(rt, NULL, &out, &in, &(tr_collective_options){.form = form});
    return tr_wait(rt) == TR_OK ? tr_get_stats(rt).modelled_ns - before : -1;
}

static tr_status compare_forms(tr_runtime *rt, void *user) {
    (void)user;
    const int64_t small = modelled_ns(rt, SMALL, TR_FOR_LATENCY);
    EXPECT(small > 0 && small < modelled_ns(rt, SMALL, TR_FOR_BANDWIDTH));
    const int64_t large = modelled_ns(rt, 4 * LARGE, TR_FOR_BANDWIDTH);
    EXPECT(large > small / 16 && large < modelled_ns(rt, 4 * LARGE, TR_FOR_LATENCY));
    EXPECT(!strstr(tr_summary(rt), "tr_allreduce"));
    return TR_OK;
}

TEST(each_form_is_modelled_faster_where_it_belongs) {
    FOR_CHIPS_AND_SEEDS(1) {
        assert_ok(tr_run_ranks(&(tr_options){.platform = platform, .ranks = MOST_RANKS},
                               compare_forms, NULL));
    }
}

RUN_TESTS(CASE(a_lone_runtime_is_a_domain_of_one), CASE(shares_differ_by_at_most_one),
          CASE(bad_calls_are_refused), CASE(ranks_that_disagree_all_hear_how_and_write_nothing),
          CASE(an_all_to_all_must_fit_its_output),
          CASE(a_failure_on_one_rank_fails_the_others_and_all_recover),
          CASE(a_rank_that_ends_in_failure_ends_the_others),
          CASE(a_call_that_no_other_rank_makes_is_a_hang), CASE(a_collective_can_be_cancelled),
          CASE(domains_go_on_independently_and_hold_no_core),
          CASE(collectives_keep_their_order_in_a_manual_scope),
          CASE(replays_take_parameters_and_mix_with_plain_calls),
          CASE(a_replay_refused_on_one_rank_fails_on_the_others),
          CASE(a_recording_does_not_outlive_its_domain), CASE(idle_ranks_need_not_arrive_together),
          CASE(a_failure_that_was_read_still_stops_a_collective),
          CASE(an_allreduce_leaves_its_input_alone), CASE(a_barrier_orders_the_tasks_of_all_ranks),
          CASE(halves_sum_in_f32_and_nan_is_passed_on),
          CASE(the_checker_sees_what_a_collective_touches),
          CASE(each_form_is_modelled_faster_where_it_belongs))
