/* profile.bin, the file that a run streams its records to, and that all other files come from.
 *
 * A header, then chunks, all little-endian. A chunk holds records of one kind from one source, in
 * that source's order. Chunks of different sources or kinds come in any order, so a record may
 * precede the name or task that it refers to. CHUNK_END comes last.
 *
 * Users keep these files. A change to anything here needs a new version, and the reader must go
 * on reading the old ones. */
#ifndef TILERUN_PROFILE_FORMAT_H
#define TILERUN_PROFILE_FORMAT_H

#include <tilerun/tensor.h>

#define PROFILE_FILE "profile.bin"
#define PROFILE_MAGIC "tilerun\x1a"
#define PROFILE_VERSION 1

enum {
    PROFILE_MODELLED = 1, /* times are virtual, and counters come from the model */
    PROFILE_MAY_DROP = 2,
    PROFILE_DUMPS = 4,
};

typedef struct profile_header {
    char magic[8];
    uint32_t version;
    uint32_t flags;
    char platform[16]; /* padded with zeros */
    uint64_t seed;
    uint32_t level;         /* of the swimlane, or 0 */
    uint32_t counter_group; /* or 0 */
    uint32_t rank, rank_count;
    uint32_t core_count;   /* workers on `cpu` */
    uint32_t thread_count; /* schedulers; on `cpu`, each worker is its own */
} profile_header;

typedef enum chunk_kind {
    CHUNK_CORES = 1,     /* core_record, for each core in order */
    CHUNK_CLOCK,         /* clock_record; at least two in a file */
    CHUNK_TEXT,          /* one text, without a final zero. The source is its id, from 0 */
    CHUNK_COUNTER_NAMES, /* one text: the group's counters, with commas between them */
    CHUNK_NOTE,          /* one text for the user: why there are no counters, or the run's error */
    CHUNK_ORIGINS,       /* origin_record; numbered from 0 through the file */
    CHUNK_TASKS,         /* task_record */
    CHUNK_BLOCKS,        /* the first SHORT_BLOCK_BYTES of block_record */
    CHUNK_FULL_BLOCKS,   /* from level 2, where schedulers are apart from cores: block_record */
    CHUNK_PAUSES,        /* pause_record */
    CHUNK_EDGES,         /* from level 2: edge_record */
    CHUNK_SCHEDULER,     /* from level 3: packed_phase. The source is the thread */
    CHUNK_ORCHESTRATOR,  /* level 4: packed_phase */
    CHUNK_PIPES,         /* level 4 on a simulator: pipe_record */
    CHUNK_SCOPES,        /* scope_record */
    CHUNK_COUNTERS,      /* counter_record */
    CHUNK_DUMP,          /* dump_record, each followed by its bytes, padded to a multiple of 8 */
    CHUNK_TOTALS,        /* totals_record, for each kind that went through a pool */
    CHUNK_END,           /* empty */
} chunk_kind;

typedef struct chunk_header {
    uint32_t kind, source;
    uint64_t bytes; /* that follow; no padding comes between chunks */
} chunk_header;

typedef enum core_type { CORE_TYPE_VECTOR, CORE_TYPE_CUBE, CORE_TYPE_CPU, CORE_TYPE_GPU } core_type;

typedef struct core_record {
    uint32_t type, thread;
} core_record;

/* Times are in ticks. The line through the first and last of these turns them into nanoseconds, on
 * a clock that all ranks share: virtual time, or the time since 1970. */
typedef struct clock_record {
    int64_t ticks, ns;
} clock_record;

#define NO_TEXT UINT32_MAX

/* What tasks from one line of the program have in common. */
typedef struct origin_record {
    uint32_t site;         /* a text: "file:line" */
    uint32_t kernel_count; /* 0 for a task that only orders others; 2 or 3 for MIX */
    uint32_t kernels[3];   /* texts: their names */
    uint32_t on_cube;      /* a bit for each */
} origin_record;

/* In submission order, and numbered from 0 through the file. A task that was skipped, failed or
 * never finished has no block_record. */
typedef struct task_record {
    uint32_t origin;
    uint32_t depth; /* of its scope; 0 outside any */
} task_record;

/* A kernel that returned. */
typedef struct block_record {
    uint64_t task;
    uint32_t block; /* the block times the origin's kernel_count, plus which kernel */
    uint32_t core;  /* on which it started */
    int64_t start, end;
    int64_t dispatch, finish; /* when its scheduler handed it out, and heard that it had ended */
} block_record;

/* Without the last two, which then equal `start` and `end`. */
#define SHORT_BLOCK_BYTES offsetof(block_record, dispatch)

/* A kernel was blocked from `start` to `end`. On `cpu` it gave up its worker meanwhile. */
typedef struct pause_record {
    uint64_t task;
    uint32_t block;
    uint32_t core; /* on which it went on */
    int64_t start, end;
} pause_record;

typedef struct edge_record {
    uint64_t producer, consumer;
} edge_record;

typedef enum scheduler_phase {
    PHASE_COMPLETE,
    PHASE_DISPATCH,
    PHASE_SCAN,
    PHASE_IDLE
} scheduler_phase;

typedef enum orchestrator_phase {
    PHASE_SUBMIT,
    PHASE_ALLOCATE,
    PHASE_SCOPE_END,
    PHASE_REPLAY,
    PHASE_WAIT_FOR_ROOM, /* lies within one of the above */
    PHASE_WAIT,
} orchestrator_phase;

typedef struct phase_record {
    int64_t start, end;
    uint32_t phase;
    uint32_t tasks; /* that it handled */
} phase_record;

/* A phase_record in the file. One that does not fit is several. */
typedef struct packed_phase {
    int64_t start;
    uint64_t length : 40, phase : 3, tasks : 21; /* from the lowest bit */
} packed_phase;

#define LONGEST_PACKED_PHASE (((int64_t)1 << 40) - 1)
#define MOST_PACKED_TASKS ((1U << 21) - 1)

/* A stretch in which one pipe of a core was busy. */
typedef struct pipe_record {
    uint64_t task;
    uint32_t core, pipe; /* a tr_pipe */
    int64_t start, end;
} pipe_record;

/* The scopes that one line opened at one depth, and the most that was in use while one was open. */
typedef struct scope_record {
    uint32_t site, depth; /* NO_TEXT and 0 for the run as a whole */
    uint64_t times_opened;
    uint64_t peak_tasks, task_window;
    uint64_t peak_heap_bytes, heap_bytes;
} scope_record;

#define MAX_COUNTERS 10

typedef struct counter_record {
    uint64_t task;
    uint32_t block, core;
    uint64_t total_cycles;
    uint64_t counters[MAX_COUNTERS]; /* as many as have names */
} counter_record;

typedef enum dump_stage { BEFORE_DISPATCH, AFTER_COMPLETION } dump_stage;

/* A piece of an argument, in row-major order. A scalar has rank 0, and a struct is a row of u8. */
typedef struct dump_record {
    uint64_t task;
    uint8_t stage, index;
    uint8_t role; /* a tr_arg_kind */
    uint8_t dtype;
    uint32_t rank;
    int64_t shape[TR_MAX_RANK];
    uint64_t offset, bytes;
} dump_record;

/* A sound pool has collected + dropped + mismatch == device_total. */
typedef struct totals_record {
    uint64_t kind;
    uint64_t collected, dropped, mismatch, device_total;
} totals_record;

#endif
