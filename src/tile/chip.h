/* The chips, as data. */
#ifndef TILERUN_TILE_CHIP_H
#define TILERUN_TILE_CHIP_H

#include <tilerun/tile.h>

/* A cluster is one cube core and two vector cores. */
enum { CORES_PER_CLUSTER = 3, MAX_CLUSTERS = 36, MAX_SCHEDULERS = 4 };

typedef struct chip_spec {
    const char *name, *simulator;
    int clusters, schedulers;
    double clock_ghz;
    int profiling_tick_ns;
    bool host_maps_memory; /* or else it must copy to and from the device */
    int buffer_kib[TR_SCALE_B + 1];
    bool needs_vector_barrier; /* between overlapping accesses within the V pipe */
} chip_spec;

/* The first is the smaller, whose buffer sizes hold on `cpu` too. */
enum { CHIP_COUNT = 2 };
extern const chip_spec chips[CHIP_COUNT];

/* Whether its tr_convert goes from one valid dtype to the other. */
bool chip_converts(const chip_spec *chip, tr_dtype from, tr_dtype to);

#endif
