/* The calls of device.h that kernels make. */
#ifndef TILERUN_DEVICE_CONTEXT_H
#define TILERUN_DEVICE_CONTEXT_H

#include <string.h>
#include <tilerun/device.h>

#define TR_DEV_EACH(i, count)                                                                      \
    TR_DEV_ROLLED for (uint32_t i = (uint32_t)tr_dev_thread(NULL); (i) < (count);                  \
                       (i) += TR_DEV_THREADS)

/* The last thread does a block's chores, since small kernels keep the first warp busy. */
TR_DEV_FN bool tr_dev_leads(void) { return tr_dev_thread(NULL) == TR_DEV_THREADS - 1; }

/* The leading thread's value, for every thread. */
TR_DEV_FN uint32_t tr_dev_broadcast(uint32_t value) {
    if (tr_dev_leads())
        tr_dev_here()->answer = value;
    tr_dev_sync(NULL);
    value = tr_dev_here()->answer;
    tr_dev_sync(NULL);
    return value;
}

/* Where a record is: in the window, and in the code. */
TR_DEV_FN uint32_t tr_dev_index(const tr_dev *k) {
    return (uint32_t)((const tr_dev_unit *)k - tr_dev_here()->window);
}
TR_DEV_FN uint32_t tr_dev_place(const tr_dev *k) {
    return tr_dev_here()->window_place + tr_dev_index(k);
}

TR_DEV_FN const tr_dev_arg *tr_dev_arg_at(const tr_dev *k, int index) {
    return &((const tr_dev_unit *)(k + 1))[index].arg;
}
TR_DEV_FN const tr_tensor *tr_dev_view_at(const tr_dev *k, int index) {
    const tr_dev_arg *arg = tr_dev_arg_at(k, index);
    return (const tr_tensor *)((const char *)arg + arg->detail); /* see tr_dev_unpack() */
}

/* ---- Failing ---- */

TR_DEV_COLD void tr_dev_report_error(tr_dev *k, tr_status status, const char *format, int64_t a,
                                     int64_t b, int64_t c, int64_t d) {
    tr_dev_report *report = tr_dev_here()->launch->report;
    tr_dev_or(&k->events, TR_DEV_HAS_FAILED);
    /* Relaxed: `holds` orders it for whoever finishes the task. */
    tr_dev_store(&tr_dev_here()->launch->states[k->task].failed, 1);
    if (!tr_dev_claim(&report->errors, 1))
        return;
    report->status = status;
    report->task = k->task;
    report->block = tr_dev_here()->block;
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

TR_DEV_FN void *tr_dev_address(int64_t value) { return (void *)(intptr_t)value; }

TR_DEV_FN bool tr_dev_has_arg(tr_dev *k, int index, tr_arg_kind first, tr_arg_kind last,
                              const char *complaint) {
    const bool exists = (uint32_t)index < k->arg_count;
    /* With no branch before it, this load goes out beside that of the count. */
    const uint32_t kind = tr_dev_arg_at(k, (uint32_t)index < TR_MAX_ARGS ? index : 0)->kind;
    if (__builtin_expect(exists & (kind - first <= (uint32_t)(last - first)), true))
        return true;
    tr_dev_fail(k, exists ? complaint : "it asked for argument %d, but the task has %d", index,
                k->arg_count);
    return false;
}

#define TR_DEV_HAS_ARG(k, index, first, last, what)                                                \
    tr_dev_has_arg(k, index, first, last, "it asked for argument %d as " what ", which it is not")

TR_DEV_FN const tr_tensor *tr_dev_tensor(tr_dev *k, int index) {
    return TR_DEV_HAS_ARG(k, index, TR_ARG_IN, TR_ARG_NODEP, "a tensor")
               ? tr_dev_view_at(k, index)
               : &tr_dev_here()->no_tensor;
}

TR_DEV_FN int64_t tr_dev_i64(tr_dev *k, int index) {
    return TR_DEV_HAS_ARG(k, index, TR_ARG_I64, TR_ARG_I64, "tr_i64")
               ? tr_dev_arg_at(k, index)->value
               : 0;
}

TR_DEV_FN double tr_dev_f64(tr_dev *k, int index) {
    double value = 0;
    if (TR_DEV_HAS_ARG(k, index, TR_ARG_F64, TR_ARG_F64, "tr_f64")) {
        const int64_t bits = tr_dev_arg_at(k, index)->value;
        memcpy(&value, &bits, sizeof value);
    }
    return value;
}

TR_DEV_FN void *tr_dev_ptr(tr_dev *k, int index) {
    return TR_DEV_HAS_ARG(k, index, TR_ARG_PTR, TR_ARG_PTR, "tr_ptr")
               ? tr_dev_address(tr_dev_arg_at(k, index)->value)
               : tr_dev_here()->no_tensor.data;
}

TR_DEV_FN const void *tr_dev_bytes(tr_dev *k, int index, size_t size) {
    if (!TR_DEV_HAS_ARG(k, index, TR_ARG_BYTES, TR_ARG_BYTES, "tr_struct"))
        return tr_dev_here()->no_tensor.data;
    if (tr_dev_arg_at(k, index)->detail == size)
        return tr_dev_address(tr_dev_arg_at(k, index)->value);
    tr_dev_fail(k, "it asked for %d bytes of argument %d, but the task passed %d", size, index,
                tr_dev_arg_at(k, index)->detail);
    return tr_dev_here()->no_tensor.data;
}

TR_DEV_FN int64_t tr_dev_dtype_size(tr_dtype dtype) {
    /* tr_dtype_size()'s table, a hexadecimal digit to a dtype. */
    return (uint32_t)dtype <= TR_U64 ? (int64_t)(0x8421842182240ULL >> 4 * dtype & 15) : 0;
}

TR_DEV_FN int tr_dev_arg_count(tr_dev *k) { return (int)k->arg_count; }
TR_DEV_FN int tr_dev_block(__attribute__((unused)) tr_dev *k) { return (int)tr_dev_here()->block; }
TR_DEV_FN int tr_dev_block_count(tr_dev *k) { return (int)k->blocks; }

/* ---- Counters ---- */

/* The workers that share the running task. */
TR_DEV_FN uint32_t tr_dev_runners(const tr_dev *k) {
    const uint32_t workers = tr_dev_here()->launch->worker_count;
    return k->blocks < workers ? k->blocks : workers;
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
        tr_dev_add_release((uint32_t *)signal, (uint32_t)value);
    else
        tr_dev_store_release((uint32_t *)signal, (uint32_t)value);
}

TR_DEV_FN void tr_dev_defer(tr_dev *k, const int32_t *counter, int32_t value) {
    const tr_dev_launch *launch = tr_dev_here()->launch;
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
    c->record = tr_dev_place(k);
    c->task = k->task;
    c->runners = tr_dev_runners(k);
    tr_dev_store_release(&c->phase, TR_DEV_UNMET); /* pairs with tr_dev_settle() */
}

/* The kernel of TR_DEV_DEFER_AGAIN, for a condition that an earlier launch left unmet. */
TR_DEV_FN void tr_dev_defer_again(tr_dev *k) {
    if (tr_dev_leads())
        tr_dev_defer(k, (const int32_t *)tr_dev_view_at(k, 0)->data,
                     (int32_t)tr_dev_arg_at(k, 1)->value);
}

/* ---- The barrier ---- */

/* Whether a task of many blocks must give up. */
TR_DEV_FN bool tr_dev_is_called_off(tr_dev *k) {
    uint32_t *failed = &tr_dev_here()->launch->states[k->task].failed;
    if (tr_dev_load(&tr_dev_here()->launch->counters->stop) || tr_dev_has_trapped())
        tr_dev_store(failed, 1);
    return tr_dev_load(failed);
}

/* The queue hands a task's runners out together and in order, so they all get a worker. */
TR_DEV_FN bool tr_dev_meet(tr_dev *k) {
    tr_dev_state *state = &tr_dev_here()->launch->states[k->task];
    if (k->blocks > tr_dev_here()->launch->worker_count) {
        tr_dev_fail(k, "its %d blocks cannot meet at a barrier, since only %d run at once",
                    k->blocks, tr_dev_here()->launch->worker_count);
        return false;
    }
    const uint32_t all_here = ++tr_dev_here()->barriers_passed * k->blocks;
    tr_dev_add_release(&state->at_barrier, 1); /* pairs with the acquire below, in other blocks */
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
    return k->blocks == 1 || tr_dev_broadcast(tr_dev_leads() && tr_dev_meet(k));
}

#endif
