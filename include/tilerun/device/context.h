/* A thread block's state, and the calls of device.h that kernels make on it. */
#ifndef TILERUN_DEVICE_CONTEXT_H
#define TILERUN_DEVICE_CONTEXT_H

#include <string.h>
#include <tilerun/device.h>

#define TR_DEV_ARG_SLOTS (TR_MAX_ARGS + 2)

enum { TR_DEV_HAS_FAILED = 1, TR_DEV_HAS_DEFERRED = 2 };

/* In shared memory. A barrier lies between any write here and another thread's access. */
struct tr_dev {
    tr_dev_unit window[TR_DEV_WINDOW_UNITS]; /* a stretch of the code */
    tr_dev_arg args[TR_DEV_ARG_SLOTS];       /* with parameters added */
    tr_tensor views[TR_DEV_ARG_SLOTS];
    uint32_t layout_of[TR_DEV_ARG_SLOTS]; /* a view is usually right but for its address */
    tr_tensor no_tensor;

    /* Written by thread 0. */
    const tr_dev_launch *launch;
    uint32_t worker, place, task, arg_count, block, blocks, barriers_passed;
    uint32_t drawn, answer; /* what it found, for the others */
    uint32_t is_stopping;

    /* Thread 0's own. */
    uint32_t calls;
    int64_t looked_up_at, dispatched_at, started_at;

    /* Any thread's, by relaxed atomics. */
    uint32_t events; /* of the running kernel */
    uint32_t kept;   /* the successor that this block runs next */
};

#define TR_DEV_EACH(k, i, count)                                                                   \
    for (uint32_t i = (uint32_t)tr_dev_thread(k); i < (count); i += TR_DEV_THREADS)

TR_DEV_FN bool tr_dev_leads(tr_dev *k) { return tr_dev_thread(k) == 0; }

/* Thread 0's value, for every thread. */
TR_DEV_FN uint32_t tr_dev_broadcast(tr_dev *k, uint32_t value) {
    if (tr_dev_leads(k))
        k->answer = value;
    tr_dev_sync(k);
    value = k->answer;
    tr_dev_sync(k);
    return value;
}

/* ---- Failing ---- */

TR_DEV_COLD void tr_dev_report_error(tr_dev *k, tr_status status, const char *format, int64_t a,
                                     int64_t b, int64_t c, int64_t d) {
    tr_dev_report *report = k->launch->report;
    tr_dev_or(&k->events, TR_DEV_HAS_FAILED);
    /* Relaxed: `holds` orders it for whoever finishes the task. */
    tr_dev_store(&k->launch->states[k->task].failed, 1);
    if (!tr_dev_claim(&report->errors, 1))
        return;
    report->status = status;
    report->task = k->task;
    report->block = k->block;
    report->values[0] = a;
    report->values[1] = b;
    report->values[2] = c;
    report->values[3] = d;
    for (size_t i = 0; i + 1 < sizeof report->format && format[i]; i++)
        report->format[i] = format[i];
}

#define TR_DEV_REPORT(k, status, format, a, b, c, d, ...)                                          \
    tr_dev_report_error(k, status, format, (int64_t)(a), (int64_t)(b), (int64_t)(c), (int64_t)(d))

/* ---- Arguments ---- */

TR_DEV_FN void *tr_dev_address(int64_t value) {
    return (void *)(intptr_t)value; /* NOLINT(performance-no-int-to-ptr) */
}

TR_DEV_FN bool tr_dev_has_arg(tr_dev *k, int index, tr_arg_kind first, tr_arg_kind last,
                              const char *complaint) {
    if ((uint32_t)index >= k->arg_count)
        tr_dev_fail(k, "it asked for argument %d, but the task has %d", index, k->arg_count);
    else if (k->args[index].kind < first || k->args[index].kind > last)
        tr_dev_fail(k, complaint, index);
    else
        return true;
    return false;
}

#define TR_DEV_HAS_ARG(k, index, first, last, what)                                                \
    tr_dev_has_arg(k, index, first, last, "it asked for argument %d as " what ", which it is not")

TR_DEV_FN const tr_tensor *tr_dev_tensor(tr_dev *k, int index) {
    return TR_DEV_HAS_ARG(k, index, TR_ARG_IN, TR_ARG_NODEP, "a tensor") ? &k->views[index]
                                                                         : &k->no_tensor;
}

TR_DEV_FN int64_t tr_dev_i64(tr_dev *k, int index) {
    return TR_DEV_HAS_ARG(k, index, TR_ARG_I64, TR_ARG_I64, "tr_i64") ? k->args[index].value : 0;
}

TR_DEV_FN double tr_dev_f64(tr_dev *k, int index) {
    double value = 0;
    if (TR_DEV_HAS_ARG(k, index, TR_ARG_F64, TR_ARG_F64, "tr_f64")) {
        const int64_t bits = k->args[index].value;
        memcpy(&value, &bits, sizeof value);
    }
    return value;
}

TR_DEV_FN void *tr_dev_ptr(tr_dev *k, int index) {
    return TR_DEV_HAS_ARG(k, index, TR_ARG_PTR, TR_ARG_PTR, "tr_ptr")
               ? tr_dev_address(k->args[index].value)
               : k->no_tensor.data;
}

TR_DEV_FN const void *tr_dev_bytes(tr_dev *k, int index, size_t size) {
    if (!TR_DEV_HAS_ARG(k, index, TR_ARG_BYTES, TR_ARG_BYTES, "tr_struct"))
        return k->no_tensor.data;
    if (k->args[index].detail == size)
        return tr_dev_address(k->args[index].value);
    tr_dev_fail(k, "it asked for %d bytes of argument %d, but the task passed %d", size, index,
                k->args[index].detail);
    return k->no_tensor.data;
}

TR_DEV_FN int64_t tr_dev_dtype_size(tr_dtype dtype) {
    /* tr_dtype_size()'s table, a hexadecimal digit to a dtype. */
    return (uint32_t)dtype <= TR_U64 ? (int64_t)(0x8421842182240ULL >> 4 * dtype & 15) : 0;
}

TR_DEV_FN int tr_dev_arg_count(tr_dev *k) { return (int)k->arg_count; }
TR_DEV_FN int tr_dev_block(tr_dev *k) { return (int)k->block; }
TR_DEV_FN int tr_dev_block_count(tr_dev *k) { return (int)k->blocks; }

/* ---- Counters ---- */

/* The workers that share the running task. */
TR_DEV_FN uint32_t tr_dev_runners(const tr_dev *k) {
    return k->blocks < k->launch->worker_count ? k->blocks : k->launch->worker_count;
}

TR_DEV_FN bool tr_dev_is_signal(tr_dev *k, const int32_t *signal) {
    const bool is_usable = signal && (uintptr_t)signal % sizeof *signal == 0;
    if (!is_usable)
        tr_dev_fail(k, "a signal or a counter must be an aligned int32_t");
    return is_usable;
}

TR_DEV_FN void tr_dev_notify(tr_dev *k, int32_t *signal, tr_update update, int32_t value) {
    if (!tr_dev_is_signal(k, signal))
        return;
    /* Both pair with the acquires in tr_dev_defer() and tr_dev_settle(). */
    if (update == TR_ADD)
        tr_dev_add_acq_rel((uint32_t *)signal, (uint32_t)value);
    else
        tr_dev_store_release((uint32_t *)signal, (uint32_t)value);
}

TR_DEV_FN void tr_dev_defer(tr_dev *k, const int32_t *counter, int32_t value) {
    const tr_dev_launch *launch = k->launch;
    if (!tr_dev_is_signal(k, counter) ||
        (int32_t)tr_dev_load_acquire((const uint32_t *)counter) >= value)
        return;
    const uint32_t index = tr_dev_add(&launch->report->condition_count, 1);
    if (index >= launch->condition_room) {
        TR_DEV_REPORT(k, TR_ERR_MEMORY, "the launch has room for only %d calls of tr_dev_defer",
                      launch->condition_room, 0, 0, 0, 0);
        return;
    }
    tr_dev_or(&k->events, TR_DEV_HAS_DEFERRED);
    tr_dev_add(&launch->states[k->task].holds, 1);
    tr_dev_condition *c = &launch->conditions[index];
    c->counter = counter;
    c->value = value;
    c->record = k->place;
    c->task = k->task;
    c->runners = tr_dev_runners(k);
    tr_dev_store_release(&c->phase, TR_DEV_UNMET); /* pairs with tr_dev_settle() */
}

/* The kernel of TR_DEV_DEFER_AGAIN, for a condition that an earlier launch left unmet. */
TR_DEV_FN void tr_dev_defer_again(tr_dev *k) {
    if (tr_dev_leads(k))
        tr_dev_defer(k, (const int32_t *)k->views[0].data, (int32_t)k->args[1].value);
}

/* ---- The barrier ---- */

/* Whether a task of many blocks must give up. */
TR_DEV_FN bool tr_dev_is_called_off(tr_dev *k) {
    uint32_t *failed = &k->launch->states[k->task].failed;
    if (tr_dev_load(&k->launch->counters->stop) || tr_dev_has_trapped())
        tr_dev_store(failed, 1);
    return tr_dev_load(failed);
}

/* The queue hands a task's runners out together and in order, so they all get a worker. */
TR_DEV_FN bool tr_dev_meet(tr_dev *k) {
    tr_dev_state *state = &k->launch->states[k->task];
    if (k->blocks > k->launch->worker_count) {
        tr_dev_fail(k, "its %d blocks cannot meet at a barrier, since only %d run at once",
                    k->blocks, k->launch->worker_count);
        return false;
    }
    const uint32_t all_here = ++k->barriers_passed * k->blocks;
    tr_dev_add_acq_rel(&state->at_barrier, 1);
    for (;; tr_dev_relax()) {
        /* Read first: a block that has passed this barrier may well have returned. */
        const uint32_t returned = tr_dev_load_acquire(&state->returned);
        if ((int32_t)(tr_dev_load_acquire(&state->at_barrier) - all_here) >= 0)
            return true;
        if (tr_dev_is_called_off(k))
            return false;
        if (returned) {
            TR_DEV_REPORT(k, TR_ERR_HANG, "it waits at a barrier for a block that has returned", 0,
                          0, 0, 0, 0);
            return false;
        }
    }
}

TR_DEV_FN bool tr_dev_barrier(tr_dev *k) {
    tr_dev_sync(k);
    return k->blocks == 1 || tr_dev_broadcast(k, tr_dev_leads(k) && tr_dev_meet(k));
}

#endif
