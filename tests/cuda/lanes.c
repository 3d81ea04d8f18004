#include "lanes.h"

#include "base/fiber.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARP = 32, COPY_BYTES = 16, MOST_COPIES = 64, STACK_BYTES = 64 * 1024 };

typedef enum stop { UNSTARTED, ENDED, AT_BARRIER, AT_SWAP, AT_LOAD, AT_TURNED_LOAD, AT_MMA } stop;

typedef struct lane {
    fiber fiber;
    stop stop;
    /* The operands of the instruction that it has stopped at. */
    void *out;
    const void *a, *b;
    int mode;
    struct {
        void *to;
        const void *from;
    } copies[MOST_COPIES];
    int copy_count;
} lane;

/* One block runs at a time. */
static pthread_mutex_t block_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    lane lanes[BLOCK_THREADS], *running;
    void (*kernel)(tr_dev *);
    tr_dev *k;
    char *shared;
    size_t shared_bytes;
    unsigned tasks;
    bool is_backward; /* the order of warps and lanes, which varies from task to task */
} block;

static void require(bool condition, const char *fault) {
    if (!condition) {
        fprintf(stderr, "device kernel, thread %d: %s\n", thread_of(NULL), fault);
        abort();
    }
}

static void check_shared_chunk(const void *at) {
    const uintptr_t offset = (uintptr_t)at - (uintptr_t)block.shared;
    require(offset < block.shared_bytes && offset % COPY_BYTES == 0,
            "the address is not that of 16 aligned bytes of shared memory");
}

/* ---- What a lane does alone ---- */

int thread_of(tr_dev *k) {
    (void)k;
    return (int)(block.running - block.lanes);
}

void *shared_memory(tr_dev *k) {
    (void)k;
    return block.shared;
}

float from_f16(uint16_t bits) { return (float)tr_to_double(TR_F16, &bits); }
float from_bf16(uint16_t bits) { return (float)tr_to_double(TR_BF16, &bits); }

static uint16_t to_half(tr_dtype dtype, float x) {
    uint16_t bits;
    tr_from_double(dtype, &bits, x);
    return bits;
}

uint16_t to_f16(float x) { return to_half(TR_F16, x); }
uint16_t to_bf16(float x) { return to_half(TR_BF16, x); }
float rounded_product(float a, float b) { return a * b; }

void start_copy(void *to, const void *from) {
    lane *self = block.running;
    check_shared_chunk(to);
    require((uintptr_t)from % COPY_BYTES == 0, "a copy's source is not aligned");
    require(self->copy_count < MOST_COPIES, "too many copies are in flight");
    memset(to, 0xff, COPY_BYTES);
    self->copies[self->copy_count].to = to;
    self->copies[self->copy_count++].from = from;
}

void finish_copies(void) {
    for (lane *self = block.running; self->copy_count > 0;) {
        self->copy_count--;
        memcpy(self->copies[self->copy_count].to, self->copies[self->copy_count].from, COPY_BYTES);
    }
}

/* ---- What lanes do together: each stops with its operands, and the last one's stop runs it ----
 */

static void stop_at(stop where, void *out, const void *a, const void *b, int mode) {
    lane *self = block.running;
    self->stop = where;
    self->out = out;
    self->a = a;
    self->b = b;
    self->mode = mode;
    fiber_suspend(&self->fiber);
}

void sync_block(tr_dev *k) {
    (void)k;
    stop_at(AT_BARRIER, NULL, NULL, NULL, 0);
}

float swap_with_lane(float x, int bits) {
    float other = 0;
    stop_at(AT_SWAP, &other, &x, NULL, bits);
    return other;
}

void load_fragments(uint32_t f[4], const void *row) {
    check_shared_chunk(row);
    stop_at(AT_LOAD, f, row, NULL, 0);
}

void load_transposed_fragments(uint32_t f[4], const void *row) {
    check_shared_chunk(row);
    stop_at(AT_TURNED_LOAD, f, row, NULL, 0);
}

void multiply_fragments(float c[4], const uint32_t a[4], const uint32_t b[2], tr_dtype dtype) {
    stop_at(AT_MMA, c, a, b, (int)dtype);
}

/* shfl.sync.bfly */
static void swap(lane *warp) {
    for (int l = 0; l < WARP; l++)
        memcpy(warp[l].out, warp[l ^ warp[l].mode].a, sizeof(float));
}

/* ldmatrix.m8n8.x4: of each matrix, a lane gets two neighbours in row lane / 4, or in that column.
 */
static void load_matrices(lane *warp, bool is_transposed) {
    for (int l = 0; l < WARP; l++) {
        for (int e = 0; e < 8; e++) {
            const int major = l / 4, minor = l % 4 * 2 + e % 2;
            const char *row = warp[e / 2 * 8 + (is_transposed ? minor : major)].a;
            memcpy((char *)warp[l].out + 2 * e, row + 2 * (is_transposed ? major : minor), 2);
        }
    }
}

/* mma.m16n8k16.row.col */
static void multiply_matrices(lane *warp) {
    const tr_dtype dtype = (tr_dtype)warp->mode;
    float a[16][16], b[8][16];
    for (int l = 0; l < WARP; l++) {
        const int group = l / 4, pair = l % 4 * 2;
        for (int e = 0; e < 8; e++)
            a[group + (e & 2 ? 8 : 0)][pair + (e & 1) + (e & 4 ? 8 : 0)] =
                (float)tr_to_double(dtype, (const char *)warp[l].a + 2 * e);
        for (int e = 0; e < 4; e++)
            b[group][pair + (e & 1) + (e & 2 ? 8 : 0)] =
                (float)tr_to_double(dtype, (const char *)warp[l].b + 2 * e);
    }
    for (int l = 0; l < WARP; l++) {
        for (int e = 0; e < 4; e++) {
            const float *row = a[l / 4 + (e & 2 ? 8 : 0)], *col = b[l % 4 * 2 + (e & 1)];
            float sum = 0;
            for (int d = 0; d < 16; d++)
                sum += row[d] * col[d];
            ((float *)warp[l].out)[e] += sum;
        }
    }
}

/* ---- The block ---- */

static void lane_main(tr_ctx *unused) {
    (void)unused;
    block.kernel(block.k);
    require(block.running->copy_count == 0, "it ended with a copy in flight");
    block.running->stop = ENDED;
}

static int in_turn(int i, int count) { return block.is_backward ? count - 1 - i : i; }

static stop step_warp(lane *warp) {
    for (int i = 0; i < WARP; i++) {
        lane *self = block.running = &warp[in_turn(i, WARP)];
        if (self->stop == UNSTARTED)
            fiber_call(&self->fiber, lane_main, NULL);
        else
            fiber_resume(&self->fiber);
        require(self->stop == warp[in_turn(0, WARP)].stop, "it has parted from its warp");
    }
    return warp->stop;
}

/* Until its next barrier, or its end. */
static stop run_warp(lane *warp) {
    for (;;) {
        const stop where = step_warp(warp);
        if (where == AT_SWAP)
            swap(warp);
        else if (where == AT_LOAD || where == AT_TURNED_LOAD)
            load_matrices(warp, where == AT_TURNED_LOAD);
        else if (where == AT_MMA)
            multiply_matrices(warp);
        else
            return where;
    }
}

void run_on_lanes(void (*kernel)(tr_dev *), tr_dev *k, size_t shared_bytes) {
    enum { WARPS = BLOCK_THREADS / WARP };
    pthread_mutex_lock(&block_lock);
    block.kernel = kernel;
    block.k = k;
    block.is_backward = __builtin_parity(block.tasks++ * 0x9e3779b9U);
    block.shared_bytes = shared_bytes;
    block.shared = malloc(shared_bytes + 1);
    for (block.running = block.lanes; block.running < block.lanes + BLOCK_THREADS;
         block.running++) {
        fiber *f = &block.running->fiber;
        require(block.shared && (f->stack || fiber_create(f, STACK_BYTES)), "there is no memory");
        block.running->stop = UNSTARTED;
    }
    memset(block.shared, 0xff, shared_bytes);
    for (stop first = UNSTARTED; first != ENDED;) {
        first = run_warp(&block.lanes[in_turn(0, WARPS) * WARP]);
        for (int i = 1; i < WARPS; i++)
            require(run_warp(&block.lanes[in_turn(i, WARPS) * WARP]) == first,
                    "only some warps have reached a barrier");
    }
    free(block.shared);
    pthread_mutex_unlock(&block_lock);
}
