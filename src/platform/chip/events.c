#include "platform/chip/events.h"

#include "base/vector.h"

int64_t events_random(event_loop *loop, int64_t least, int64_t most) {
    uint64_t bits = hash_word(++loop->random_state);
    bits = hash_word(bits ^ bits >> 32);
    bits = hash_word(bits ^ bits >> 29) >> 32;
    return least + (int64_t)(bits * (uint64_t)(most - least + 1) >> 32);
}

static bool is_before(const actor *a, const actor *b) {
    return a->wakes_at != b->wakes_at ? a->wakes_at < b->wakes_at : a->tie < b->tie;
}

static void put(event_loop *loop, actor *a, int place) {
    loop->heap[place] = a;
    a->place = place;
}

void events_wake(event_loop *loop, actor *a, int64_t delay) {
    if (a->place)
        return;
    a->wakes_at = loop->now + MAX(delay, 0);
    a->tie = (uint32_t)events_random(loop, 0, INT32_MAX);
    int place = ++loop->count;
    for (; place > 1 && is_before(a, loop->heap[place / 2]); place /= 2)
        put(loop, loop->heap[place / 2], place);
    put(loop, a, place);
}

bool events_step(event_loop *loop, int64_t deadline) {
    if (loop->count == 0 || loop->heap[1]->wakes_at > deadline)
        return false;
    actor *next = loop->heap[1], *last = loop->heap[loop->count--];
    int place = 1;
    for (int child; (child = 2 * place) <= loop->count; place = child) {
        child += child < loop->count && is_before(loop->heap[child + 1], loop->heap[child]);
        if (!is_before(loop->heap[child], last))
            break;
        put(loop, loop->heap[child], place);
    }
    put(loop, last, place);
    next->place = 0;
    loop->now = next->wakes_at;
    next->step(next);
    return true;
}
