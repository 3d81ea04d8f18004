/* A stack of its own that any thread can enter, and that hands control back to that thread. */
#ifndef TILERUN_BASE_FIBER_H
#define TILERUN_BASE_FIBER_H

#include <stdbool.h>
#include <stddef.h>

#ifdef TILERUN_MINIMAL
#include <ucontext.h>
typedef ucontext_t resume_point;
#else
typedef void *resume_point;
#endif

typedef struct fiber {
    resume_point inside, outside;
    void (*entry)(void *); /* must never return */
    void *argument;
    char *stack; /* its lowest byte, just above the guard */
    size_t stack_bytes;
    /* What the sanitizers need to follow a switch. */
    void *tsan_inside, *tsan_outside;
    const void *outside_stack;
    size_t outside_stack_bytes;
} fiber;

/* The first fiber_enter() calls entry(argument). Returns false if there is no memory. */
bool fiber_create(fiber *f, size_t stack_bytes, void (*entry)(void *), void *argument);
void fiber_destroy(fiber *f);

/* From outside: drops the fiber's frames, so that it next starts at its entry again. */
void fiber_restart(fiber *f);

/* fiber_enter() returns when the fiber calls fiber_leave(), which returns at the next entry. */
void fiber_enter(fiber *f);
void fiber_leave(fiber *f);

#endif
