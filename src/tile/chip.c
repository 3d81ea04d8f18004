#include "tile/chip.h"

/* Only a2a3 has published costs, so a5 is modelled with the same clock. */
const chip_spec chips[CHIP_COUNT] = {
    {.name = "a2a3",
     .simulator = "a2a3sim",
     .clusters = 24,
     .schedulers = 3,
     .clock_ghz = 1.85,
     .buffer_kib = {[TR_UB] = 192,
                    [TR_L1] = 512,
                    [TR_L0A] = 64,
                    [TR_L0B] = 64,
                    [TR_L0C] = 128,
                    [TR_BIAS] = 1},
     .needs_vector_barrier = true},
    {.name = "a5",
     .simulator = "a5sim",
     .clusters = 36,
     .schedulers = 4,
     .clock_ghz = 1.85,
     .buffer_kib = {[TR_UB] = 256,
                    [TR_L1] = 512,
                    [TR_L0A] = 64,
                    [TR_L0B] = 64,
                    [TR_L0C] = 256,
                    [TR_BIAS] = 4},
     .needs_vector_barrier = false},
};
