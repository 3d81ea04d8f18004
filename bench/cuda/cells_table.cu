/* The kernel table of cells_tilerun.c. */
#include "cell_kernel.h"

TR_DEV_FN void update(tr_dev *k) {
    if (tr_dev_thread(k) != 0)
        return;
    const int read_count = tr_dev_arg_count(k) - 1;
    const uint64_t *reads[MAX_READS];
    for (int i = 0; i < MAX_READS; i++)
        reads[i] = i < read_count ? (const uint64_t *)tr_dev_tensor(k, 1 + i)->data : NULL;
    update_cell((uint64_t *)tr_dev_tensor(k, 0)->data, reads, read_count);
}

#define CELL_KERNELS(X) X("update", update, 0)
TR_DEV_TABLE(cell_table, CELL_KERNELS)
