/* Turns calls and their edges into the code that the resident kernel runs (device/program.h). */
#ifndef TILERUN_PLATFORM_CUDA_PROGRAM_H
#define TILERUN_PLATFORM_CUDA_PROGRAM_H

#include "graph/recording.h"
#include "platform/cuda/staging.h"

#define KNOWN_NAME_BITS 6

/* A task of the program. */
typedef struct step {
    const call *call;
    task *task; /* in a batch, the one that it runs for */
    uint32_t kernel;
    uint32_t predecessors, successors;
    uint32_t successor; /* its last */
    /* In units. 0 is no place. */
    uint32_t place, run_units, structs_place;
    bool run_goes_on;
    uint32_t edges_written;
} step;

/* Zeroed is empty. */
typedef struct program {
    VECTOR(step) steps;     /* each after its predecessors */
    VECTOR(uint32_t) edges; /* those of each step in turn */
    staging staging;

    /* Set by program_upload(). */
    gpu_buffer code;
    size_t layouts_at, roots_at;
    uint32_t root_count;
    size_t queue_length;
    uint64_t block_count;

    gpu_buffer state; /* launch.c's */

    struct known_name {
        const char *name;
        uint32_t kernel;
    } known_names[1 << KNOWN_NAME_BITS];
} program;

/* Forgets the steps, and keeps the memory. */
void program_clear(program *p);
void program_destroy(program *p, gpu *g);

/* The call's entry in the table, or TR_DEV_NO_KERNEL. If the platform cannot run it, this reports
 * why and returns TR_DEV_REFUSED. */
uint32_t program_find_kernel(program *p, tr_runtime *rt, const call *c);

/* A step follows those given since the last was added. Each is false if memory runs out. */
bool program_follow(program *p, uint32_t step_index);
bool program_add(program *p, const call *c, task *t, uint32_t kernel, uint32_t predecessors);

/* Stages the steps' views, and queues the code's copy out of `image`. `graph` is the recording
 * whose calls they are, or NULL. False means that the host or the device has no memory for it. */
bool program_upload(program *p, gpu *g, gpu_buffer *image, const tr_graph *graph, uint32_t workers);

#endif
