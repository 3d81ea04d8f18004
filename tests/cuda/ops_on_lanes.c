/* The ops' device kernels as a table for the stand-in. Each of its workers is one thread, which
 * runs a block of lanes. Programs reach it by being compiled with -Dtr_open=open_on_lanes. */
#define TR_DEV_THREADS 1
#include "lanes.h"
#include "stand_in.h"

#include <tilerun/device/ops.h>

TR_DEV_TABLE(without_driver, TR_DEV_OPS)

tr_dev_table ops_on_lanes;

__attribute__((constructor)) static void add_driver(void) {
    ops_on_lanes = without_driver;
    ops_on_lanes.driver = &stand_in_driver;
}

void *allocate_on_stand_in(size_t bytes);
void *allocate_on_stand_in(size_t bytes) { return stand_in_driver.allocate(NULL, bytes, false); }

tr_status open_on_lanes(const tr_options *options, tr_runtime **rt);
tr_status open_on_lanes(const tr_options *options, tr_runtime **rt) {
    const tr_options usual = {.platform = "cuda", .threads = 2, .device_table = &ops_on_lanes};
    return tr_open(options ? options : &usual, rt);
}
