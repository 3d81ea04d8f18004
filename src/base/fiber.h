/* A stack of its own that any thread can enter, and that hands control back to that thread. */
#ifndef TILERUN_BASE_FIBER_H
#define TILERUN_BASE_FIBER_H

#include <stdbool.h>
#include <stddef.h>
#include <tilerun/kernel.h>

typedef struct fiber {
    void *inside, *outside; /* stack pointers, saved */
    char *stack;            /* its lowest byte, just above the guard */
    size_t stack_bytes;
    /* What the sanitizers need to follow a switch. */
    void (*fn)(tr_ctx *);
    tr_ctx *argument;
    void *tsan_fiber;
    const void *outside_stack;
    size_t outside_stack_bytes;
} fiber;

/* Returns false if there is no memory. */
bool fiber_create(fiber *f, size_t stack_bytes);
void fiber_destroy(fiber *f);

/* The first calls fn(argument) on the fiber; the second makes its fiber_suspend() return. Both
 * come back when that function returns or suspends. */
void fiber_call(fiber *f, void (*fn)(tr_ctx *), tr_ctx *argument);
void fiber_resume(fiber *f);
void fiber_suspend(fiber *f);

/* Drops the frames of a suspended fiber, so that it can be called again. */
void fiber_discard(fiber *f);

#endif
