/* report.html: the markup, the run's description as JSON, its numbers, and the script. */
#include "report/run.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

extern const char page_markup[], page_style[], page_script[]; /* from page_parts.S */

enum { STRIP_COLUMNS = 512 };

/* Five bits to a character, lowest first: '?' to '^' end a number, and '_' to '~' go on. None of
 * them means anything in a script element. nextNumber() in page_data.js is the other half. */
static inline void put_packed(output *o, uint64_t n) {
    char *to = output_room(o, 16);
    for (; n >= 32; n >>= 5)
        *to++ = (char)('_' + (n & 31));
    *to++ = (char)('?' + n);
    o->at = to;
}

static inline void put_signed(output *o, int64_t n) {
    put_packed(o, n < 0 ? 2 * (uint64_t)-n - 1 : 2 * (uint64_t)n);
}

static bool is_shown(const track *t) { return t->kind == CORE_TRACK || t->slices.count; }

static void put_numbers(output *o, const rank *k) {
    const profile *p = &k->p;
    for (uint32_t t = 0; t < p->tasks.count; t++) {
        put_packed(o, 2 * (uint64_t)p->tasks.items[t].origin + k->tasks[t].is_critical);
        put_packed(o, member_count(&p->producers, t));
        EACH_MEMBER(producer, &p->producers, t) { put_packed(o, t - *producer); }
    }
    for (const track *t = k->tracks; t < k->tracks + k->track_count; t++) {
        int64_t time = 0, task = 0;
        EACH(s, &t->slices) {
            put_packed(o, (uint64_t)(s->start - time));
            put_packed(o, (uint64_t)(s->end - s->start));
            put_packed(o, s->what);
            if (t->kind >= CORE_TRACK)
                put_signed(o, s->task - task);
            time = s->end, task = s->task;
        }
    }
}

static void describe_rank(output *o, const run *r, const rank *k) {
    static const char *const kinds[] = {"submitter", "scheduler", "core", "pipe"};
    const profile *p = &k->p;
    put_format(o, "{\"rank\":%u,\"offset\":%" PRId64 ",\"tasks\":%zu,\"edges\":%zu,\"origins\":[",
               p->header.rank, k->offset - r->begin, p->tasks.count, p->edges.count);
    EACH(origin, &p->origins) {
        put(o, origin == p->origins.items ? "{\"site\":" : ",{\"site\":");
        put_json_string(o, text_of(p, origin->site));
        put(o, ",\"kernels\":[");
        for (uint32_t i = 0; i < origin->kernel_count; i++)
            put_format(o, "%s%u", i ? "," : "", k->kernel_of[origin->kernels[i]]);
        put(o, "]}");
    }
    put(o, "],\"tracks\":[");
    const char *comma = "";
    for (const track *t = k->tracks; t < k->tracks + k->track_count; t++) {
        if (!is_shown(t))
            continue;
        put_format(o, "%s{\"kind\":\"%s\",\"name\":\"%s\",\"count\":%zu}", comma, kinds[t->kind],
                   t->name, t->slices.count);
        comma = ",";
    }
    put(o, "]}");
}

static void describe_verdict(output *o, const run *r) {
    put_format(o, "\"verdict\":\"%s%s\",\"shares\":[%.4f,%.4f,%.4f,%.4f],\"strip\":[",
               r->block_count ? limit_name(r->verdict) : "", verdict_doubt(r), r->shares[0],
               r->shares[1], r->shares[2], r->shares[3]);
    for (int column = 0; column < STRIP_COLUMNS; column++)
        for (int l = 0; l < LIMITS; l++) {
            double sum = 0;
            for (int m = 0; m < MOMENTS / STRIP_COLUMNS; m++)
                sum += r->moments[column * (MOMENTS / STRIP_COLUMNS) + m][l];
            put_format(o, "%s%.0f", column || l ? "," : "",
                       100 * sum * STRIP_COLUMNS / MOMENTS / (double)r->ranks.count);
        }
    put(o, "],");
}

static void describe_summary(output *o, const run *r) {
    char *text = NULL;
    size_t length;
    FILE *summary = open_memstream(&text, &length);
    if (summary)
        print_summary(summary, r);
    if (!summary || fclose(summary))
        o->error = ENOMEM;
    put(o, "\"summary\":");
    put_json_string(o, text ? text : "");
    free(text);
}

static void describe_run(output *o, const run *r) {
    put_format(o, "{\"platform\":\"%s\",\"modelled\":%d,\"level\":%u,\"span\":%" PRId64 ",",
               r->header.platform, r->header.flags & PROFILE_MODELLED, r->header.level,
               r->end - r->begin);
    bool is_incomplete = r->has_unfinished;
    EACH(k, &r->ranks) {
        EACH(t, &k->p.totals) { is_incomplete |= t->collected != t->device_total; }
    }
    put_format(o, "\"incomplete\":%d,", is_incomplete);
    describe_verdict(o, r);
    describe_summary(o, r);
    put(o, ",\"phases\":{\"scheduler\":[");
    for (uint32_t phase = 0; phase <= PHASE_IDLE; phase++)
        put_format(o, "%s\"%s\"", phase ? "," : "", scheduler_phase_name(phase));
    put(o, "],\"submitter\":[");
    for (uint32_t phase = 0; phase <= PHASE_WAIT; phase++)
        put_format(o, "%s\"%s\"", phase ? "," : "", orchestrator_phase_name(phase));
    put(o, "]},\"kernels\":[");
    for (size_t i = 0; i < r->kernel_names.names.count; i++) {
        put_format(o, "%s{\"calls\":%" PRIu64 ",\"busy\":%.0f,\"name\":", i ? "," : "",
                   r->kernels[i].calls, r->kernels[i].busy);
        put_json_string(o, r->kernels[i].name);
        put(o, "}");
    }
    put(o, "],\"ranks\":[");
    EACH(k, &r->ranks) {
        put(o, k == r->ranks.items ? "" : ",");
        describe_rank(o, r, k);
    }
    put(o, "]}");
}

void put_page(output *o, const run *r) {
    put(o, page_markup);
    put(o, "<style>\n");
    put(o, page_style);
    put(o, "</style>\n<script id=\"description\" type=\"application/json\">");
    describe_run(o, r);
    put(o, "</script>\n<script id=\"numbers\" type=\"text/plain\">");
    EACH(k, &r->ranks) { put_numbers(o, k); }
    put(o, "</script>\n<script>\n");
    put(o, page_script);
    put(o, "</script>\n");
}
