#include "base/fiber.h"

#include "base/tuning.h"
#include "base/vector.h"

#include <sys/mman.h>
#include <unistd.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define HAS_ASAN
#define WITH_ASAN(...) __VA_ARGS__
#else
#define WITH_ASAN(...)
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define WITH_TSAN(...) __VA_ARGS__
#else
#define WITH_TSAN(...)
#endif

/* In stack_switch.S. When `fn` returns, stack_call() goes on with whatever is at *saved by then. */
void stack_call(void **saved, void *stack_top, void (*fn)(tr_ctx *), tr_ctx *argument);
void stack_switch(void **saved, void *to);

bool fiber_create(fiber *f, size_t stack_bytes) {
    stack_bytes = round_up(stack_bytes, (size_t)sysconf(_SC_PAGESIZE));
    char *guard = mmap(NULL, STACK_GUARD_BYTES + stack_bytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED)
        return false;
    if (mprotect(guard + STACK_GUARD_BYTES, stack_bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(guard, STACK_GUARD_BYTES + stack_bytes);
        return false;
    }
    *f = (fiber){.stack = guard + STACK_GUARD_BYTES, .stack_bytes = stack_bytes};
    WITH_TSAN(f->tsan_fiber = __tsan_create_fiber(0));
    return true;
}

OFF_PATH void fiber_discard(fiber *f) {
    WITH_ASAN(ASAN_UNPOISON_MEMORY_REGION(f->stack, f->stack_bytes));
    WITH_TSAN(__tsan_destroy_fiber(f->tsan_fiber); f->tsan_fiber = __tsan_create_fiber(0));
    (void)f;
}

void fiber_destroy(fiber *f) {
    WITH_TSAN(__tsan_destroy_fiber(f->tsan_fiber));
    munmap(f->stack - STACK_GUARD_BYTES, STACK_GUARD_BYTES + f->stack_bytes);
}

#ifdef HAS_ASAN
static void call_announced(tr_ctx *fiber_in_disguise) {
    fiber *f = (fiber *)fiber_in_disguise;
    __sanitizer_finish_switch_fiber(NULL, &f->outside_stack, &f->outside_stack_bytes);
    f->fn(f->argument);
    __sanitizer_start_switch_fiber(NULL, f->outside_stack, f->outside_stack_bytes);
}
#endif

/* With no function, resumes. */
static inline void enter(fiber *f, void (*fn)(tr_ctx *), tr_ctx *argument) {
    WITH_ASAN(void *saved; __sanitizer_start_switch_fiber(&saved, f->stack, f->stack_bytes));
    WITH_TSAN(void *outside = __tsan_get_current_fiber(); __tsan_switch_to_fiber(f->tsan_fiber, 0));
    if (fn) {
        WITH_ASAN(f->fn = fn; f->argument = argument; fn = call_announced; argument = (tr_ctx *)f);
        stack_call(&f->outside, f->stack + f->stack_bytes, fn, argument);
    } else {
        stack_switch(&f->outside, f->inside);
    }
    WITH_TSAN(__tsan_switch_to_fiber(outside, 0));
    WITH_ASAN(__sanitizer_finish_switch_fiber(saved, NULL, NULL));
}

void fiber_call(fiber *f, void (*fn)(tr_ctx *), tr_ctx *argument) { enter(f, fn, argument); }
void fiber_resume(fiber *f) { enter(f, NULL, NULL); }

void fiber_suspend(fiber *f) {
    WITH_ASAN(void *saved);
    WITH_ASAN(__sanitizer_start_switch_fiber(&saved, f->outside_stack, f->outside_stack_bytes));
    stack_switch(&f->inside, f->outside);
    WITH_ASAN(__sanitizer_finish_switch_fiber(saved, &f->outside_stack, &f->outside_stack_bytes));
}
