/* A driver whose device is host threads, for a table that a C compiler has built:
 *
 *     tr_dev_table table = my_table;
 *     table.driver = &stand_in_driver;
 *
 * It is stricter than a GPU. Its memory starts as rubbish and faults when the host touches it, and
 * queued work does not begin until somebody asks whether it is done. */
#ifndef TILERUN_TESTS_CUDA_STAND_IN_H
#define TILERUN_TESTS_CUDA_STAND_IN_H

#include <tilerun/device/program.h>

extern const tr_dev_driver stand_in_driver;

/* For a test to set and read while no task is unfinished. */
extern struct stand_in_state {
    size_t largest_allocation; /* on the device; 0 for no limit */
    const void *on_another_gpu;
    int failing_launches;
    const tr_dev_counters *counters;              /* of the last launch */
    size_t launches, bytes_uploaded, allocations; /* the last counts those not yet freed */
} stand_in;

bool stand_in_has(const void *address);

#endif
