/* src/graph/signal_table.c: two kernels wait for one signal to reach 1 and 2, while two others add
 * to it. A notifier skips the lock when the bucket is not in use, and still no waiter is missed. */
byte signal;
bool lock, in_use, parked[2];

inline acquire() { atomic { !lock -> lock = true } }

/* signal_table_park() */
active [2] proctype waiter() {
    acquire();
#ifdef PLANT_LOOK_BEFORE_IN_USE
    parked[_pid] = signal <= _pid;
    in_use = true;
#else
    in_use = true;
    parked[_pid] = signal <= _pid;
#endif
    lock = false;
    !parked[_pid];
    assert(signal > _pid)
}

/* tr_notify() and take_waiters() */
active [2] proctype notifier() {
    byte now;
    signal++;
    if
    :: in_use ->
        acquire();
        now = signal;
        parked[0] = parked[0] && now < 1;
        parked[1] = parked[1] && now < 2;
#ifdef PLANT_CLEAR_WHILE_IN_USE
        in_use = false;
#else
        if :: !parked[0] && !parked[1] -> in_use = false :: else fi;
#endif
        lock = false
    :: else
    fi
}
