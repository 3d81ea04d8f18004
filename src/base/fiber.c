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

static void begin(fiber *f) {
    WITH_ASAN(__sanitizer_finish_switch_fiber(NULL, &f->outside_stack, &f->outside_stack_bytes));
    f->entry(f->argument);
}

#ifdef TILERUN_MINIMAL

/* makecontext() passes only ints. */
static void begin_from_halves(unsigned high, unsigned low) {
    begin((fiber *)((uintptr_t)high << 32 | low));
}

static void prepare(fiber *f) {
    getcontext(&f->inside);
    f->inside.uc_stack = (stack_t){.ss_sp = f->stack, .ss_size = f->stack_bytes};
    f->inside.uc_link = NULL;
    makecontext(&f->inside, (void (*)(void))begin_from_halves, 2, (unsigned)((uintptr_t)f >> 32),
                (unsigned)(uintptr_t)f);
}

#define JUMP_IN(f) swapcontext(&(f)->outside, &(f)->inside)
#define JUMP_OUT(f) swapcontext(&(f)->inside, &(f)->outside)

#else

/* Boost.Context's switch has C linkage but only a C++ header. */
typedef struct transfer {
    void *from, *data;
} transfer;
transfer jump_fcontext(void *to, void *data);
void *make_fcontext(void *stack_top, size_t size, void (*fn)(transfer));

static void begin_from_transfer(transfer t) {
    fiber *f = t.data;
    f->outside = t.from;
    begin(f);
}

static void prepare(fiber *f) {
    f->inside = make_fcontext(f->stack + f->stack_bytes, f->stack_bytes, begin_from_transfer);
}

#define JUMP_IN(f) ((f)->inside = jump_fcontext((f)->inside, f).from)
#define JUMP_OUT(f) ((f)->outside = jump_fcontext((f)->outside, NULL).from)

#endif

static void start_afresh(fiber *f) {
    WITH_TSAN(f->tsan_inside = __tsan_create_fiber(0));
    prepare(f);
}

static void drop_frames(fiber *f) {
    WITH_ASAN(ASAN_UNPOISON_MEMORY_REGION(f->stack, f->stack_bytes));
    WITH_TSAN(__tsan_destroy_fiber(f->tsan_inside));
    (void)f;
}

bool fiber_create(fiber *f, size_t stack_bytes, void (*entry)(void *), void *argument) {
    stack_bytes = round_up(stack_bytes, (size_t)sysconf(_SC_PAGESIZE));
    char *guard = mmap(NULL, STACK_GUARD_BYTES + stack_bytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED)
        return false;
    if (mprotect(guard + STACK_GUARD_BYTES, stack_bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(guard, STACK_GUARD_BYTES + stack_bytes);
        return false;
    }
    *f = (fiber){.entry = entry,
                 .argument = argument,
                 .stack = guard + STACK_GUARD_BYTES,
                 .stack_bytes = stack_bytes};
    start_afresh(f);
    return true;
}

void fiber_destroy(fiber *f) {
    drop_frames(f);
    munmap(f->stack - STACK_GUARD_BYTES, STACK_GUARD_BYTES + f->stack_bytes);
}

void fiber_restart(fiber *f) {
    drop_frames(f);
    start_afresh(f);
}

void fiber_enter(fiber *f) {
    WITH_ASAN(void *saved; __sanitizer_start_switch_fiber(&saved, f->stack, f->stack_bytes));
    WITH_TSAN(f->tsan_outside = __tsan_get_current_fiber());
    WITH_TSAN(__tsan_switch_to_fiber(f->tsan_inside, 0));
    JUMP_IN(f);
    WITH_ASAN(__sanitizer_finish_switch_fiber(saved, NULL, NULL));
}

void fiber_leave(fiber *f) {
    WITH_ASAN(void *saved);
    WITH_ASAN(__sanitizer_start_switch_fiber(&saved, f->outside_stack, f->outside_stack_bytes));
    WITH_TSAN(__tsan_switch_to_fiber(f->tsan_outside, 0));
    JUMP_OUT(f);
    WITH_ASAN(__sanitizer_finish_switch_fiber(saved, &f->outside_stack, &f->outside_stack_bytes));
}
