/* src/base/run_queue.h: an owner pushes and pops while two thieves steal halves, on a queue so small
 * that it wraps round under them. Every item is taken exactly once. */
#define SLOTS 3
#define ITEMS 5

byte head, tail, items[SLOTS];
byte taken[ITEMS], pushed;

inline take(item) {
    taken[item]++;
    assert(taken[item] == 1)
}

/* run_queue_pop() */
inline pop() {
    seen_head = head;
    do
    :: seen_head == tail -> break
    :: else ->
        item = items[seen_head % SLOTS];
        if
        :: atomic { head == seen_head -> head++; take(item) }; break
        :: atomic { head != seen_head -> seen_head = head }
        fi
    od
}

active proctype owner() {
    byte seen_head, item;
    do
    /* run_queue_push() */
    :: pushed < ITEMS && tail - head < SLOTS ->
#ifdef PLANT_TAIL_BEFORE_ITEM
        tail++;
        items[(tail - 1) % SLOTS] = pushed;
#else
        items[tail % SLOTS] = pushed;
        tail++;
#endif
        pushed++
    :: head != tail -> pop()
    :: pushed == ITEMS && head == tail -> break
    od;
    _nr_pr == 1; /* the thieves have ended */
    for (item : 0 .. ITEMS - 1) { assert(taken[item] == 1) }
}

/* run_queue_steal(), twice. `loot` is the thief's own queue. */
active [2] proctype thief() {
    byte turn, seen_head, length, count, i, loot[SLOTS];
    for (turn : 1 .. 2) {
        seen_head = head;
        length = tail - seen_head;
        if
        :: length == 0 || length > SLOTS
        :: else ->
            count = length - length / 2;
#ifndef PLANT_COPY_AFTER_CLAIM
            for (i : 0 .. count - 1) { loot[i] = items[(seen_head + i) % SLOTS] }
            atomic {
                if
                :: head == seen_head ->
                    head = head + count;
                    for (i : 0 .. count - 1) { take(loot[i]) }
                :: else
                fi
            }
#else
            if
            :: atomic { head == seen_head -> head = head + count };
                for (i : 0 .. count - 1) { take(items[(seen_head + i) % SLOTS]) }
            :: head != seen_head
            fi
#endif
        fi;
        atomic { seen_head = 0; length = 0; count = 0; i = 0; loot[0] = 0; loot[1] = 0 }
    }
}
