#include "cells.h"

#include "fatal.h"

cell_store cells_make(const cell_graph *graph, cell_layout layout) {
    cell_store cells = {0};
    if (layout == LAYOUT_TILES || layout == LAYOUT_WIDE_TILES) {
        cells.column_pitch = layout == LAYOUT_TILES ? CELL_WORDS / 2 : CELL_WORDS;
        cells.half_pitch = graph->columns * cells.column_pitch;
        cells.row_pitch = 2 * cells.half_pitch;
    } else {
        cells.column_pitch = CELL_WORDS;
        cells.half_pitch = CELL_WORDS / 2;
        cells.row_pitch = graph->columns * cells.column_pitch;
    }
    cells.word_count = graph->rows * cells.row_pitch;
    cells.words = allocate(cells.word_count, sizeof *cells.words);
    return cells;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * ODD_MULTIPLIER;
    return hash ^ (hash >> 32);
}

void cells_reset(const cell_store *cells) {
    for (ptrdiff_t i = 0; i < cells->word_count; i++)
        cells->words[i] = (uint64_t)(i + 1) * ODD_MULTIPLIER;
}

uint64_t cells_checksum(const cell_store *cells) {
    uint64_t hash = 0;
    for (ptrdiff_t i = 0; i < cells->word_count; i++)
        hash = mix(hash, cells->words[i]);
    return hash;
}

/* Each call goes on from this thread's last, or the processor would overlap the busy work of
 * successive tasks. One-cycle steps leave little room to hide a runtime's work behind them. */
void busy_work(int64_t steps) {
    static _Thread_local volatile uint64_t carried;
    uint64_t value = carried;
    for (int64_t i = 0; i < steps; i++)
        value = ((value << 7) | (value >> 57)) + ODD_MULTIPLIER;
    carried = value;
}

void cell_update(const cell_store *cells, uint64_t *updates, const uint64_t *const *reads,
                 int read_count) {
    ptrdiff_t half = cells->half_pitch;
    uint64_t first = updates[0], hash = mix(first, updates[half]);
    for (int i = 0; i < read_count; i++)
        hash = mix(hash, reads[i][0] + reads[i][half]);
    if (cells->busy_steps)
        busy_work(cells->busy_steps);
    updates[0] = hash;
    updates[half] = first;
}

void cell_task_run(const cell_store *cells, const cell_task *task) {
    const uint64_t *reads[MAX_READS];
    int read_count = task->read_count;
    for (int i = 0; i < read_count; i++)
        reads[i] = cell_address(cells, task->reads[i]);
    cell_update(cells, cell_address(cells, task->updates), reads, read_count);
}
