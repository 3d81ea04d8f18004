/* One core's pipes, for the kernel that it is running: when each instruction would run, and
 * whether anything orders two that touch the same bytes. */
#ifndef TILERUN_TILE_CHECK_PIPES_H
#define TILERUN_TILE_CHECK_PIPES_H

#include "graph/observer.h"
#include "tile/check/findings.h"
#include "tile/check/flags.h"
#include "tile/check/issued.h"
#include "tile/check/spans.h"
#include "tile/chip.h"

typedef struct pipes pipes;
struct meter;

/* Without findings it only keeps time. Returns NULL if there is no memory. */
pipes *pipes_create(const chip_spec *chip, findings *f);
void pipes_destroy(pipes *p);

/* All of these run on the kernel's fiber, and may fail its task. A kernel that fails gets no
 * pipes_end(). Times are virtual nanoseconds since the kernel began. */
void pipes_begin(pipes *p, tr_ctx *k, struct meter *m);                 /* the meter may be NULL */
void pipes_notice_poll(pipes *p, tr_ctx *k, const issued *instruction); /* others may run */
void pipes_issue(pipes *p, tr_ctx *k, const issued *instruction);

/* The calls of sync.h, with valid arguments. */
void pipes_set_flag(pipes *p, tr_ctx *k, flag_name flag, const char *site);
void pipes_wait_flag(pipes *p, tr_ctx *k, flag_name flag, const char *site);
void pipes_barrier(pipes *p, tr_pipe pipe);
void pipes_store_fence(pipes *p, tr_ctx *k, const char *site);
void pipes_flush(pipes *p, tr_ctx *k, const void *address, size_t bytes);

/* Nanoseconds since the kernel began. Looking takes time, so that a loop that waits for it ends. */
double pipes_read_clock(pipes *p);

/* Before a put or fetch uses a flag of its own. */
void pipes_claim_flag(pipes *p, tr_ctx *k, flag_name flag, const char *user, const char *site);

/* Before the scalar unit hands these accesses to the DMA engine. */
void pipes_check_copy(pipes *p, tr_ctx *k, const issued *copy);

/* Returns when that use of a signal happens. For SIGNAL_SEEN, `now` is when the wait ended. */
double pipes_signal(pipes *p, tr_ctx *k, const int32_t *signal, signal_use use, const char *site,
                    double now);

/* With manual sync, the number of the next instruction's first access; otherwise 0. */
access_number pipes_next_access(const pipes *p);

/* With manual sync, the transfers that come before the signal that is being sent, and the scalar
 * stores that do not. */
const moment *pipes_landed(const pipes *p);
const span_set *pipes_unflushed(const pipes *p);

/* Returns when every pipe has drained. */
double pipes_end(pipes *p, tr_ctx *k);

#endif
