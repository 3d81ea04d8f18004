/* The flags that a kernel has set and not yet waited for. */
#ifndef TILERUN_TILE_CHECK_FLAGS_H
#define TILERUN_TILE_CHECK_FLAGS_H

#include "tile/check/findings.h"
#include "tile/check/timeline.h"

typedef struct flag_name {
    tr_pipe from, to;
    int id;
} flag_name;

typedef struct raised_flag {
    flag_name name;
    const char *site;
    moment fires;
    access_number scalar_accesses; /* the last of S before the set */
} raised_flag;

/* Oldest first. Kernels keep only a few raised, so a list beats a table that needs clearing. */
typedef VECTOR(raised_flag) raised_flags;

/* Without findings, these two overlook misuse. The first returns false if there is no memory. */
bool flags_set(raised_flags *flags, timeline *t, findings *f, tr_ctx *k, flag_name name,
               const char *site);
void flags_wait(raised_flags *flags, timeline *t, findings *f, tr_ctx *k, flag_name name,
                const char *site);

/* Fails the task if the flag is raised, since the call `user` is about to use it. */
void flags_claim(const raised_flags *flags, tr_ctx *k, flag_name name, const char *user,
                 const char *site);

/* Fails the task if a flag is still raised. */
void flags_check_clear(const raised_flags *flags, tr_ctx *k);

/* An id that a new flag between these pipes could take, or -1. */
int flags_free_id(const raised_flags *flags, tr_pipe from, tr_pipe to);

#define FLAG_ARGUMENTS "(k, TR_PIPE_%s, TR_PIPE_%s, %d)"
#define FLAG_VALUES(name) pipe_label((name).from), pipe_label((name).to), (name).id

#endif
