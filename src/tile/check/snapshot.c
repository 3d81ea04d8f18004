#include "tile/check/snapshot.h"

#include <stdlib.h>
#include <string.h>

struct snapshot {
    byte_set argument;
    bool is_settled;   /* a plain pointer has shown, or a read has been found unwritten */
    char *before;      /* the argument's runs, side by side */
    uint64_t stored[]; /* a bit for each of those bytes */
};

bool snapshot_suits(const footprint *shape) {
    int64_t span = shape->run;
    for (const repeat *r = shape->repeats; r < shape->repeats + shape->repeat_count; r++) {
        if (r->pitch < span)
            return false;
        span += r->pitch * (r->count - 1);
    }
    return true;
}

snapshot *snapshot_take(const byte_set *argument) {
    const size_t run = (size_t)argument->shape.run;
    const size_t size = run * (size_t)run_count(&argument->shape), words = size / 64 + 1;
    snapshot *s = malloc(sizeof *s + words * sizeof *s->stored + size);
    if (!s)
        return NULL;
    s->argument = *argument;
    s->is_settled = false;
    memset(s->stored, 0, words * sizeof *s->stored);
    char *to = s->before = (char *)(s->stored + words);
    FOR_RUNS(w, argument) {
        memcpy(to, (const void *)w.run.begin, run);
        to += run;
    }
    return s;
}

/* Bytes that lie side by side in the snapshot as they do in memory. */
typedef struct piece {
    size_t place, length;
    bool is_inside; /* if not, it is one byte of some other argument */
} piece;

static piece piece_at(const snapshot *s, uintptr_t at, uintptr_t end) {
    const footprint *shape = &s->argument.shape;
    int64_t offset = (int64_t)(at - s->argument.low), runs_before = 0;
    bool is_inside = offset >= 0;
    for (int64_t i = shape->repeat_count - 1; i >= 0 && is_inside; i--) {
        const repeat r = shape->repeats[i];
        is_inside = offset / r.pitch < r.count;
        runs_before = runs_before * r.count + offset / r.pitch;
        offset %= r.pitch;
    }
    if (!is_inside || offset >= shape->run)
        return (piece){0, 1, false};
    return (piece){(size_t)(runs_before * shape->run + offset),
                   MIN((size_t)(shape->run - offset), end - at), true};
}

/* The bits of the word that holds `place`, from there up to `end`. */
static uint64_t bits_between(size_t place, size_t end) {
    return UINT64_MAX >> (64 - MIN(end - place, 64)) << place % 64;
}

void snapshot_note_store(snapshot *s, const byte_set *stored) {
    FOR_RUNS(w, stored) {
        for (uintptr_t at = w.run.begin; at < w.run.end;) {
            const piece p = piece_at(s, at, w.run.end);
            for (size_t i = p.place; p.is_inside && i < p.place + p.length; i = (i | 63) + 1)
                s->stored[i / 64] |= bits_between(i, p.place + p.length);
            at += p.length;
        }
    }
}

static void examine_piece(snapshot *s, uintptr_t at, piece p, byte_run *first) {
    for (size_t i = p.place; i < p.place + p.length; i = (i | 63) + 1) {
        uint64_t unstored = ~s->stored[i / 64] & bits_between(i, p.place + p.length);
        for (; unstored; unstored &= unstored - 1) {
            const size_t place = i / 64 * 64 + (size_t)__builtin_ctzll(unstored);
            const uintptr_t address = at + place - p.place;
            s->is_settled |= *(const char *)address != s->before[place];
            if (!first->end)
                *first = (byte_run){address, address};
            first->end += first->end == address;
        }
    }
}

static void examine(snapshot *s, const byte_set *bytes, byte_run *first) {
    FOR_RUNS(w, bytes) {
        for (uintptr_t at = w.run.begin; at < w.run.end && !s->is_settled;) {
            const piece p = piece_at(s, at, w.run.end);
            if (p.is_inside)
                examine_piece(s, at, p, first);
            at += p.length;
        }
    }
}

byte_run snapshot_find_unwritten(snapshot *s, const byte_set *read) {
    byte_run first = {0}, ignored = {0};
    examine(s, read, &first);
    if (first.end) /* a plain pointer may show elsewhere in the argument */
        examine(s, &s->argument, &ignored);
    if (s->is_settled)
        return (byte_run){0};
    s->is_settled = first.end != 0;
    return first;
}
