/* A linear layer: one task. With few rows its blocks share out the outputs, so that each weight is
 * read once. With many, they share out square tiles. */
#include "ops/cube.h"

enum { OUT_ARG, IN_ARG, WEIGHT_ARG, ROUNDS_ARG, BIAS_ARG, COLUMN_UNIT = 16 };

/* Blocks grow with the layer. So many products take one core some tens of milliseconds. */
#define BRIEF_PRODUCTS ((int64_t)1 << 32)

/* Each round of blocks takes three quarters of what is left, and the last takes all. So there are
 * few cold starts, and still a core that falls behind holds up no other for long. */
enum { TAPER_BITS = 2 };

static index_range tapered_share(tr_ctx *k, int64_t count) {
    const int64_t rounds = tr_arg_i64(k, ROUNDS_ARG), each = tr_block_count(k) / rounds;
    const int64_t round = tr_block(k) / each, place = tr_block(k) % each;
    const int64_t left = count >> TAPER_BITS * round;
    const int64_t taken = round == rounds - 1 ? left : left - (left >> TAPER_BITS);
    return (index_range){count - left + taken * place / each,
                         count - left + taken * (place + 1) / each};
}

static void linear_by_columns(tr_ctx *k) {
    const tr_tensor *all = tr_arg_tensor(k, OUT_ARG), *in = tr_arg_tensor(k, IN_ARG);
    const index_range units = tapered_share(k, count_of(all->shape[1], COLUMN_UNIT));
    const int64_t begin = units.begin * COLUMN_UNIT;
    const int64_t end = smaller(units.end * COLUMN_UNIT, all->shape[1]);
    const tr_tensor out = tr_slice(*all, 1, begin, end);
    const tr_tensor weight = tr_slice(*tr_arg_tensor(k, WEIGHT_ARG), 1, begin, end);
    cube_stream cube;
    cube_begin(&cube, k, in->dtype, cube_step_for(in->shape[0], &weight));
    tr_tensor bias;
    if (tr_arg_count(k) > BIAS_ARG) {
        bias = tr_slice(*tr_arg_tensor(k, BIAS_ARG), 0, begin, end);
        cube_add_bias(&cube, &bias);
    }
    cube_multiply(&cube, &out, in, &weight);
    cube_end(&cube);
}

static int64_t tile_count(const tr_tensor *out) {
    return count_of(out->shape[0], CUBE_TILE) * count_of(out->shape[1], CUBE_TILE);
}

/* The larger operand is passed over once, and the smaller again and again from a cache. */
static void linear_by_tiles(tr_ctx *k) {
    const tr_tensor *out = tr_arg_tensor(k, OUT_ARG), *in = tr_arg_tensor(k, IN_ARG);
    const tr_tensor *weight = tr_arg_tensor(k, WEIGHT_ARG);
    const bool is_tall = out->shape[0] > out->shape[1];
    const int64_t inner = count_of(out->shape[is_tall], CUBE_TILE);
    const index_range mine = tapered_share(k, tile_count(out));
    cube_stream cube;
    cube_begin(&cube, k, in->dtype, cube_step_for(in->shape[0], weight));
    if (tr_arg_count(k) > BIAS_ARG)
        cube_add_bias(&cube, tr_arg_tensor(k, BIAS_ARG));
    for (int64_t i = mine.begin; i < mine.end; i++) {
        const int64_t row = (is_tall ? i / inner : i % inner) * CUBE_TILE;
        const int64_t col = (is_tall ? i % inner : i / inner) * CUBE_TILE;
        cube_accumulate(&cube, in, weight, row, col);
        cube_store(&cube, out, row, col);
    }
    cube_end(&cube);
}

static tr_status check(const op_call *op, const tr_tensor *out, const tr_tensor *in,
                       const tr_tensor *weight, const tr_tensor *bias) {
    if (check_tensor(op, "in", in, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE)) ||
        check_tensor(op, "weight", weight, FLOATS, TR_SHAPE(ANY_SIZE, in->shape[1])) ||
        check_tensor(op, "out", out, FLOATS, TR_SHAPE(in->shape[0], weight->shape[0])) ||
        check_output(op, "out", out, "in", in) || check_output(op, "out", out, "weight", weight))
        return TR_ERR_ARGUMENT;
    if (bias && (check_tensor(op, "bias", bias, ONLY_F32, TR_SHAPE(weight->shape[0])) ||
                 check_output(op, "out", out, "bias", bias)))
        return TR_ERR_ARGUMENT;
    if (in->dtype != weight->dtype)
        return refuse_call(op, "in is %s, but weight is %s", tr_dtype_name(in->dtype),
                           tr_dtype_name(weight->dtype));
    return in->shape[1] == 0 ? refuse_call(op, "in has no columns") : TR_OK;
}

/* `each` blocks in each of `rounds`. */
typedef struct sharing {
    void (*fn)(tr_ctx *);
    int64_t each, rounds;
} sharing;

/* `least` items are just worth a block, and `tail` another for the same core. */
static sharing share_out(const op_call *op, void (*fn)(tr_ctx *), int64_t items, int64_t least,
                         int64_t tail) {
    sharing s = {fn, blocks_for(op, items, least), 1};
    while (s.each > 1 && items >> TAPER_BITS * s.rounds >= s.each * tail)
        s.rounds++;
    return s;
}

static sharing choose_sharing(const op_call *op, const tr_tensor *out, const tr_tensor *in) {
    enum { BLOCK_PRODUCTS = 32 * 1024, TAIL_WEIGHTS = 128 * 1024, TAIL_UNITS = 8, TILES_EACH = 4 };
    const int64_t units = count_of(out->shape[1], COLUMN_UNIT), tiles = tile_count(out);
    const int64_t threads = tr_get_stats(op->rt).threads;
    if (out->shape[0] > CUBE_TILE &&
        (tiles >= TILES_EACH * threads || units < smaller(tiles, threads)))
        return share_out(op, linear_by_tiles, tiles, 1, 1);
    return share_out(op, linear_by_columns, units,
                     BLOCK_PRODUCTS / COLUMN_UNIT / tr_element_count(in),
                     larger(TAIL_UNITS, count_of(TAIL_WEIGHTS, COLUMN_UNIT * in->shape[1])));
}

static tr_status submit_linear(const op_call *op, const tr_tensor *out, const tr_tensor *in,
                               const tr_tensor *weight, const tr_tensor *bias) {
    const tr_status status = check(op, out, in, weight, bias);
    if (status != TR_OK || tr_element_count(out) == 0)
        return status;
    const tr_tensor turned = tr_transpose(*weight, 0, 1);
    const sharing s = choose_sharing(op, out, in);
    const tr_kernel kernel = {.name = "linear",
                              .fn = s.fn,
                              .core = TR_CUBE,
                              .is_brief = tr_element_count(out) <= BRIEF_PRODUCTS / in->shape[1]};
    tr_task task = {.kernel = &kernel,
                    .blocks = (int)(s.each * s.rounds),
                    TR_ARGS(tr_out(out), tr_in(in), tr_in(&turned), tr_i64(s.rounds), tr_in(bias))};
    task.arg_count -= !bias;
    return submit_task(op, &task);
}

tr_status tr_linear_at(tr_runtime *rt, const tr_tensor *out, const tr_tensor *in,
                       const tr_tensor *weight, const tr_tensor *bias, const char *site) {
    const op_call *op = &(op_call){rt, "tr_linear", site};
    return spoil_if_failed(op, submit_linear(op, out, in, weight, bias), out);
}
