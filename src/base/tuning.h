/* Every constant that trades one cost against another. None of them changes a result. */
#ifndef TILERUN_BASE_TUNING_H
#define TILERUN_BASE_TUNING_H

#define TR_CACHE_LINE 64

/* A task's path is compiled as one function, across files, from which rare work is kept out. */
#define HOT_PATH __attribute__((flatten))
#define OFF_PATH __attribute__((noinline))

/* Unfinished tasks. More finds parallelism further ahead; fewer keeps slots and regions in L2. */
#define DEFAULT_WINDOW 1024
#define WINDOW_PER_THREAD 128

/* Bytes of closed scopes per thread. More keeps more scopes in flight; fewer reuses warm memory. */
#define DEFAULT_HEAP_PER_THREAD ((size_t)2 << 20)
#define DEFAULT_HEAP_ON_CHIP ((size_t)4 << 20)

/* Address space only, until a kernel touches it. From 2 MiB a stack could take a whole huge page.
 */
#define DEFAULT_STACK_BYTES ((size_t)1 << 20)
#define MIN_STACK_BYTES ((size_t)64 << 10)
/* A frame larger than the guard could step over it. */
#define STACK_GUARD_BYTES ((size_t)1 << 20)

/* Slots ahead of the submitter whose cache lines it asks back from the workers. */
#define SLOT_PREFETCH_DISTANCE 16

/* From this many edges, the submitter reads the workers' lines to drop those already met. */
#define MANY_EDGES 32

/* A recording gets a fence once its tasks with a crowd of edges have this many between them, beyond
 * an allowance for every task. Sooner loses parallelism; later takes time and memory to record. */
#define CROWD_OF_EDGES 128
#define CROWDED_EDGES_TO_FENCE 32768
#define CROWDED_EDGES_PER_TASK 8

/* Tasks that a worker admits for one atomic. More is cheaper; fewer spreads work sooner. */
#define ADMIT_BATCH 64

/* A worker's queue without a lock. Tasks beyond it wait in a list behind one. */
#define RUN_QUEUE_SLOTS 1024

/* An idle worker looks for work this often. Each look takes a cache line from a busy thread. */
#define POLL_NS 500
/* It waits this long for a batch to fill while the submitter is busy. */
#define BATCH_WAIT_NS 2000
/* It sleeps after this long. Waking it again costs about as much. */
#define SPIN_NS 60000
/* Its first sleep, after which it looks once more for work that it may have just missed. */
#define SECOND_LOOK_NS 1000000
/* Sleepers that one thread wakes at a time. They wake the rest, so no thread pays for all. */
#define WAKE_FAN_OUT 2

/* A spinning rank's yield that takes this long went to other work, and none follows for a while. */
#define SLOW_YIELD_NS 1000000
#define YIELD_REST_NS 50000000
/* Two that yield to each other are parted, at most this often, since the other CPUs may be busy. */
#define MOVE_REST_NS 2000000

/* A kernel looks for another rank's signal for this long before it blocks; or, if other work is
 * ready, for about as long as blocking and resuming would take. */
#define SIGNAL_SPIN_NS 50000
#define SIGNAL_LEAST_SPIN_NS 2000
#define SIGNAL_LOOKS_PER_CLOCK 256

/* A full ring that waits for another rank grows after this long for each of its slots. Sooner
 * wastes memory on a late peer; later delays a peer that waits for this rank outside the library.
 */
#define PEER_PATIENCE_NS_PER_SLOT 100000
/* A rank that is stalled and holds an error tells other processes, and kernels that poll, after
 * this long, in case they wait for the task that failed. */
#define FAILURE_GRACE_NS 2000000000
/* Between calls of on_wait. */
#define ON_WAIT_NS 20000000

/* Tasks cheaper than this cost more to share between cores than to run on one. A worker that gets
 * through at least SOLO_SAMPLE of them at that pace is left alone for SOLO_LEASE_NS. */
#define SOLO_TASK_NS 80
#define SOLO_SAMPLE 16
#define SOLO_LEASE_NS 12000

/* Running tiny tasks inside tr_submit. It is considered this often, and tried if tasks have been
 * finishing less than DIRECT_TRIAL_NS apart. Failed trials come up to 64 times further apart. */
#define DIRECT_REVIEW_TASKS 1024
#define DIRECT_TRIAL_NS 400
#define DIRECT_MOST_PATIENCE 63
/* It ends after falling this far behind a task every DIRECT_TASK_NS, the pace from which sharing
 * tasks pays. Some loss is allowed, because caches start cold and interrupts happen. A trial that
 * lasts DIRECT_PROVEN_TASKS has succeeded. */
#define DIRECT_MOST_LOST_NS 100000
#define DIRECT_MOST_LOST_PROFILING_NS 1000000 /* its host thread takes a core now and then */
#define DIRECT_TASK_NS 120
#define DIRECT_PROFILING_NS 25 /* more, for each level of the swimlane */
#define DIRECT_CHECK_TASKS 251 /* a prime, so as not to fall in step with a graph's pattern */
#define DIRECT_PROVEN_TASKS 8192

/* How long work may lie about before the stand-in takes the absent submitter's seat, and how many
 * quiet naps it takes before it sleeps for good. Each nap's end interrupts a busy core, at a cost
 * of 1% or more in a virtual machine, so naps lengthen while the submitter keeps working. */
#define STAND_IN_NAP_NS 1000000
#define STAND_IN_LONGEST_NAP_NS 16000000
#define STAND_IN_QUIET_NAPS 16

/* How long a submitter that may not run kernels watches work lie untaken before it gives its core
 * to the stand-in. Waking that thread and then itself costs more than shorter kernels would gain.
 */
#define STAND_IN_CALL_NS 25000

/* Views remembered after their tasks finish. More spares repeated searches; fewer stays in L2. */
#define REGIONS_KEPT 8192
/* That doubles when irregular views keep coming back after they were forgotten. Past the most, the
 * cache misses cost more than searching again does. One view in a sample leaves a trace, and so
 * many of those must return. */
#define MOST_REGIONS_KEPT ((size_t)1 << 16)
#define REGION_TRACE_SAMPLE 64
#define REGION_RETURNS_TO_GROW 4
/* For that, each may take this much of memory_limit: about 16 times its size. */
#define LIMIT_BYTES_PER_REGION 8192
/* A finished view is forgotten once others have looked at it this often for nothing, which has
 * by then cost as much as finding its overlaps again would. */
#define REGION_IDLE_VISITS 64
#define REGION_IDLE_VISITS_PER_LINK 4
/* With no more overlaps than this, looking for finished ones costs more than it saves. */
#define REGION_FEW_LINKS 16
/* A new view may have this many and leave the old ones be, as a 3-D tile with its halo does. */
#define REGION_FEW_OVERLAPS 32
/* Searches of the region tree between looks for tilings, the fewest views that make one, and how
 * many there may be. */
#define TILING_SEARCH_INTERVAL 64
#define TILING_MOST_BACK_OFF 3 /* doublings of that, after looks that found none */
#define TILING_MIN_TILES 16
#define MAX_TILINGS 64
#define TILING_LAYOUTS 8 /* a 3-D tile, and its seven ragged forms */

/* Distinct layouts before unused ones are first collected. */
#define LAYOUTS_KEPT 4096

/* Candidates that the overlap test tries before it answers "maybe". Boxes need under 3^5. */
#define OVERLAP_STEPS 512
#define OVERLAP_BOX_STEPS 16 /* before it sorts and merges their strides */

/* Failed tasks remembered until tr_wait. Past this, every task is refused until then. */
#define MAX_FAILED_TASKS ((size_t)1 << 20)

/* Past these, a program has most likely left out a tr_scope_end, or defers in an endless loop. */
#define MAX_SCOPE_DEPTH 65536
#define MAX_CONDITIONS (1 << 20)

/* What a blocked kernel's stack is taken to hold, against the memory limit; and how many may block
 * whatever that limit is. */
#define BLOCKED_KERNEL_BYTES ((size_t)32 << 10)
#define LEAST_BLOCKED_KERNELS 1024

/* A profile's pools. Larger buffers wake the host thread less often, and more of them ride out a
 * slower disk, but all of them pass through the writer's cache. */
#define POOL_BUFFERS 8
#define DEFAULT_BUFFER_RECORDS 4096
#define DUMP_BUFFER_BYTES ((size_t)1 << 20)
#define RECORD_PREFETCH_BYTES 512
/* Counting unfinished tasks reads a line of every worker's, so `cpu` does it this seldom. */
#define RING_SAMPLE_TASKS 128

#endif
