/* The host's twin of <tilerun/device/ops/lanes.cuh>, so that the ops' device kernels run lane by
 * lane without a GPU. Fragments are laid out as the PTX manual says.
 *
 * It is harsher than a GPU: a warp runs alone from one barrier to the next, shared memory starts as
 * NaN, a copy lands only when it is waited for, and lanes that part ways end the program. */
#ifndef TILERUN_TESTS_CUDA_LANES_H
#define TILERUN_TESTS_CUDA_LANES_H

#include <tilerun/tensor.h>

typedef struct tr_dev tr_dev;

#define TR_LANE_FN static inline
#define TR_LANE_CALLED static inline
#define TR_UNROLLED
#define TR_ROLLED
#define TR_DEV_OPS_SHARED_BYTES 0
#define TR_DEV_OP(name)                                                                            \
    TR_DEV_FN void tr_dev_##name(tr_dev *k) { run_on_lanes(name, k, sizeof(workspace)); }

enum { BLOCK_THREADS = LANES_IN_A_BLOCK };

/* Runs the kernel on a block of lanes, each a fiber of the calling thread. */
void run_on_lanes(void (*kernel)(tr_dev *), tr_dev *k, size_t shared_bytes);

int thread_of(tr_dev *k);
void sync_block(tr_dev *k);
void *shared_memory(tr_dev *k);

float from_f16(uint16_t bits);
float from_bf16(uint16_t bits);
uint16_t to_f16(float x);
uint16_t to_bf16(float x);
float rounded_product(float a, float b);

void start_copy(void *to, const void *from);
void finish_copies(void);

float swap_with_lane(float x, int bits);
void load_fragments(uint32_t f[4], const void *row);
void load_transposed_fragments(uint32_t f[4], const void *row);
void multiply_fragments(float c[4], const uint32_t a[4], const uint32_t b[2], tr_dtype dtype);

#endif
