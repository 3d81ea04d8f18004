/* Runs an example with one slot, with two, and with the same kernels left to automatic sync. */
#ifndef TILERUN_EXAMPLES_DOUBLE_BUFFERED_COMPARE_H
#define TILERUN_EXAMPLES_DOUBLE_BUFFERED_COMPARE_H

#include "../example.h"

typedef struct sync_style {
    const char *name;
    int slots;
    bool manual;
} sync_style;

#define KERNEL(function, kind, style)                                                              \
    (&(tr_kernel){                                                                                 \
        .name = #function, .fn = (function), .core = (kind), .manual_sync = (style).manual})

/* For examples that are about the chips: a2a3sim, unless TILERUN_PLATFORM names another. */
static inline tr_runtime *open_simulator(void) {
    const char *chosen = getenv("TILERUN_PLATFORM");
    tr_runtime *rt;
    check(NULL, tr_open(&(tr_options){.platform = chosen && *chosen ? NULL : "a2a3sim"}, &rt));
    return rt;
}

/* `run` submits its tasks, waits for them and returns its error. Returns the exit status. */
static inline int compare_styles(double (*run)(tr_runtime *, sync_style), double tolerance) {
    static const sync_style styles[] = {{"manual sync, one slot", 1, true},
                                        {"manual sync, two slots", 2, true},
                                        {"automatic sync, two slots", 2, false}};
    double error = 0;
    for (size_t i = 0; i < sizeof styles / sizeof *styles; i++) {
        tr_runtime *rt = open_simulator();
        error = worse(error, run(rt, styles[i]));
        const int64_t ns = tr_get_stats(rt).modelled_ns;
        if (ns > 0)
            printf("%-26s %8.1f us modelled\n", styles[i].name, (double)ns * 1e-3);
        tr_close(rt);
    }
    const bool right = error < tolerance;
    printf("%s: error %.1e against f64\n", right ? "ok" : "WRONG", error);
    return !right;
}

#endif
