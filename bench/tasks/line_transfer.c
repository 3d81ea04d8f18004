/* Prints the ns that a cache line takes between the first two CPUs. Every runtime's cost follows
 * it, and on a virtual machine it changes as the host moves the CPUs about. */
#include "clock.h"
#include "fatal.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>

enum { TRANSFERS = 40000 };

static alignas(128) atomic_int turn;

static void pin_to_nth_cpu(int n) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) <= n)
        fatal("this needs two CPUs");
    int cpu = 0;
    while (!CPU_ISSET(cpu, &cpus) || n-- > 0)
        cpu++;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0)
        fatal("cannot move to CPU %d", cpu);
}

static void take_turn(int mine) {
    while (atomic_load_explicit(&turn, memory_order_relaxed) != mine) {
    }
    atomic_store_explicit(&turn, mine + 1, memory_order_relaxed);
}

static void *take_even_turns(void *unused) {
    pin_to_nth_cpu(1);
    for (int i = 0; i <= TRANSFERS; i += 2)
        take_turn(i);
    return unused;
}

int main(void) {
    pthread_t other;
    if (pthread_create(&other, NULL, take_even_turns, NULL) != 0)
        fatal("cannot start a thread");
    pin_to_nth_cpu(0);
    take_turn(1);
    double started_ns = now_ns();
    for (int i = 3; i <= TRANSFERS + 1; i += 2)
        take_turn(i);
    printf("%.0f\n", (now_ns() - started_ns) / TRANSFERS);
    pthread_join(other, NULL);
    return 0;
}
