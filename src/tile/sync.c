/* The calls of sync.h: they refuse bad arguments everywhere, and hand the rest to a simulator. */
#include "tile/check/pipes.h"

static void check_flag(tr_ctx *k, const char *function, flag_name flag, const char *site) {
    if ((unsigned)flag.from >= TR_PIPE_ALL || (unsigned)flag.to >= TR_PIPE_ALL)
        tr_fail(k, "%s at %s: a flag joins two single pipes, and %d is none", function, site,
                (int)((unsigned)flag.from >= TR_PIPE_ALL ? flag.from : flag.to));
    if (flag.from == flag.to)
        tr_fail(k, "%s at %s: a flag joins two different pipes; within %s, use tr_pipe_barrier",
                function, site, pipe_label(flag.from));
    if (flag.id < 0 || flag.id >= TR_FLAG_IDS)
        tr_fail(k,
                "%s at %s: there is no flag %d: a pair of pipes has ids 0 to %d. Reuse one that "
                "has been waited for, or use tr_pipe_barrier(k, TR_PIPE_ALL)",
                function, site, flag.id, TR_FLAG_IDS - 1);
}

void tr_set_flag_at(tr_ctx *k, tr_pipe from, tr_pipe to, int id, const char *site) {
    const flag_name flag = {from, to, id};
    check_flag(k, "tr_set_flag", flag, site);
    if (k->local.pipes)
        pipes_set_flag(k->local.pipes, k, flag, site);
}

void tr_wait_flag_at(tr_ctx *k, tr_pipe from, tr_pipe to, int id, const char *site) {
    const flag_name flag = {from, to, id};
    check_flag(k, "tr_wait_flag", flag, site);
    if (k->local.pipes)
        pipes_wait_flag(k->local.pipes, k, flag, site);
}

void tr_pipe_barrier_at(tr_ctx *k, tr_pipe pipe, const char *site) {
    if ((unsigned)pipe > TR_PIPE_ALL)
        tr_fail(k, "tr_pipe_barrier at %s: %d is no pipe", site, (int)pipe);
    if (k->local.pipes)
        pipes_barrier(k->local.pipes, pipe);
}

void tr_store_fence_at(tr_ctx *k, const char *site) {
    if (k->local.pipes)
        pipes_store_fence(k->local.pipes, k, site);
}

void tr_flush_at(tr_ctx *k, const void *address, size_t bytes, const char *site) {
    if (!address && bytes != SIZE_MAX)
        tr_fail(k, "tr_flush at %s: the address is NULL", site);
    if (k->local.pipes)
        pipes_flush(k->local.pipes, k, address, bytes);
}
