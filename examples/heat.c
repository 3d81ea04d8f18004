/* Heat spreading over a square plate with a cold rim, by a five-point stencil.
 *
 *   heat [SIDE [TILE [STEPS]]]
 *
 * Each rank has a strip of rows, in two grids that take turns. A task reads a tile with its halo,
 * so tilerun orders it after the tiles around it. A strip's edge rows go straight into the
 * neighbours' grids, and the tiles inside the strip run while they travel. */
#include "example.h"

#include <tilerun/comm.h>

enum { ABOVE, BELOW, SIDES };
enum { CHUNK_ROWS = 16, CHUNK_COLS = 256 };
static const float neighbour_weight = 0.2F; /* a cell becomes the mean of itself and four others */

typedef struct settings {
    int64_t side, tile, steps;
} settings;

/* relax(in: a tile with its halo, out: the tile) */
static void relax(tr_ctx *k) {
    static const int offsets[5][2] = {{1, 1}, {0, 1}, {2, 1}, {1, 0}, {1, 2}};
    const tr_tensor *old = tr_arg_tensor(k, 0), *next = tr_arg_tensor(k, 1);
    tr_tensor shifted[5];
    for (int i = 0; i < 5; i++)
        shifted[i] = tr_box(*old, offsets[i][0], offsets[i][1], next->shape[0], next->shape[1]);
    tr_tile *sum = tr_tile_new(k, TR_UB, TR_F32, CHUNK_ROWS, CHUNK_COLS);
    tr_tile *term = tr_tile_new(k, TR_UB, TR_F32, CHUNK_ROWS, CHUNK_COLS);
    for (int64_t row = 0; row < next->shape[0]; row += CHUNK_ROWS)
        for (int64_t col = 0; col < next->shape[1]; col += CHUNK_COLS) {
            tr_load(k, sum, &shifted[0], row, col);
            for (int i = 1; i < 5; i++) {
                tr_load(k, term, &shifted[i], row, col);
                tr_add(k, sum, sum, term);
            }
            tr_mul_scalar(k, sum, sum, neighbour_weight);
            tr_store(k, next, row, col, sum);
        }
}
static const tr_kernel relax_kernel = {.name = "relax", .fn = relax};

/* send(in: an edge row, the halo row that it is to the peer, that row's counter, the peer) */
static void send(tr_ctx *k) {
    const int peer = (int)tr_arg_i64(k, 3);
    const tr_tensor theirs = tr_peer(k, tr_arg_tensor(k, 1), peer);
    tr_put(k, &theirs, tr_arg_tensor(k, 0), tr_tile_new(k, TR_UB, TR_F32, 1, 1024), NULL);
    tr_notify(k, tr_peer_signal(k, tr_arg_tensor(k, 2)->data, peer), TR_ADD, 1);
}
static const tr_kernel send_kernel = {.name = "send", .fn = send};

/* receive(out: a halo row, its counter, how many times it will then have arrived) */
static void receive(tr_ctx *k) {
    tr_defer(k, tr_arg_tensor(k, 1)->data, (int32_t)tr_arg_i64(k, 2));
}
static const tr_kernel receive_kernel = {.name = "receive", .fn = receive};

/* No signal says that a halo has been read: the peer needs this rank's next edge before it can
 * write that halo again, and the tiles that make the edge are the ones that read it. */
static void exchange(tr_runtime *rt, tr_tensor grid, tr_tensor arrivals, int64_t round) {
    const int64_t rows = grid.shape[0] - 2;
    const tr_tensor edge[SIDES] = {tr_select(grid, 0, 1), tr_select(grid, 0, rows)};
    const tr_tensor halo[SIDES] = {tr_select(grid, 0, 0), tr_select(grid, 0, rows + 1)};
    const tr_tensor count[SIDES] = {tr_select(arrivals, 0, ABOVE), tr_select(arrivals, 0, BELOW)};
    for (int side = ABOVE; side < SIDES; side++) {
        const int peer = tr_rank(rt) + (side == ABOVE ? -1 : 1);
        if (peer < 0 || peer == tr_rank_count(rt))
            continue;
        tr_submit(rt, &(tr_task){.kernel = &send_kernel,
                                 TR_ARGS(tr_in(&edge[side]), tr_nodep(&halo[!side]),
                                         tr_nodep(&count[!side]), tr_i64(peer))});
        tr_submit(rt, &(tr_task){
                          .kernel = &receive_kernel,
                          TR_ARGS(tr_out(&halo[side]), tr_nodep(&count[side]), tr_i64(round + 1))});
    }
}

static void sweep(tr_runtime *rt, tr_tensor old, tr_tensor next, int64_t tile) {
    const tr_tensor inside = tr_box(next, 1, 1, next.shape[0] - 2, next.shape[1] - 2);
    for (int64_t row = 0; row < inside.shape[0]; row += tile)
        for (int64_t col = 0; col < inside.shape[1]; col += tile) {
            const tr_tensor in = tr_box(old, row, col, tile + 2, tile + 2);
            const tr_tensor out = tr_box(inside, row, col, tile, tile);
            tr_submit(rt, &(tr_task){.kernel = &relax_kernel, TR_ARGS(tr_in(&in), tr_out(&out))});
        }
}

/* The plate starts as a product of sine waves, which each step only scales. */
static const double waves_down = 7, waves_across = 4;

static double wave(double waves, int64_t at, int64_t cells) {
    return sin(M_PI * waves * (double)(at + 1) / (double)(cells + 1));
}

static double decay(int64_t rows, int64_t cols) {
    return neighbour_weight * (1 + 2 * cos(M_PI * waves_down / (double)(rows + 1)) +
                               2 * cos(M_PI * waves_across / (double)(cols + 1)));
}

static float *cell(const tr_tensor *grid, int64_t row, int64_t col) {
    return (float *)grid->data + (row + 1) * grid->stride[0] + col + 1;
}

static tr_status run_rank(tr_runtime *rt, void *user) {
    const settings *asked = user;
    const int rank = tr_rank(rt), ranks = tr_rank_count(rt);
    const int64_t rows = (asked->side + ranks - 1) / ranks, cols = asked->side;
    const tr_domain_options layout = {TR_BUFFERS({"grids", TR_F32, TR_SHAPE(2, rows + 2, cols + 2)},
                                                 {"arrivals", TR_I32, TR_SHAPE(2, SIDES, 1)})};
    tr_domain *plate;
    tr_status status = tr_domain_open(rt, &layout, &plate);
    if (status != TR_OK)
        return status;
    const tr_tensor grids = tr_domain_buffer(plate, "grids");
    const tr_tensor arrivals = tr_domain_buffer(plate, "arrivals");
    const tr_tensor grid[2] = {tr_select(grids, 0, 0), tr_select(grids, 0, 1)};
    for (int64_t row = 0; row < rows; row++) {
        const double down = wave(waves_down, rank * rows + row, ranks * rows);
        for (int64_t col = 0; col < cols; col++)
            *cell(&grid[0], row, col) = (float)(down * wave(waves_across, col, cols));
    }

    const double start = seconds();
    for (int64_t step = 0; step < asked->steps; step++) {
        exchange(rt, grid[step % 2], tr_select(arrivals, 0, step % 2), step / 2);
        sweep(rt, grid[step % 2], grid[1 - step % 2], asked->tile);
    }
    if ((status = tr_wait(rt)) != TR_OK)
        return status;
    const double elapsed = seconds() - start;

    const double scale = pow(decay(ranks * rows, cols), (double)asked->steps);
    double error = 0;
    for (int64_t row = 0; row < rows; row++) {
        const double down = scale * wave(waves_down, rank * rows + row, ranks * rows);
        for (int64_t col = 0; col < cols; col++)
            error = worse(error, fabs(*cell(&grid[asked->steps % 2], row, col) -
                                      down * wave(waves_across, col, cols)));
    }
    if (!(error <= 2e-7 * (double)(asked->steps + 1)))
        return tr_refuse(rt, TR_ERR_KERNEL, "WRONG: a cell is off by %g", error);
    printf("rank %d of %d: ok, %lld steps of %lldx%lld cells in %.2f ms, largest error %.1e\n",
           rank, ranks, (long long)asked->steps, (long long)rows, (long long)cols, elapsed * 1e3,
           error);
    return TR_OK;
}

int main(int argc, char **argv) {
    settings asked = {.side = 200, .tile = 48, .steps = 20};
    if (!read_sizes(argc, argv, (int64_t *[]){&asked.side, &asked.tile, &asked.steps, NULL})) {
        (void)fprintf(stderr, "usage: heat [SIDE [TILE [STEPS]]]\n");
        return 2;
    }
    return run_on_ranks(run_rank, &asked);
}
