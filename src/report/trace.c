/* trace.json, in the Trace Event format that Perfetto opens. A rank is a process, and a track a
 * thread. */
#include "report/run.h"

/* Both count from 1: Perfetto takes 0 for the kernel's idle task. */
static inline void put_place(output *o, const rank *k, const track *t, int64_t time) {
    put(o, ",\"pid\":");
    put_number(o, k->p.header.rank + 1);
    put(o, ",\"tid\":");
    put_number(o, k->p.header.rank * k->track_count + (size_t)(t - k->tracks) + 1);
    put(o, ",\"ts\":");
    put_us(o, k->offset + time);
}

static void put_track(output *o, const rank *k, const track *t) {
    if (t->slices.count == 0 && t->kind != CORE_TRACK)
        return;
    put(o, ",\n{\"ph\":\"M\",\"name\":\"thread_name\"");
    put_place(o, k, t, -k->offset);
    put_format(o, ",\"args\":{\"name\":\"%s\"}},\n{\"ph\":\"M\",\"name\":\"thread_sort_index\"",
               t->name);
    put_place(o, k, t, -k->offset);
    put_format(o, ",\"args\":{\"sort_index\":%td}}", t - k->tracks);
    EACH(s, &t->slices) {
        if (s->start == s->end && t->kind != CORE_TRACK) /* it would be nested in the next */
            continue;
        put(o, ",\n{\"ph\":\"X\",\"name\":");
        put_json_string(o, slice_name(k, t, s));
        put_place(o, k, t, s->start);
        put(o, ",\"dur\":");
        put_us(o, s->end - s->start);
        if (t->kind == CORE_TRACK) {
            put(o, ",\"cat\":\"kernel\",\"args\":{\"task\":");
            put_number(o, s->task);
            put(o, ",\"block\":");
            put_number(o, block_number_of(&k->p, s->task, s->what));
            put(o, "}");
        } else if (t->kind == PIPE_TRACK) {
            put(o, ",\"cat\":\"pipe\",\"args\":{\"task\":");
            put_number(o, s->task);
            put(o, "}");
        }
        put(o, "}");
    }
}

/* An arrow binds to the slice around its time, and is drawn from that slice's end. */
static void put_arrows(output *o, const rank *k, uint64_t *count) {
    EACH(edge, &k->p.edges) {
        const slice_place from = k->tasks[edge->producer].last, to = k->tasks[edge->consumer].first;
        if (!from.track || !to.track)
            continue;
        put(o, ",\n{\"ph\":\"s\",\"name\":\"dep\",\"cat\":\"dep\",\"id\":");
        put_number(o, ++*count);
        put_place(o, k, from.track, (from.slice->start + from.slice->end) / 2);
        put(o, "},\n{\"ph\":\"f\",\"bp\":\"e\",\"name\":\"dep\",\"cat\":\"dep\",\"id\":");
        put_number(o, *count);
        put_place(o, k, to.track, to.slice->start);
        put(o, "}");
    }
}

void put_trace(output *o, const run *r) {
    uint64_t arrows = 0;
    put(o, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    EACH(k, &r->ranks) {
        const profile_header *h = &k->p.header;
        put_format(o,
                   "%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%u,\"args\":{\"name\":"
                   "\"rank %u on %s%s\"}}",
                   k == r->ranks.items ? "" : ",", h->rank + 1, h->rank, h->platform,
                   h->flags & PROFILE_MODELLED ? " (modelled)" : "");
        for (size_t i = 0; i < k->track_count; i++)
            put_track(o, k, &k->tracks[i]);
        put_arrows(o, k, &arrows);
    }
    put(o, "]}\n");
}
