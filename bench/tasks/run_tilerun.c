/* tilerun with its default options, inferring every dependency from the views. */
#include "trial.h"

#include <tilerun/tilerun.h>

#include <stdlib.h>

/* A program keeps a view of each cell only while such an array is small. */
enum { MOST_KEPT_VIEWS = 16384 };

typedef struct runner {
    const trial *trial;
    tr_runtime *rt;
    tr_tensor whole;
    tr_tensor *kept_views; /* NULL if views are made at each submit */
    tr_task_id *id;        /* a task whose id is asked for is never run inside tr_submit */
} runner;

/* What the kernels read besides their arguments; the peers' closures capture the same. */
static const cell_store *cells;

static inline void update(tr_ctx *k, int read_count) {
    const uint64_t *reads[MAX_READS] = {0};
    for (int i = 0; i < read_count; i++)
        reads[i] = tr_arg_tensor(k, 1 + i)->data;
    cell_update(cells, tr_arg_tensor(k, 0)->data, reads, read_count);
}

static void update_from_0(tr_ctx *k) { update(k, 0); }
static void update_from_1(tr_ctx *k) { update(k, 1); }
static void update_from_2(tr_ctx *k) { update(k, 2); }
static void update_from_3(tr_ctx *k) { update(k, 3); }

static const tr_kernel kernels[MAX_READS + 1] = {{.name = "update_from_0", .fn = update_from_0},
                                                 {.name = "update_from_1", .fn = update_from_1},
                                                 {.name = "update_from_2", .fn = update_from_2},
                                                 {.name = "update_from_3", .fn = update_from_3}};

static tr_tensor whole_tensor(const trial *t) {
    if (t->layout == LAYOUT_TILES || t->layout == LAYOUT_WIDE_TILES)
        return tr_wrap(cells->words, TR_U64,
                       TR_SHAPE(2 * (int64_t)t->graph.rows, cells->half_pitch));
    return tr_wrap(cells->words, TR_U64, TR_SHAPE(cells->word_count));
}

__attribute__((always_inline)) static inline tr_tensor make_view(const runner *r, cell c) {
    if (r->trial->layout == LAYOUT_WRAP)
        return tr_wrap(cell_address(cells, c), TR_U64, TR_SHAPE(CELL_WORDS));
    if (r->trial->layout == LAYOUT_SLICES) {
        int64_t first = cell_address(cells, c) - cells->words;
        return tr_slice(r->whole, 0, first, first + CELL_WORDS);
    }
    int64_t top = 2 * (int64_t)c.row, left = c.column * cells->column_pitch;
    return tr_slice(tr_slice(r->whole, 0, top, top + 2), 1, left, left + cells->column_pitch);
}

static tr_tensor *make_all_views(const runner *r) {
    const cell_graph *graph = &r->trial->graph;
    tr_tensor *views = allocate(graph_cell_count(graph), sizeof *views);
    for (cell c = {0, 0}; c.row < graph->rows; c.row++)
        for (c.column = 0; c.column < graph->columns; c.column++)
            views[graph_cell_index(graph, c)] = make_view(r, c);
    return views;
}

__attribute__((always_inline)) static inline const tr_tensor *view_of(const runner *r, cell c,
                                                                      tr_tensor *room) {
    if (r->kept_views)
        return &r->kept_views[graph_cell_index(&r->trial->graph, c)];
    *room = make_view(r, c);
    return room;
}

/* A refused task's error sticks, so the caller's wait reports it. */
static void submit_graph(const runner *r) {
    const cell_graph *graph = &r->trial->graph;
    for (int i = 0; i < graph->task_count; i++) {
        const cell_task *task = &graph->tasks[i];
        tr_tensor views[1 + MAX_READS];
        tr_arg args[1 + MAX_READS];
        args[0] = tr_inout(view_of(r, task->updates, &views[0]));
        for (int j = 0; j < task->read_count; j++)
            args[1 + j] = tr_in(view_of(r, task->reads[j], &views[1 + j]));
        tr_submit(r->rt, &(tr_task){.kernel = &kernels[task->read_count],
                                    .args = args,
                                    .arg_count = 1 + task->read_count,
                                    .id = r->id});
    }
}

static void check(tr_runtime *rt, tr_status status) {
    if (status != TR_OK)
        fatal("%s", tr_error(rt));
}

static tr_graph *record_graph(const runner *r) {
    tr_graph *recording;
    check(r->rt, tr_record_begin(r->rt, NULL, 0));
    submit_graph(r);
    check(r->rt, tr_record_end(r->rt, &recording));
    return recording;
}

int main(int argc, char **argv) {
    trial *t =
        trial_open(argc, argv, (const char *const[]){"replay", "fresh-views", "queued", NULL});
    cells = &t->cells;
    tr_task_id id;
    runner r = {.trial = t, .whole = whole_tensor(t), .id = trial_with(t, "queued") ? &id : NULL};
    check(NULL, tr_open(&(tr_options){.threads = t->threads_given ? t->threads : 0}, &r.rt));
    t->threads = tr_get_stats(r.rt).threads;
    if (graph_cell_count(&t->graph) <= MOST_KEPT_VIEWS && !trial_with(t, "fresh-views"))
        r.kept_views = make_all_views(&r);
    tr_graph *recording = trial_with(t, "replay") ? record_graph(&r) : NULL;

    while (trial_next(t)) {
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++) {
            if (recording)
                tr_replay(r.rt, recording, NULL, 0);
            else
                submit_graph(&r);
            check(r.rt, tr_wait(r.rt));
        }
        trial_stop(t);
    }

    uint64_t *worker_calls = allocate(t->threads, sizeof *worker_calls);
    for (int worker = 0; worker < t->threads; worker++)
        worker_calls[worker] = tr_worker_calls(r.rt, worker);
    tr_close(r.rt);
    trial_close(t, worker_calls);
    free(worker_calls);
    free(r.kept_views);
    return 0;
}
