#include "profile/fatal_signals.h"

#include "base/clock.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

/* A thread that crashed may hold a lock that saving needs, such as malloc's. */
#define LONGEST_CRASH_DELAY_MS 10000
#define UNWATCHED (-1)

static const int watched[] = {SIGHUP, SIGINT, SIGTERM, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

/* The atomics are relaxed: each is only a number, and the bell orders `caught`. */
static struct {
    _Atomic pid_t process; /* a fork has the handlers, but not the thread */
    _Atomic int caught;
    _Atomic bool is_saved;
    bell has_news;
    pthread_t thread;
    void (*save)(int);
} watch;

static bool is_crash(int number) {
    return number != SIGHUP && number != SIGINT && number != SIGTERM;
}

static bool is_watching(void) {
    return atomic_load_explicit(&watch.process, memory_order_relaxed) == getpid();
}

static void end_by(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}

/* Returns whether it is the first news. */
static bool tell_thread(int news) {
    int none = 0;
    const bool is_first = atomic_compare_exchange_strong_explicit(
        &watch.caught, &none, news, memory_order_relaxed, memory_order_relaxed);
    bell_ring(&watch.has_news);
    return is_first;
}

static void wait_until_saved(void) {
    for (int ms = 0; ms < LONGEST_CRASH_DELAY_MS; ms += 10)
        if (!atomic_load_explicit(&watch.is_saved, memory_order_relaxed))
            poll(NULL, 0, 10);
}

/* An interrupted thread goes on, so that it lets go of its locks. `timeout` sends its signal twice,
 * so only a second one from the keyboard means that the user will not wait. */
static void on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    const int error = errno;
    if (!is_watching())
        end_by(number);
    const bool is_first = tell_thread(number);
    if (is_crash(number))
        wait_until_saved();
    if (is_crash(number) || (!is_first && number == SIGINT && info->si_code == SI_KERNEL))
        end_by(number);
    errno = error;
}

static void *watcher_main(void *unused) {
    int number;
    while ((number = atomic_load_explicit(&watch.caught, memory_order_relaxed)) == 0)
        bell_wait(&watch.has_news, FOREVER);
    if (number == UNWATCHED)
        return unused;
    watch.save(number);
    atomic_store_explicit(&watch.is_saved, true, memory_order_relaxed);
    if (is_crash(number)) /* a core file should show the thread that crashed */
        poll(NULL, 0, LONGEST_CRASH_DELAY_MS);
    end_by(number);
    return unused;
}

static void replace_handlers(const struct sigaction *old, const struct sigaction *with) {
    for (size_t i = 0; i < sizeof watched / sizeof *watched; i++) {
        struct sigaction present;
        if (sigaction(watched[i], NULL, &present) == 0 && present.sa_handler == old->sa_handler)
            sigaction(watched[i], with, NULL);
    }
}

static const struct sigaction by_default = {.sa_handler = SIG_DFL},
                              saving = {.sa_sigaction = on_signal,
                                        .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};

void fatal_signals_watch(void (*save)(int signal_number)) {
    if (is_watching())
        return;
    watch.save = save;
    if (thread_start(&watch.thread, "tilerun-signals", watcher_main, NULL) != 0)
        return;
    atomic_store_explicit(&watch.process, getpid(), memory_order_relaxed);
    replace_handlers(&by_default, &saving);
}

void fatal_signals_unwatch(void) {
    if (!is_watching())
        return;
    replace_handlers(&saving, &by_default);
    tell_thread(UNWATCHED);
    pthread_join(watch.thread, NULL);
}
