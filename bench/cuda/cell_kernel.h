/* The device form of cell_update(), for cells that are a cache line each. One thread runs it. */
#ifndef BENCH_CUDA_CELL_KERNEL_H
#define BENCH_CUDA_CELL_KERNEL_H

#include "../tasks/cells.h"

#include <tilerun/device.h>

TR_DEV_FN uint64_t mix_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * ODD_MULTIPLIER;
    return hash ^ (hash >> 32);
}

TR_DEV_FN void update_cell(uint64_t *updates, const uint64_t *const *reads, int read_count) {
    enum { HALF = CELL_WORDS / 2 };
    const uint64_t first = updates[0];
    uint64_t hash = mix_word(first, updates[HALF]);
    for (int i = 0; i < MAX_READS; i++)
        if (i < read_count)
            hash = mix_word(hash, reads[i][0] + reads[i][HALF]);
    updates[0] = hash;
    updates[HALF] = first;
}

#endif
