/* src/platform/cpu/sleep.c and seat.c: how threads sleep and are woken. The submitter publishes a
 * task, whose worker queues another. It then goes away for good, waits in the seat, or waits without
 * it. Both tasks run, the wait ends, no stall is declared, and in the end every thread sleeps.
 *
 * No fence stands between publishing work and looking for sleepers, so that store is modelled with
 * a store buffer. The protocol's one assumption is modelled too: what was stored before a short nap
 * began has arrived when it ends. */
#ifndef THREADS
#define THREADS 2
#endif
#define TASKS 2
#define FAN_OUT 2
#define QUIET_NAPS 1
#define STAND_IN THREADS /* its bell and store buffer; 0 is the submitter's */
mtype = { FREE, SUBMITTER, STANDS_IN, NO_REQUEST, TAKE, GIVE_BACK }

byte work, buffered[THREADS + 1], done;
bool bell[THREADS + 1], awaited;
bool lock, is_asleep[THREADS], was_woken[THREADS], submitter_asleep, stand_in_asleep;
byte sleepers, searchers, threads_asleep;
mtype seat = FREE, request = NO_REQUEST;
#define finished (done == TASKS)
#define has_work(me) (work + buffered[me] > 0)
#define is_needed(me) (searchers == 0 && has_work(me))

/* Every lock and read-modify-write drains the thread's own buffer. */
inline drain(who) { work = work + buffered[who]; buffered[who] = 0 }
inline acquire(me) { atomic { !lock -> lock = true; drain(me) } }
inline ring(me, whose) { atomic { drain(me); bell[whose] = true } }
inline sleep_for_ever(me) { atomic { bell[me] -> bell[me] = false; rung = true } }
inline nap(me) {
    d_step { for (k : 0 .. THREADS) { drain(k) }; k = 0 }
    d_step { rung = bell[me]; bell[me] = false }
}

active proctype memory() {
end:
    do
    :: d_step { buffered[0] -> drain(0) }
    :: d_step { buffered[1] -> drain(1) }
    :: d_step { buffered[THREADS] -> drain(THREADS) }
#if THREADS > 2
    :: d_step { buffered[2] -> drain(2) }
#endif
    od
}

inline add_sleeper(w) { d_step { is_asleep[w] = true; threads_asleep = threads_asleep + (w > 0); sleepers++ } }
inline remove_sleeper(w) {
    threads_asleep = threads_asleep - (is_asleep[w] && w > 0);
    sleepers = sleepers - is_asleep[w];
    is_asleep[w] = false
}
inline get_up(w) { d_step { remove_sleeper(w); searchers = searchers - was_woken[w]; was_woken[w] = false } }

/* pool_wake() */
inline wake(me, count) {
    if
    :: sleepers > 0 ->
        left = (count > searchers -> count - searchers : 0);
        do
        :: left == 0 -> break
        :: else ->
            acquire(me);
            atomic {
                if
                :: is_asleep[0] -> k = 0
                :: is_asleep[THREADS - 1] -> k = THREADS - 1
                :: is_asleep[THREADS / 2] -> k = THREADS / 2
                :: else -> k = THREADS
                fi;
                if
                :: k < THREADS -> remove_sleeper(k); was_woken[k] = true; searchers++
                :: else
                fi;
                lock = false
            }
            d_step { if :: k < THREADS -> bell[k] = true :: else fi; k = 0; left-- }
        od
    :: else
    fi;
    if
    :: atomic { stand_in_asleep -> stand_in_asleep = false; drain(me) }; ring(me, STAND_IN)
    :: else
    fi
}

/* worker_find_work() */
inline find(me) {
    d_step {
        found = has_work(me);
        if :: found -> drain(me); work-- :: else fi
    }
}

/* worker_search(), which gives up after any look that finds nothing. */
inline search(me) {
    d_step { drain(me); searchers++ }
    find(me);
    searchers--;
    if :: found && sleepers > 0 && has_work(me) -> wake(me, FAN_OUT) :: else fi
}

/* worker_run(), which may leave the successor in its queue. */
inline run_task(me) {
    d_step { done++; found = false; rung = finished && awaited }
    if
    :: rung -> ring(me, 0)
    :: !finished && !rung -> buffered[me]++; wake(me, 1); find(me);
        if
        :: found ->
            d_step { done++; found = false; rung = awaited }
            if :: rung -> ring(me, 0) :: else fi
        :: else
        fi
    :: else
    fi;
    rung = false
}

inline leave_seat(me) {
    d_step { drain(me); seat = FREE }
    if :: sleepers > 0 && has_work(me) -> wake(me, FAN_OUT) :: else fi
}

proctype worker(byte me) {
    byte k, left;
    bool found, rung;
    do
    :: search(me);
        if
        :: found -> run_task(me)
        :: else -> /* worker_sleep() */
            acquire(me); add_sleeper(me); lock = false;
            if
            :: is_needed(me)
            :: else ->
                acquire(me); atomic { rung = submitter_asleep; lock = false }
                if :: rung -> ring(me, 0) :: else fi;
#ifdef PLANT_NO_SECOND_LOOK
end_at_once:    sleep_for_ever(me)
#else
                nap(me);
                if
                :: rung || is_needed(me)
                :: else ->
end:                sleep_for_ever(me)
                fi
#endif
            fi;
            acquire(me); get_up(me); atomic { lock = false; rung = false }
        fi
    od
}

/* stand_in_main() */
active proctype stand_in() {
    byte k, left, quiet_naps;
    bool found, rung, sees_work, had_work;
    do
    :: sees_work = has_work(STAND_IN);
        if
        :: sees_work && (had_work || request == TAKE) -> /* stand_in_works() */
            acquire(STAND_IN);
            atomic { found = seat == FREE; seat = (found -> STANDS_IN : seat); lock = false }
            if
            :: found ->
                do
                :: request == GIVE_BACK -> break
                :: else ->
                    find(STAND_IN);
                    if :: !found && request == TAKE -> search(STAND_IN) :: else fi;
                    if :: found -> run_task(STAND_IN) :: else -> break fi
                od;
                leave_seat(STAND_IN);
                ring(STAND_IN, 0)
            :: else
            fi
        :: else
        fi;
        d_step {
            had_work = sees_work; found = false;
            quiet_naps = (sees_work -> 0 : quiet_naps + 1);
            stand_in_asleep = quiet_naps >= QUIET_NAPS || request == TAKE
        }
        if
#ifdef PLANT_NO_SECOND_LOOK
        :: quiet_naps >= QUIET_NAPS ->
#else
        :: quiet_naps > QUIET_NAPS ->
#endif
end:        sleep_for_ever(STAND_IN)
        :: else -> nap(STAND_IN)
        fi;
        d_step { quiet_naps = (rung -> 0 : quiet_naps); rung = false; sees_work = false }
    od
}

/* submitter_wait() and submitter_sleep() */
inline wait_for_tasks(may_help) {
    if :: !may_help -> request = TAKE :: else fi;
    rung = true;
    do
    :: finished -> break
    :: else ->
        if
        :: atomic { may_help && !is_seated && seat == FREE -> drain(0); seat = SUBMITTER; is_seated = true }
        :: atomic { may_help && !is_seated && seat != FREE -> drain(0) }; request = GIVE_BACK
        :: else
        fi;
        was_rung = rung;
        do
        :: is_seated && !finished -> search(0); if :: found -> run_task(0) :: else -> break fi
        :: else -> break
        od;
        if :: !may_help && !has_rung -> ring(0, STAND_IN); has_rung = true :: else fi;

        d_step { drain(0); awaited = true }
        acquire(0);
#ifdef PLANT_STAND_IN_OVERLOOKED
        all_asleep = threads_asleep == THREADS - 1;
#else
        all_asleep = threads_asleep == THREADS - 1 && seat != STANDS_IN;
#endif
        found = has_work(0);
        if
        :: finished -> lock = false
        :: else ->
            assert(!all_asleep || found); /* or it would declare a stall */
            submitter_asleep = true;
            if :: is_seated -> add_sleeper(0) :: else fi;
            lock = false;
            if :: !is_seated && found -> wake(0, 1); ring(0, STAND_IN) :: else fi;
            if
            :: is_seated && is_needed(0) -> rung = true
            :: else -> if :: was_rung -> nap(0) :: else -> sleep_for_ever(0) fi
            fi;
            acquire(0); submitter_asleep = false; get_up(0); lock = false
        fi;
        d_step { found = false; all_asleep = false; was_rung = false }
    od;
    request = NO_REQUEST;
    if :: is_seated -> leave_seat(0) :: else fi
}

init {
    byte k, left;
    bool found, rung, was_rung, has_rung, is_seated, all_asleep, helps;
    atomic { for (k : 1 .. THREADS - 1) { run worker(k) }; k = 0 }
    buffered[0]++;
    wake(0, 1);
    if
    :: true
    :: true -> if :: helps = true :: helps = false fi; wait_for_tasks(helps)
    fi;
    timeout; /* every thread sleeps */
    assert(finished)
}
