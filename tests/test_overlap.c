/* tr_overlap, and the edges that come of it, against a search of every byte. */
#include "harness.h"

static _Alignas(8) char memory[1 << 16];

static bool share_a_byte(const tr_tensor *a, const tr_tensor *b) {
    static uint32_t seen[sizeof memory], search;
    search++;
    FOR_BYTES(w, a) { seen[(char *)a->data - memory + w.offset] = search; }
    FOR_BYTES(w, b) {
        if (seen[(char *)b->data - memory + w.offset] == search)
            return true;
    }
    return false;
}

static tr_dtype random_dtype(void) { return (tr_dtype)between(TR_F32, TR_U64); }

static tr_tensor random_strides(void) {
    tr_shape shape = {.rank = below(TR_MAX_RANK + 1)}, strides = shape;
    for (int d = 0; d < shape.rank; d++) {
        shape.dim[d] = between(1, shape.rank > 2 ? 4 : 16);
        strides.dim[d] = below(PICK(4, 16, 120)) * PICK(1, 1, -1);
    }
    return tr_wrap_strided(memory + sizeof memory / 2 + below(200), random_dtype(), shape, strides);
}

static int apart, found_apart;

static void strides_round(void) {
    tr_tensor a = random_strides(), b = random_strides();
    if (share_a_byte(&a, &b)) {
        assert_true(tr_overlap(&a, &b) && tr_overlap(&b, &a));
    } else {
        apart++;
        found_apart += !tr_overlap(&a, &b);
    }
}

TEST(a_shared_byte_is_never_missed) {
    run_rounds(200000, strides_round);
    assert_true(found_apart >= apart * 0.99); /* and "maybe" is rare */
}

/* An array with its dimensions in any order. */
static tr_tensor random_array(void) {
    tr_shape shape = {.rank = between(1, TR_MAX_RANK)};
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = between(1, shape.rank > 3 ? 6 : 20);
    return shuffled(tr_wrap(memory, random_dtype(), shape));
}

static tr_tensor random_box(tr_tensor t) {
    for (int d = 0; d < t.rank; d++) {
        int begin = below(t.shape[d]);
        if (!one_in(3))
            t = tr_slice(t, d, begin, between(begin + 1, t.shape[d]));
        if (one_in(6))
            t = flipped(t, d);
    }
    return shuffled(t);
}

static void boxes_round(void) {
    tr_tensor array = random_array(), a = random_box(array), b = random_box(array);
    assert_int_equal(tr_overlap(&a, &b), share_a_byte(&a, &b));
}

TEST(boxes_of_one_array_are_judged_exactly) { run_rounds(100000, boxes_round); }

TEST(huge_views_are_judged_without_visiting_them) {
    const int64_t n = 1 << 24;
    tr_tensor m = tr_wrap(memory, TR_F32, TR_SHAPE(n, n));
    tr_tensor left = tr_slice(m, 1, 0, 5), even = tr_slice_step(m, 1, 0, n, 2);
    assert_false(tr_overlap(&left, REF(tr_slice(m, 1, 5, n))));
    assert_true(tr_overlap(&left, REF(box(m, n - 1, 1, 4, 9))));
    assert_false(tr_overlap(&even, REF(tr_slice_step(m, 1, 1, n, 2))));
    assert_false(tr_overlap(REF(tr_slice_step(m, 0, 0, n, 4)), REF(tr_slice_step(m, 0, 1, n, 6))));
}

/* Two tasks that wait for each other finish if there is no edge between them, and hang if so. */
static void edges_round(void) {
    tr_tensor array = random_array(), a = random_box(array), b = random_box(array);
    tr_arg_kind first = between(TR_ARG_IN, TR_ARG_NODEP), second = between(TR_ARG_IN, TR_ARG_NODEP);
    bool edge = share_a_byte(&a, &b) && first != TR_ARG_NODEP && second != TR_ARG_NODEP &&
                (first != TR_ARG_IN || second != TR_ARG_IN);
    int32_t met = 0;
    SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(2), tr_arg_of(first, &a, 0)));
    SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(2), tr_arg_of(second, &b, 0)));
    assert_error(tr_wait(rt), edge ? TR_ERR_HANG : TR_OK, "");
}

TEST(boxes_get_an_edge_exactly_when_they_conflict) {
    OPEN(.threads = 1);
    run_rounds(3000, edges_round);
}

RUN_TESTS(RANDOM_CASE(a_shared_byte_is_never_missed),
          RANDOM_CASE(boxes_of_one_array_are_judged_exactly),
          CASE(huge_views_are_judged_without_visiting_them),
          RANDOM_CASE(boxes_get_an_edge_exactly_when_they_conflict))
