/* Batched matrix products. A task computes one tile of c, for a few matrices of the batch. */
#include "ops/cube.h"

/* ---- Kernels. Their tensors are all [matrices, rows, cols]. ---- */

static void prefetch_matrix(tr_ctx *k, int argument, int64_t i) {
    if (argument < tr_arg_count(k)) {
        const tr_tensor matrix = matrix_of(tr_arg_tensor(k, argument), i);
        tr_prefetch(k, &matrix);
    }
}

/* A few rows are limited by memory, which serves long runs of b's rows faster than a square's. */
enum { FEW_ROWS = 16, FEW_COLS = 8, SLAB_DEPTH = 32 };

static int64_t widest_tile(tr_dtype dtype) { return operand_elements(dtype) / SLAB_DEPTH; }

static cube_step step_for(int64_t rows, const tr_tensor *b) {
    if (b->shape[1] <= CUBE_TILE)
        return cube_step_for(rows, b);
    const int64_t cols = round_up(b->shape[1], CUBE_TILE);
    return (cube_step){FEW_ROWS, cols, widest_tile(b->dtype) / cols * SLAB_DEPTH};
}

/* c = a b. Any further arguments are what the tasks after it will want, and are only prefetched. */
enum { SUM_ARG = 3, NEXT_B_ARG };
static void multiply(tr_ctx *k) {
    const tr_tensor *c = tr_arg_tensor(k, 0), *a = tr_arg_tensor(k, 1), *b = tr_arg_tensor(k, 2);
    cube_stream cube;
    const tr_tensor first_b = matrix_of(b, 0);
    cube_begin(&cube, k, a->dtype, step_for(a->shape[1], &first_b));
    for (int64_t i = 0; i < c->shape[0]; i++) {
        const tr_tensor c_i = matrix_of(c, i), a_i = matrix_of(a, i);
        const tr_tensor b_i = matrix_of(b, i);
        cube_multiply(&cube, &c_i, &a_i, &b_i);
        prefetch_matrix(k, SUM_ARG, i);
    }
    prefetch_matrix(k, NEXT_B_ARG, 0);
    cube_end(&cube);
}

static void add(tr_ctx *k) {
    const tr_tensor *c = tr_arg_tensor(k, 0), *part = tr_arg_tensor(k, 1);
    const tile_size size = vector_tile_size(c->shape[1], c->shape[2]);
    tr_tile *sum = tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols);
    tr_tile *addend = tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols);
    tr_tile *staging = tr_tile_new(k, TR_UB, c->dtype, size.rows, size.cols);
    for (int64_t i = 0; i < c->shape[0]; i++) {
        const tr_tensor c_i = matrix_of(c, i), part_i = matrix_of(part, i);
        for (int64_t row = 0; row < c->shape[1]; row += size.rows) {
            load_as(k, sum, &c_i, row, 0, staging);
            tr_load(k, addend, &part_i, row, 0);
            tr_add(k, sum, sum, addend);
            store_as(k, &c_i, row, 0, sum, staging);
        }
    }
}

/* The product of matrices with k = 0. */
static void zero(tr_ctx *k) {
    const tr_tensor *c = tr_arg_tensor(k, 0);
    tr_tile *zeros = tr_tile_new(k, TR_UB, c->dtype, CUBE_TILE, CUBE_TILE);
    tr_set_valid(k, zeros, c->shape[1], c->shape[2]);
    tr_fill(k, zeros, 0);
    for (int64_t i = 0; i < c->shape[0]; i++) {
        const tr_tensor c_i = matrix_of(c, i);
        tr_store(k, &c_i, 0, 0, zeros);
    }
}

static const tr_kernel multiply_kernel = {
    .name = "gemm_multiply", .fn = multiply, .core = TR_CUBE, .is_brief = true};
static const tr_kernel add_kernel = {
    .name = "gemm_add", .fn = add, .core = TR_VECTOR, .is_brief = true};
static const tr_kernel zero_kernel = {
    .name = "gemm_zero", .fn = zero, .core = TR_VECTOR, .is_brief = true};

/* ---- The graph ---- */

static tr_tensor part_of(tr_tensor t, int dim, int64_t begin, int64_t most) {
    return tr_slice(t, dim, begin, begin + smaller(most, t.shape[dim] - begin));
}

/* The options with their defaults filled in, and what follows from them. */
typedef struct gemm_plan {
    tr_gemm_options options;
    /* How much of k takes turns with one intermediate. Such a chain stays in one core's cache, but
     * its products no longer run side by side, so long ones need many tiles. */
    int64_t chain_depth;
    int64_t tile_cols;
} gemm_plan;

/* c += a b, a part of k at a time. */
static tr_status submit_chain(const op_call *op, const tr_tensor *c, tr_tensor a, tr_tensor b,
                              int64_t step) {
    tr_status status = begin_scope(op);
    if (status != TR_OK)
        return status;
    const tr_tensor part = tr_new(op->rt, TR_F32, TR_SHAPE(c->shape[0], c->shape[1], c->shape[2]));
    for (int64_t depth = 0; depth < a.shape[2] && status == TR_OK; depth += step) {
        const tr_tensor a_part = part_of(a, 2, depth, step), b_part = part_of(b, 1, depth, step);
        const tr_tensor next_b = part_of(b, 1, depth + b_part.shape[1], smaller(step, CUBE_TILE));
        tr_task product = {
            .kernel = &multiply_kernel,
            TR_ARGS(tr_out(&part), tr_in(&a_part), tr_in(&b_part), tr_nodep(c), tr_in(&next_b))};
        product.arg_count -= next_b.shape[1] == 0;
        status = submit_task(op, &product);
        if (status == TR_OK)
            status = submit_task(
                op, &(tr_task){.kernel = &add_kernel, TR_ARGS(tr_inout(c), tr_in(&part))});
    }
    return first_error(status, tr_scope_end(op->rt));
}

/* c is at most one tile in each matrix. */
static tr_status submit_tile(const op_call *op, tr_tensor c, tr_tensor a, tr_tensor b,
                             const gemm_plan *plan) {
    const int64_t step = plan->options.k_per_task;
    tr_status status = TR_OK;
    int64_t depth = 0;
    if (!plan->options.accumulate) {
        if (a.shape[2] == 0)
            return submit_task(op, &(tr_task){.kernel = &zero_kernel, TR_ARGS(tr_out(&c))});
        const tr_tensor a_part = part_of(a, 2, 0, step), b_part = part_of(b, 1, 0, step);
        status = submit_task(op, &(tr_task){.kernel = &multiply_kernel,
                                            TR_ARGS(tr_out(&c), tr_in(&a_part), tr_in(&b_part))});
        depth = step;
    }
    for (; depth < a.shape[2] && status == TR_OK; depth += plan->chain_depth)
        status = submit_chain(op, &c, part_of(a, 2, depth, plan->chain_depth),
                              part_of(b, 1, depth, plan->chain_depth), step);
    return status;
}

static tr_status submit_tiles(const op_call *op, tr_tensor c, tr_tensor a, tr_tensor b,
                              const gemm_plan *plan) {
    tr_status status = TR_OK;
    for (int64_t row = 0; row < c.shape[1]; row += CUBE_TILE) {
        const tr_tensor c_rows = part_of(c, 1, row, CUBE_TILE);
        const tr_tensor a_rows = part_of(a, 1, row, CUBE_TILE);
        for (int64_t col = 0; col < c.shape[2] && status == TR_OK; col += plan->tile_cols)
            status = submit_tile(op, part_of(c_rows, 2, col, plan->tile_cols), a_rows,
                                 part_of(b, 2, col, plan->tile_cols), plan);
    }
    return status;
}

/* A matrix as a batch that repeats it. */
static tr_tensor batched(tr_tensor t, int64_t batch) {
    if (t.rank == 2) {
        for (int d = 2; d > 0; d--) {
            t.shape[d] = t.shape[d - 1];
            t.stride[d] = t.stride[d - 1];
        }
        t.rank = 3;
        t.shape[0] = batch;
        t.stride[0] = 0;
    }
    return t;
}

static tr_status check_matrices(const op_call *op, const char *name, const tr_tensor *t,
                                int64_t batch, int64_t rows, int64_t cols) {
    return check_tensor(op, name, t, FLOATS,
                        t->rank == 2 ? TR_SHAPE(rows, cols) : TR_SHAPE(batch, rows, cols));
}

static tr_status check(const op_call *op, const tr_tensor *c, const tr_tensor *a,
                       const tr_tensor *b, const tr_gemm_options *options) {
    if (!c || !a || !b)
        return refuse_call(op, "a tensor is NULL");
    const tr_tensor whole = batched(*c, 1);
    const int64_t batch = whole.shape[0], m = whole.shape[1], n = whole.shape[2];
    if (check_matrices(op, "c", c, ANY_SIZE, ANY_SIZE, ANY_SIZE) ||
        check_matrices(op, "a", a, batch, m, ANY_SIZE) ||
        check_matrices(op, "b", b, batch, a->shape[a->rank - 1], n) ||
        check_output(op, "c", c, "a", a) || check_output(op, "c", c, "b", b))
        return TR_ERR_ARGUMENT;
    if (a->dtype != b->dtype)
        return refuse_call(op, "a is %s, but b is %s", tr_dtype_name(a->dtype),
                           tr_dtype_name(b->dtype));
    if (options->matrices_per_task < 0 || options->k_per_task < 0)
        return refuse_call(op, "matrices_per_task or k_per_task is negative");
    return TR_OK;
}

/* So many independent tasks keep every thread busy to the end, or nearly. */
static int64_t plenty_of_tasks(const op_call *op) {
    enum { TASKS_PER_THREAD = 8 };
    return TASKS_PER_THREAD * larger(tr_get_stats(op->rt).threads, 1);
}

/* A task's first operands arrive with nothing to overlap them, so it should have several steps. */
static int default_matrices_per_task(const op_call *op, const tr_tensor *c, int64_t depth) {
    enum { TASK_WORK = 8 * CUBE_TILE * CUBE_TILE * CUBE_TILE, MOST = 256 };
    const int64_t work = smaller(c->shape[1], CUBE_TILE) * smaller(c->shape[2], CUBE_TILE) *
                         smaller(depth, TASK_WORK);
    const int64_t fair_share = c->shape[0] / plenty_of_tasks(op);
    return (int)larger(1, smaller(smaller(TASK_WORK / larger(work, 1), fair_share), MOST));
}

/* Only a plain product can be wide. Its sums are the same at any width. */
static int64_t tile_cols(const op_call *op, const tr_tensor *c, const tr_tensor *b,
                         const tr_gemm_options *options) {
    enum { TASKS_PER_THREAD = 2 };
    if (c->shape[1] > FEW_ROWS || b->stride[2] != 1 || b->stride[1] == 1 || options->accumulate ||
        options->k_per_task < b->shape[1] || b->shape[1] == 0)
        return CUBE_TILE;
    const int64_t parts = count_of(TASKS_PER_THREAD * larger(tr_get_stats(op->rt).threads, 1),
                                   count_of(c->shape[0], options->matrices_per_task));
    return smaller(round_up(count_of(c->shape[2], parts), CUBE_TILE), widest_tile(b->dtype));
}

static tr_status submit_gemm(const op_call *op, const tr_tensor *c, const tr_tensor *a,
                             const tr_tensor *b, const tr_gemm_options *options) {
    tr_gemm_options chosen = options ? *options : (tr_gemm_options){0};
    tr_status status = check(op, c, a, b, &chosen);
    if (status != TR_OK || tr_element_count(c) == 0)
        return status;

    tr_tensor all_c = batched(*c, 1);
    const int64_t batch = all_c.shape[0];
    tr_tensor all_a = batched(*a, batch), all_b = batched(*b, batch);
    if (all_c.shape[2] <= FEW_COLS &&
        all_c.shape[1] > FEW_ROWS) { /* turned round, they are few rows */
        const tr_tensor left = tr_transpose(all_b, 1, 2);
        all_b = tr_transpose(all_a, 1, 2);
        all_a = left;
        all_c = tr_transpose(all_c, 1, 2);
    }
    if (!chosen.k_per_task || chosen.k_per_task > all_a.shape[2])
        chosen.k_per_task = all_a.shape[2];
    if (!chosen.matrices_per_task)
        chosen.matrices_per_task = default_matrices_per_task(op, &all_c, chosen.k_per_task);

    const int64_t step = chosen.matrices_per_task;
    const int64_t tiles = count_of(batch, step) * count_of(all_c.shape[1], CUBE_TILE) *
                          count_of(all_c.shape[2], CUBE_TILE);
    const gemm_plan plan = {chosen,
                            tiles >= plenty_of_tasks(op) ? all_a.shape[2] : chosen.k_per_task,
                            tile_cols(op, &all_c, &all_b, &chosen)};
    for (int64_t i = 0; i < batch && status == TR_OK; i += step)
        status = submit_tiles(op, part_of(all_c, 0, i, step), part_of(all_a, 0, i, step),
                              part_of(all_b, 0, i, step), &plan);
    return status;
}

tr_status tr_gemm_at(tr_runtime *rt, const tr_tensor *c, const tr_tensor *a, const tr_tensor *b,
                     const tr_gemm_options *options, const char *site) {
    const op_call *op = &(op_call){rt, "tr_gemm", site};
    /* Its tasks rely on inferred edges, even if the caller's scope is manual. */
    tr_status status = begin_scope(op);
    if (status == TR_OK) {
        status = submit_gemm(op, c, a, b, options);
        status = first_error(status, tr_scope_end(op->rt));
    }
    return spoil_if_failed(op, status, c);
}
