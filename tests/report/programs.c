/* usage: programs NAME [TASKS]. Programs built to deserve each verdict, and a few odd ones. */
#include <tilerun/ranks.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void nothing(tr_ctx *k) { (void)k; }

/* Long on the host and in the model alike. */
static void work(tr_ctx *k) {
    static int32_t never_raised;
    for (int i = 0; i < 500; i++)
        tr_test(k, &never_raised, TR_GE, 1);
    nanosleep(&(struct timespec){0, tr_arg_i64(k, 1)}, NULL);
}

static void meet(tr_ctx *k) { tr_barrier(k); }

static void spin_until_killed(tr_ctx *k) {
    (void)k;
    kill(getppid(), SIGTERM);
    for (;;)
        pause();
}

static tr_status block_on_each_rank(tr_runtime *rt, void *unused) {
    (void)unused;
    static const tr_kernel kernel = {.name = "meet", .fn = meet};
    return tr_submit(rt, &(tr_task){.kernel = &kernel, .blocks = 8, .sync_start = true});
}

int main(int argc, char **argv) {
    static const char *const odd[] = {"a\"b,c", "</script><b>&amp;", "=1+1\n\\", "größe\xff"};
    static uint16_t cells[256][32];
    const char *name = argc > 1 ? argv[1] : "";
    const long count = argc > 2 ? strtol(argv[2], NULL, 10) : 4;
    const bool is_chain = !strcmp(name, "dependencies") || !strcmp(name, "names");
    const bool is_long = !strcmp(name, "dependencies") || !strcmp(name, "kernels");
    if (!strcmp(name, "ranks"))
        return tr_run_ranks(NULL, block_on_each_rank, NULL) != TR_OK;
    tr_runtime *rt;
    if (tr_open(NULL, &rt) != TR_OK)
        return 1;
    const bool on_cpu = !strcmp(tr_get_stats(rt).platform, "cpu");
    cells[0][1] = 0x3fc0; /* 1.5 */
    for (long i = 0; i < count; i++) {
        const tr_tensor row = tr_wrap(cells[is_chain ? 0 : i % 256], TR_BF16, TR_SHAPE(2, 3));
        const tr_tensor view = tr_transpose(row, 0, 1);
        const tr_kernel kernel = {.name = strcmp(name, "names") ? name : odd[i % 4],
                                  .fn = is_long ? work : nothing};
        if (!strcmp(name, "waits") && i % 4 == 0)
            tr_wait(rt);
        if (on_cpu && !strcmp(name, "submitter"))
            nanosleep(&(struct timespec){0, 5000000}, NULL);
        tr_submit(rt, &(tr_task){.kernel = &kernel,
                                 TR_ARGS(tr_inout(&view), tr_i64(on_cpu ? 5000000 : 0)),
                                 .blocks = strcmp(name, "scheduler") ? 1 : 200});
    }
    if (!strcmp(name, "spins") && tr_wait(rt) == TR_OK)
        tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){.name = "spin", .fn = spin_until_killed}});
    const tr_status status = tr_wait(rt);
    tr_close(rt);
    return status != TR_OK;
}
