/* The cuda platform's constants. They come from reasoning, not yet from measuring a device. */
#ifndef TILERUN_PLATFORM_CUDA_TUNING_H
#define TILERUN_PLATFORM_CUDA_TUNING_H

/* A batch is at most a window, and each costs a launch and two trips over the bus. */
#define CUDA_WINDOW 65536
#define CUDA_HEAP_BYTES ((size_t)256 << 20)

/* Longer than any tile kernel should take, even under a sanitizer. */
#define CUDA_LIMIT_MS 30000

/* More blocks on a multiprocessor hide each other's latency, and lengthen every launch. */
#define CUDA_BLOCKS_PER_UNIT 4

/* Room for calls of tr_dev_defer in a launch, beyond one for each task. */
#define CUDA_SPARE_CONDITIONS 16384

/* Waking a thread takes longer than a small launch, so each side polls before it sleeps. */
#define CUDA_HANDOFF_SPIN_NS 100000
#define CUDA_LAUNCH_SPIN_NS 2000000

/* After that, a launch is polled at this fraction of its time so far. */
#define CUDA_NAP_DIVISOR 64
#define CUDA_LONGEST_NAP_NS 1000000

#endif
