/* What the host and the resident kernel agree on. None of it is for users, and all of it may change
 * with TR_DEV_FORMAT.
 *
 * A launch runs one closed graph of tasks, until none can run. Between launches the host owns all
 * device memory. During one, the two sides share only the mailbox. */
#ifndef TILERUN_DEVICE_PROGRAM_H
#define TILERUN_DEVICE_PROGRAM_H

#include <stdalign.h>
#include <tilerun/tilerun.h>

#define TR_DEV_FORMAT 1

/* ---- The code ----
 * It is made of runs. A run is a task, and as many plain ones as are chained behind it and fit the
 * window: each record with its arguments, then the last one's edges, then all their structs. */

#define TR_DEV_MAX_UNITS ((uint32_t)1 << 29)
#define TR_DEV_WINDOW_UNITS 96 /* read at a time, so the code has as many spare at its end */
#define TR_DEV_RECORD_UNITS 2

/* In place of a kernel: a task that only orders others, one that has failed already, and one that
 * stands for a condition that an earlier launch left unmet. */
enum { TR_DEV_NO_KERNEL = 0xffff, TR_DEV_REFUSED = 0xfffe, TR_DEV_DEFER_AGAIN = 0xfffd };

enum { TR_DEV_HAS_FAILED = 1, TR_DEV_HAS_DEFERRED = 2, TR_DEV_MUST_STOP = 4 };

/* A task's record. Each of its units has zeros where an argument has its kind. */
typedef struct __attribute__((may_alias)) tr_dev {
    alignas(16) uint32_t task;
    uint32_t events; /* 0, but in a block's own copy */
    uint16_t kernel;
    uint8_t arg_count;
    uint8_t next; /* units to the next record of the run, or 0 */
    uint16_t no_kind;
    uint8_t run_units;  /* from here to the run's edges */
    bool has_predicate; /* its element and its value are two more arguments */

    uint32_t blocks;
    uint32_t edge_count;
    uint32_t chained; /* in place of edges: its only successor, which follows no other; or 0 */
    uint16_t no_kind_either;
    bool sync_start;
} tr_dev;

typedef struct tr_dev_arg {
    alignas(16) int64_t value; /* a struct's is its offset from here, unless it is a parameter */
    uint32_t detail;           /* a tensor's layout, from 1; a struct's size; a tr_compare */
    uint16_t kind;
    uint16_t param; /* from 1: the launch's parameter that is added to the value */
} tr_dev_arg;

typedef struct tr_dev_edge {
    alignas(16) uint32_t record;
    uint32_t task, predecessors; /* all three are the successor's */
} tr_dev_edge;

typedef union __attribute__((may_alias)) tr_dev_unit {
    uint64_t words[2];
    tr_dev_arg arg;
    tr_dev_edge edge;
} tr_dev_unit;

/* An entry of the queue is a record's place above what to do with it. */
enum { TR_DEV_RUN = 1, TR_DEV_SKIP, TR_DEV_JOIN, TR_DEV_FINISH, TR_DEV_END, TR_DEV_STEP_BITS = 3 };
#define TR_DEV_ENTRY(record, step) ((uint32_t)(record) << TR_DEV_STEP_BITS | (uint32_t)(step))

/* ---- What a launch changes. It all starts as zeros ---- */

#define TR_DEV_FOLLOWS_FAILURE 0x80000000U

typedef struct tr_dev_state {
    uint32_t arrivals; /* predecessors that have finished, and TR_DEV_FOLLOWS_FAILURE */
    uint32_t holds;    /* conditions added, less those met and the runners that have left */
    uint32_t failed;
    uint32_t next_block, at_barrier, returned; /* of a task of many blocks */
} tr_dev_state;

enum { TR_DEV_UNFINISHED, TR_DEV_SUCCEEDED, TR_DEV_FAILED };
enum { TR_DEV_UNUSED, TR_DEV_UNMET, TR_DEV_MET };

typedef struct tr_dev_condition {
    const int32_t *counter;
    int32_t value, last_seen;
    uint32_t record, task, runners;
    uint32_t phase; /* becomes TR_DEV_UNMET with release, once the rest is written */
} tr_dev_condition;

typedef struct tr_dev_counters {
    alignas(128) uint32_t tickets; /* that workers have drawn, one for each entry that they want */
    alignas(128) uint32_t pushed;
    alignas(128) uint32_t stop;
    alignas(128) uint32_t progress;
    uint32_t stamp_count, any_unmet;
} tr_dev_counters;

typedef struct tr_dev_worker {
    uint32_t running; /* its task plus 1, or 0 */
    uint32_t calls;
} tr_dev_worker;

#define TR_DEV_ERROR_VALUES 4

typedef struct tr_dev_report {
    uint32_t any_failed, condition_count;
    uint32_t errors; /* the rest describes the first */
    uint32_t status, task, block;
    int64_t values[TR_DEV_ERROR_VALUES];
    char format[200];
} tr_dev_report;

/* For a swimlane: one kernel call, in the device's nanoseconds. */
typedef struct tr_dev_stamp {
    uint32_t task, block, worker;
    int64_t dispatch, start, end;
} tr_dev_stamp;

/* In mapped host memory. Each word has one writer, and orders nothing else. */
typedef struct tr_dev_mailbox {
    alignas(128) uint32_t stop;      /* the host's */
    alignas(128) uint32_t heartbeat; /* changes as tasks finish */
    uint32_t slow_task;              /* plus 1: one that was running when none had for a while */
    uint32_t gave_up;
} tr_dev_mailbox;

typedef struct tr_dev_launch {
    const tr_dev_unit *code;
    const tr_tensor *layouts;
    const uint32_t *roots; /* entries that come before the queue's */
    uint32_t root_count, worker_count, condition_room;

    uint32_t *queue; /* long enough never to come round */
    tr_dev_counters *counters;
    tr_dev_worker *workers;
    tr_dev_report *report;
    uint8_t *outcomes;
    tr_dev_state *states;
    tr_dev_condition *conditions;
    tr_dev_stamp *stamps; /* or NULL */
    void *junk;           /* TR_MAX_STRUCT_BYTES, for a kernel that asks for the wrong argument */

    tr_dev_mailbox *mailbox;
    int64_t limit_ns;
    int64_t params[TR_MAX_PARAMS];
} tr_dev_launch;

/* ---- Reaching the device. Each int result is 0, or an error for `describe` ---- */

typedef struct tr_dev_driver tr_dev_driver;

struct tr_dev_table {
    int format;
    bool is_for_host;
    const char *const *names;                /* ends with NULL */
    int (*prepare)(int *blocks_on_one_unit); /* loads the kernel, and says how many fit together */
    int (*launch)(const tr_dev_launch *launch, void *stream);
    const tr_dev_driver *driver; /* NULL for CUDA's, from libtilerun_cuda.so */
};

typedef enum tr_dev_side { TR_DEV_ON_HOST, TR_DEV_ON_DEVICE, TR_DEV_UNREACHABLE } tr_dev_side;

typedef struct tr_dev_capacity {
    int units, blocks_on_one_unit; /* multiprocessors, and the table's thread blocks on each */
    size_t memory_bytes;
} tr_dev_capacity;

#define TR_DEV_MAX_PITCH INT32_MAX

/* A copy of `count` rows. The pitches matter only if there are several. */
typedef struct tr_dev_rows {
    void *to;
    const void *from;
    size_t bytes, count, to_pitch, from_pitch;
} tr_dev_rows;

/* `open` makes a stream on the thread's current device. Any thread may call the others with it. */
struct tr_dev_driver {
    int (*open)(void **stream);
    void (*close)(void *stream);
    void (*adopt)(void *stream); /* for a thread that will use no other device */
    const char *(*describe)(int error);
    int (*load)(void *stream, const tr_dev_table *table, tr_dev_capacity *capacity);

    /* NULL if there is no memory. Pinned memory has one address on both sides. */
    void *(*allocate)(void *stream, size_t bytes, bool is_pinned);
    void (*free)(void *stream, void *memory, bool is_pinned);
    tr_dev_side (*side_of)(void *stream, const void *address);

    /* The first three only queue their work. */
    int (*copy)(void *stream, const tr_dev_rows *rows);
    int (*zero)(void *stream, void *memory, size_t bytes);
    int (*launch)(void *stream, const tr_dev_table *table, const tr_dev_launch *launch);
    int (*query)(void *stream, bool *is_done);
};

#endif
