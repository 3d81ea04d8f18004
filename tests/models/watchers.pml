/* src/graph/task.c and task_ring.c: the gate of a task and its list of watchers, which serves as its
 * list of successors. Five tasks go through three slots on two workers, and any one of them may fail.
 * Each task completes once, after its predecessors, and runs its kernel unless one of those failed.
 * A submitter that sleeps on a gate is woken. */
#define SLOTS 3
#define TASKS 5
#define NONE 255
#define slot_of(task) ((task) % SLOTS)
#define lap_of(task) ((task) / SLOTS + 1)
/* Each task follows the two before it. */
#define edge_count(task) ((task) < 2 -> (task) : 2)
#define predecessor(task, i) ((task) - edge_count(task) + (i))

/* One word in the code, so it is read and written in single steps. */
typedef Gate { byte lap, watcher = NONE; bool finished, failed, awaited }
Gate gate[SLOTS];
byte occupant[SLOTS], next[SLOTS], unchecked[SLOTS];
bool failed[SLOTS], ready[SLOTS];
byte published, admitted, faulty;
bool bell, completed[TASKS];

inline load_gate(s) {
    atomic {
        seen.lap = gate[s].lap; seen.watcher = gate[s].watcher; seen.finished = gate[s].finished;
        seen.failed = gate[s].failed; seen.awaited = gate[s].awaited
    }
}
#define gate_is_as_seen(s) (gate[s].lap == seen.lap && gate[s].watcher == seen.watcher && \
                            gate[s].finished == seen.finished && gate[s].awaited == seen.awaited)
#ifdef PLANT_NO_LAP
#define is_open(task) (!seen.finished)
#else
#define is_open(task) (seen.lap == lap_of(task) && !seen.finished)
#endif
#ifdef PLANT_BLIND_WATCH
#define may_watch(s) true
#else
#define may_watch(s) gate_is_as_seen(s)
#endif

/* task_advance() */
inline advance(t) {
    left = unchecked[t];
    do
    :: left == 0 -> atomic { assert(!ready[t]); ready[t] = true }; break
    :: else ->
        before = predecessor(occupant[t], left - 1);
        load_gate(slot_of(before));
        if
        :: is_open(before) ->
            atomic { unchecked[t] = left - 1; next[t] = seen.watcher }
            if
            :: atomic { may_watch(slot_of(before)) -> gate[slot_of(before)].watcher = t }; break
            :: else
            fi
        :: else ->
            if
            :: seen.lap == lap_of(before) && seen.failed -> failed[t] = true
            :: else
            fi;
            left--
        fi
    od;
    atomic {
        left = 0; before = 0;
        seen.lap = 0; seen.watcher = NONE; seen.finished = 0; seen.failed = 0; seen.awaited = 0
    }
}

active [2] proctype worker() {
    Gate seen;
    byte slot, left, before, watcher, older;
    bool has_failed, wakes;
end:
    do
    /* task_ring_admit() */
    :: atomic { admitted < published -> slot = slot_of(admitted); admitted++ }; advance(slot)
    :: atomic {
            ready[0] || ready[1] || ready[2] ->
            if :: ready[0] -> slot = 0 :: ready[1] -> slot = 1 :: ready[2] -> slot = 2 fi;
            ready[slot] = false
        };
        atomic {
            assert(!completed[occupant[slot]]);
            assert(occupant[slot] < 1 || completed[occupant[slot] - 1]);
            assert(occupant[slot] < 2 || completed[occupant[slot] - 2]);
            assert(failed[slot] == (occupant[slot] > faulty));
            completed[occupant[slot]] = true;
            has_failed = occupant[slot] >= faulty
        }
        /* task_complete() */
        atomic {
            watcher = gate[slot].watcher; wakes = gate[slot].awaited;
            gate[slot].watcher = NONE; gate[slot].awaited = false;
            gate[slot].finished = true; gate[slot].failed = has_failed
        }
        do
        :: watcher == NONE -> break
        :: else ->
            older = next[watcher];
            if :: has_failed -> failed[watcher] = true :: else fi;
            advance(watcher);
            watcher = older
        od;
        atomic { bell = bell || wakes; wakes = false; has_failed = false; older = 0; slot = 0 }
    od
}

/* task_await(), and the look in submitter_sleep() */
inline await(s) {
    do
    :: gate[s].finished -> break
    :: else ->
        gate[s].awaited = true;
        if
        :: gate[s].finished
        :: else -> atomic { bell -> bell = false }
        fi
    od
}

active proctype submitter() {
    byte task, slot, later;
    select (faulty : 0 .. TASKS);
    for (task : 0 .. TASKS - 1) {
        slot = slot_of(task);
        if
        :: task >= SLOTS ->
            await(slot);
#ifndef PLANT_FORGOTTEN_FAILURE
            /* fail_successors() */
            if
            :: gate[slot].failed ->
                for (later : 1 .. 2) { failed[slot_of(task + later)] = true }
            :: else
            fi
#endif
        :: else
        fi;
        /* task_ring_publish() */
        atomic { occupant[slot] = task; unchecked[slot] = edge_count(task); failed[slot] = false }
        atomic {
            gate[slot].lap = lap_of(task); gate[slot].watcher = NONE; gate[slot].finished = false;
            gate[slot].failed = false; gate[slot].awaited = false
        }
        published++
    }
    await(slot_of(TASKS - 1))
}
