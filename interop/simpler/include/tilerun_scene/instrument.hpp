/* The hooks that -fsanitize=thread makes a kernel call before each load and store. This file is
 * included ahead of such a kernel, and no sanitizer runtime is linked.
 *
 * Volatile and atomic accesses always count. Plain ones do with TR_SCENE_CHECK_PLAIN. */
#pragma once

#include <tilerun_scene/access.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses) */
#ifdef __clang__
#define TR_UNSEEN disable_sanitizer_instrumentation
#else
#define TR_UNSEEN no_sanitize("thread")
#endif
#define TR_HOOK extern "C" __attribute__((weak, visibility("hidden"), TR_UNSEEN))

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];
static tr_scene_image tr_scene_own_image = {__ehdr_start, _end, nullptr};

#define TR_NOTE(address, bytes, manner)                                                            \
    tr_scene_access(&tr_scene_own_image, __builtin_return_address(0), address, bytes, manner)
#ifdef TR_SCENE_CHECK_PLAIN
#define TR_NOTE_PLAIN TR_NOTE
#else
#define TR_NOTE_PLAIN(...)
#endif

#define TR_HOOKS_OF_SIZE(verb, manner, n)                                                          \
    TR_HOOK void __tsan_##verb##n(void *p) { TR_NOTE_PLAIN(p, n, manner); }                        \
    TR_HOOK void __tsan_volatile_##verb##n(void *p) { TR_NOTE(p, n, manner | TR_SCENE_VOLATILE); } \
    TR_HOOK void __tsan_unaligned_##verb##n(void *) __attribute__((alias("__tsan_" #verb #n)));    \
    TR_HOOK void __tsan_unaligned_volatile_##verb##n(void *)                                       \
        __attribute__((alias("__tsan_volatile_" #verb #n)));
#define TR_HOOKS(verb, manner)                                                                     \
    TR_HOOKS_OF_SIZE(verb, manner, 1)                                                              \
    TR_HOOKS_OF_SIZE(verb, manner, 2)                                                              \
    TR_HOOKS_OF_SIZE(verb, manner, 4)                                                              \
    TR_HOOKS_OF_SIZE(verb, manner, 8)                                                              \
    TR_HOOKS_OF_SIZE(verb, manner, 16)                                                             \
    TR_HOOK void __tsan_##verb##_range(void *p, long n) { TR_NOTE_PLAIN(p, n, manner); }
TR_HOOKS(read, TR_SCENE_READS)
TR_HOOKS(write, TR_SCENE_WRITES)

/* The compiler leaves an atomic operation to its hook. */
#define TR_NOTE_ATOMIC(manner) TR_NOTE(p, sizeof(uint8_t), (manner) | TR_SCENE_VOLATILE)
#define TR_ATOMIC_UPDATE(T, n, name, builtin)                                                      \
    TR_HOOK T __tsan_atomic##n##_##name(volatile void *p, T x, int) {                              \
        TR_NOTE_ATOMIC(TR_SCENE_READS | TR_SCENE_WRITES);                                          \
        return builtin((T *)p, x, __ATOMIC_SEQ_CST);                                               \
    }
#define TR_ATOMIC_SWAP(T, n, strength)                                                             \
    TR_HOOK bool __tsan_atomic##n##_compare_exchange_##strength(volatile void *p, void *old, T x,  \
                                                                int, int) {                        \
        TR_NOTE_ATOMIC(TR_SCENE_READS | TR_SCENE_WRITES);                                          \
        return __atomic_compare_exchange_n((T *)p, (T *)old, x, false, __ATOMIC_SEQ_CST,           \
                                           __ATOMIC_SEQ_CST);                                      \
    }
#define TR_ATOMICS(T, n)                                                                           \
    TR_HOOK T __tsan_atomic##n##_load(const volatile void *p, int) {                               \
        TR_NOTE_ATOMIC(TR_SCENE_READS);                                                            \
        return __atomic_load_n((T *)p, __ATOMIC_SEQ_CST);                                          \
    }                                                                                              \
    TR_HOOK void __tsan_atomic##n##_store(volatile void *p, T x, int) {                            \
        TR_NOTE_ATOMIC(TR_SCENE_WRITES);                                                           \
        __atomic_store_n((T *)p, x, __ATOMIC_SEQ_CST);                                             \
    }                                                                                              \
    TR_HOOK T __tsan_atomic##n##_compare_exchange_val(volatile void *p, T old, T x, int, int) {    \
        TR_NOTE_ATOMIC(TR_SCENE_READS | TR_SCENE_WRITES);                                          \
        return __sync_val_compare_and_swap((T *)p, old, x);                                        \
    }                                                                                              \
    TR_ATOMIC_UPDATE(T, n, exchange, __atomic_exchange_n)                                          \
    TR_ATOMIC_UPDATE(T, n, fetch_add, __atomic_fetch_add)                                          \
    TR_ATOMIC_UPDATE(T, n, fetch_sub, __atomic_fetch_sub)                                          \
    TR_ATOMIC_UPDATE(T, n, fetch_and, __atomic_fetch_and)                                          \
    TR_ATOMIC_UPDATE(T, n, fetch_or, __atomic_fetch_or)                                            \
    TR_ATOMIC_SWAP(T, n, strong)                                                                   \
    TR_ATOMIC_SWAP(T, n, weak)
TR_ATOMICS(uint8_t, 8)
TR_ATOMICS(uint32_t, 32)
TR_ATOMICS(uint64_t, 64)

TR_HOOK void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
TR_HOOK void __tsan_atomic_signal_fence(int) {}
TR_HOOK void __tsan_init() {}
TR_HOOK void __tsan_vptr_read(void *) {}
TR_HOOK void __tsan_vptr_update(void *, void *) {}
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
