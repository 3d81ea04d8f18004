/* A FIFO is a ring of slots in global memory, as on a2a3, with counts that are signals. A push is
 * then a wait, a store and a notify, and every platform and the checker know those already. */
#include "tile/fifo.h"

#include "graph/context.h"
#include "tile/buffers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <tilerun/pto_kernel.h>

#define MAX_SLOT_BYTES (512 * 1024) /* the largest buffer that a tile could come from */

/* Between the cube kernel and one vector kernel. */
typedef struct channel {
    int32_t pushed, freed; /* signals */
    int32_t popped;        /* the receiver's own */
} channel;

typedef struct ring {
    tr_fifo fifo;
    const char *site; /* where it was first used */
    channel lanes[2];
    int64_t valid[TR_MAX_FIFO_DEPTH][2]; /* rows and columns in each unsplit slot */
    alignas(TR_CACHE_LINE) char slots[];
} ring;

typedef struct block_fifos {
    cluster_shared base;
    _Atomic(ring *) rings[TR_MAX_FIFOS]; /* installed with release, and read with acquire */
    int32_t flags[2][2]
                 [TR_PTO_CROSS_FLAGS]; /* signals, by the receiving side, the lane and the id */
} block_fifos;

/* One kernel's side of a FIFO: the lanes first..end-1. */
typedef struct fifo_end {
    ring *ring;
    int first, end;
} fifo_end;

static void check_nothing_left(tr_ctx *last, const ring *r) {
    for (int lane = 0; lane < 2; lane++) {
        const channel *c = &r->lanes[lane];
        if (c->pushed == c->freed)
            continue;
        context_report(last, TR_ERR_KERNEL,
                       "FIFO %d, first used at %s, has credits left over at the end of the block: "
                       "%d pushed, %d popped and %d freed for lane %d. Pop and free every tile",
                       r->fifo.id, r->site, c->pushed, c->popped, c->freed, lane);
        return;
    }
}

static void release_fifos(cluster_shared *shared, tr_ctx *last) {
    block_fifos *all = (block_fifos *)shared;
    for (int id = 0; id < TR_MAX_FIFOS; id++) {
        ring *r = atomic_load_explicit(&all->rings[id], memory_order_acquire);
        if (r && last)
            check_nothing_left(last, r);
        free(r);
    }
    free(all);
}

static void *allocate(tr_ctx *k, size_t bytes) {
    void *memory = zeroed_lines(round_up(bytes, TR_CACHE_LINE));
    if (!memory) {
        context_report(k, TR_ERR_MEMORY, "no memory for its FIFO");
        context_abandon(k);
    }
    return memory;
}

/* Whichever kernel of the block comes first makes it; one that loses the race drops its own. */
static block_fifos *fifos_of(tr_ctx *k, cluster *c) {
    cluster_shared *shared = atomic_load_explicit(&c->shared, memory_order_acquire);
    if (shared)
        return (block_fifos *)shared;
    block_fifos *made = allocate(k, sizeof *made);
    made->base.release = release_fifos;
    if (atomic_compare_exchange_strong_explicit(&c->shared, &shared, &made->base,
                                                memory_order_acq_rel, memory_order_acquire))
        return made;
    free(made);
    return (block_fifos *)shared;
}

static int64_t slot_bytes(const tr_fifo *f) { return f->rows * f->cols * tr_dtype_size(f->dtype); }

static ring *ring_of(tr_ctx *k, cluster *c, tr_fifo f, const char *site) {
    _Atomic(ring *) *place = &fifos_of(k, c)->rings[f.id];
    ring *r = atomic_load_explicit(place, memory_order_acquire);
    if (r)
        return r;
    ring *made = allocate(k, sizeof *made + (size_t)(f.depth * slot_bytes(&f)));
    made->fifo = f;
    made->site = site;
    if (atomic_compare_exchange_strong_explicit(place, &r, made, memory_order_acq_rel,
                                                memory_order_acquire))
        return made;
    free(made);
    return r;
}

/* What is wrong with the description, or with this kernel using it, or NULL. */
static const char *fault_in(tr_ctx *k, const tr_fifo *f, bool receives) {
    const mix *m = call_mix(k->call);
    if (!m || m->kernels[0].core != TR_CUBE)
        return "only a MIX task with a cube kernel has FIFOs";
    if (f->id < 0 || f->id >= TR_MAX_FIFOS || f->depth < 1 || f->depth > TR_MAX_FIFO_DEPTH)
        return "a FIFO's id is from 0 to 7, and its depth at most 8";
    if (f->rows < 1 || f->cols < 1 || f->rows > MAX_SLOT_BYTES || f->cols > MAX_SLOT_BYTES ||
        slot_bytes(f) == 0 || slot_bytes(f) > MAX_SLOT_BYTES)
        return "a slot needs a dtype, rows and cols, and holds at most 512 KiB";
    if ((unsigned)f->to > TR_CUBE || (unsigned)f->split > TR_SHARED)
        return "`to` must be a tr_core, and `split` a tr_split";
    if ((k->local.core == f->to) != receives)
        return receives ? "this kernel is the FIFO's sender" : "this kernel is the FIFO's receiver";
    if (f->split == TR_UNSPLIT)
        return tr_lane(k) == 0 ? NULL : "an unsplit FIFO is for lane 0 alone";
    if (f->split == TR_SHARED)
        return NULL;
    if (mix_vector_count(m) != 2 || (f->split == TR_SPLIT_ROWS ? f->rows : f->cols) % 2 != 0)
        return "a split FIFO needs two vector kernels, and an even side to split";
    return NULL;
}

static fifo_end open_end(tr_ctx *k, const tr_fifo *given, bool receives, const char *name,
                         const char *site) {
    if (!given)
        tr_fail(k, "%s at %s: the FIFO is NULL", name, site);
    tr_fifo f = *given;
    f.depth = f.depth ? f.depth : TR_MAX_FIFO_DEPTH;
    const char *fault = fault_in(k, &f, receives);
    if (fault)
        tr_fail(k, "%s at %s: %s", name, site, fault);
    ring *r = ring_of(k, mix_cluster(k), f, site);
    if (r->fifo.to != f.to || r->fifo.dtype != f.dtype || r->fifo.rows != f.rows ||
        r->fifo.cols != f.cols || r->fifo.depth != f.depth || r->fifo.split != f.split)
        tr_fail(k, "%s at %s: FIFO %d was described otherwise at %s", name, site, f.id, r->site);
    if (k->local.core == TR_CUBE)
        return (fifo_end){r, 0, f.split == TR_UNSPLIT ? 1 : mix_vector_count(call_mix(k->call))};
    return (fifo_end){r, tr_lane(k), tr_lane(k) + 1};
}

/* This kernel's part of the slot for the tile that has `count` before it. */
static tr_tensor slot_part(fifo_end e, int32_t count) {
    const tr_fifo *f = &e.ring->fifo;
    tr_tensor slot = tr_wrap(e.ring->slots + count % f->depth * slot_bytes(f), f->dtype,
                             TR_SHAPE(f->rows, f->cols));
    if (f->split == TR_UNSPLIT || f->split == TR_SHARED)
        return slot;
    int dim = f->split == TR_SPLIT_COLS;
    return tr_slice(slot, dim, slot.shape[dim] / 2 * e.first, slot.shape[dim] / 2 * e.end);
}

static void check_holds(tr_ctx *k, const tr_tile *tile, const tr_tensor *part, bool exactly,
                        const char *name, const char *site) {
    int64_t rows = tr_tile_rows(tile), cols = tr_tile_cols(tile);
    if (exactly ? rows != part->shape[0] || cols != part->shape[1]
                : rows > part->shape[0] || cols > part->shape[1])
        tr_fail(k,
                "%s at %s: the tile is %" PRId64 "x%" PRId64
                ", but its part of the slot is %" PRId64 "x%" PRId64,
                name, site, rows, cols, part->shape[0], part->shape[1]);
}

/* ---- The steps of a push and a pop ----
 * A count is written by one kernel only, which may therefore read it plainly. */

static void enter(tr_ctx *k, tr_pipe pipe) {
    k->local.in_fifo = true;
    k->local.fifo_pipe = (int)pipe;
}

static tr_pipe storing_pipe(tr_buffer from) { return from == TR_L0C ? TR_PIPE_FIX : TR_PIPE_MTE3; }

/* These two return how many tiles went before. */
static int32_t await_free_slot(tr_ctx *k, fifo_end e, const char *site) {
    const int32_t count = e.ring->lanes[e.first].pushed, depth = e.ring->fifo.depth;
    for (int lane = e.first; lane < e.end && count >= depth; lane++)
        tr_await_at(k, &e.ring->lanes[lane].freed, TR_GT, count - depth, site);
    return count;
}

static int32_t await_full_slot(tr_ctx *k, fifo_end e, const char *site) {
    const int32_t count = e.ring->lanes[e.first].popped;
    for (int lane = e.first; lane < e.end; lane++) {
        tr_await_at(k, &e.ring->lanes[lane].pushed, TR_GT, count, site);
        e.ring->lanes[lane].popped++;
    }
    return count;
}

static void publish(tr_ctx *k, fifo_end e, const char *site) {
    for (int lane = e.first; lane < e.end; lane++)
        tr_notify_at(k, &e.ring->lanes[lane].pushed, TR_ADD, 1, site);
}

/* ---- Whole tiles ---- */

void tr_push_at(tr_ctx *k, const tr_fifo *fifo, tr_tile *tile, const char *site) {
    fifo_end e = open_end(k, fifo, false, "tr_push", site);
    const tr_fifo *f = &e.ring->fifo;
    tr_tensor part = slot_part(e, e.ring->lanes[e.first].pushed);
    if (!owns_tile(core_state_of(k), tile))
        tr_fail(k, "tr_push at %s: this kernel call did not make the tile", site);
    check_holds(k, tile, &part, f->split != TR_UNSPLIT, "tr_push", site);
    enter(k, storing_pipe(tile->buffer));
    const int32_t count = await_free_slot(k, e, site);
    tr_execute_transfer(k, TR_TSTORE, tile, &part, 0, 0, site);
    if (f->split == TR_UNSPLIT) {
        e.ring->valid[count % f->depth][0] = tr_tile_rows(tile);
        e.ring->valid[count % f->depth][1] = tr_tile_cols(tile);
    }
    publish(k, e, site);
    k->local.in_fifo = false;
}

void tr_pop_at(tr_ctx *k, const tr_fifo *fifo, tr_tile *tile, const char *site) {
    fifo_end e = open_end(k, fifo, true, "tr_pop", site);
    const tr_fifo *f = &e.ring->fifo;
    enter(k, TR_PIPE_MTE2);
    const int32_t count = await_full_slot(k, e, site);
    tr_tensor part = slot_part(e, count);
    for (int dim = 0; dim < 2 && f->split == TR_UNSPLIT; dim++)
        part.shape[dim] = e.ring->valid[count % f->depth][dim];
    tr_execute_transfer(k, TR_TLOAD, tile, &part, 0, 0, site);
    k->local.in_fifo = false;
    check_holds(k, tile, &part, true, "tr_pop", site);
}

void tr_free_at(tr_ctx *k, const tr_fifo *fifo, const char *site) {
    fifo_free(k, fifo, TR_PIPE_MTE2, site);
}

/* ---- Slots as bytes ---- */

/* What the sender has written in place is no work of the pipe, and overlaps none of its work. */
static void arrive(tr_ctx *k, tr_tile *tile, const tr_tensor *part, tr_pipe on, const char *site) {
    if (on != TR_PIPE_MTE2)
        tr_pipe_barrier_at(k, on, site);
    tr_execute_transfer(k, TR_TLOAD, tile, part, 0, 0, site);
    if (on != TR_PIPE_MTE2)
        tr_pipe_barrier_at(k, on, site);
}

void fifo_pass(tr_ctx *k, const tr_fifo *fifo, tr_tile *tile, slot_place where, const char *site) {
    const bool pops = fifo && fifo->to == k->local.core;
    const char *name = pops ? "tr_pop" : "tr_push";
    const fifo_end e = open_end(k, fifo, pops, name, site);
    const tr_fifo *f = &e.ring->fifo;
    tr_tensor part = {0};
    if (tile) {
        const int64_t size = tr_dtype_size(tile->contents.dtype);
        const int64_t rows = tr_tile_rows(tile), cols = tr_tile_cols(tile);
        if (where.offset < 0 || where.pitch < cols || where.pitch > MAX_SLOT_BYTES ||
            where.offset > slot_bytes(f) - ((rows - 1) * where.pitch + cols) * size)
            tr_fail(k,
                    "%s at %s: %" PRId64 "x%" PRId64 " elements at byte %" PRId64
                    " overrun the slot's %" PRId64 " bytes",
                    name, site, rows, cols, where.offset, slot_bytes(f));
        part = tr_wrap_strided(e.ring->slots + where.offset, tile->contents.dtype,
                               TR_SHAPE(rows, cols), TR_SHAPE(where.pitch, 1));
    }
    enter(k, pops ? where.arrival : storing_pipe(k->local.core == TR_CUBE ? TR_L0C : TR_UB));
    const int32_t count = (pops ? await_full_slot : await_free_slot)(k, e, site);
    if (tile) {
        part.data = (char *)part.data + count % f->depth * slot_bytes(f);
        if (pops)
            arrive(k, tile, &part, where.arrival, site);
        else
            tr_execute_transfer(k, TR_TSTORE, tile, &part, 0, 0, site);
    }
    if (!pops)
        publish(k, e, site);
    k->local.in_fifo = false;
}

void fifo_free(tr_ctx *k, const tr_fifo *fifo, tr_pipe after, const char *site) {
    fifo_end e = open_end(k, fifo, true, "tr_free", site);
    if (e.ring->lanes[e.first].freed == e.ring->lanes[e.first].popped)
        tr_fail(k, "tr_free at %s: FIFO %d has no popped slot to free", site, fifo->id);
    enter(k, after);
    for (int lane = e.first; lane < e.end; lane++)
        tr_notify_at(k, &e.ring->lanes[lane].freed, TR_ADD, 1, site);
    k->local.in_fifo = false;
}

/* ---- Bare flags between the same cores ---- */

static void use_flags(tr_ctx *k, bool sets, tr_pipe pipe, int id, unsigned lanes,
                      const char *site) {
    const mix *m = call_mix(k->call);
    if (!m || m->kernels[0].core != TR_CUBE)
        tr_fail(k, "%s: only a MIX task with a cube kernel has flags between cores", site);
    if (id < 0 || id >= TR_PTO_CROSS_FLAGS || (unsigned)pipe >= TR_PIPE_ALL)
        tr_fail(k, "%s: a flag between cores has an id from 0 to 15, and one pipe", site);
    const bool is_cube = k->local.core == TR_CUBE;
    int32_t(*flags)[TR_PTO_CROSS_FLAGS] = fifos_of(k, mix_cluster(k))->flags[is_cube != sets];
    enter(k, pipe);
    for (int lane = 0; lane < mix_vector_count(m); lane++) {
        if (is_cube ? !(lanes >> lane & 1) : lane != tr_lane(k))
            continue;
        if (sets)
            tr_notify_at(k, &flags[lane][id], TR_ADD, 1, site);
        else
            tr_take_at(k, &flags[lane][id], 1, site);
    }
    k->local.in_fifo = false;
}

void tr_pto_set_cross_flag(tr_ctx *k, tr_pipe after, int id, unsigned lanes, const char *site) {
    use_flags(k, true, after, id, lanes, site);
}

void tr_pto_wait_cross_flag(tr_ctx *k, int id, unsigned lanes, const char *site) {
    use_flags(k, false, TR_PIPE_S, id, lanes, site);
}
