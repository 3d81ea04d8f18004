#include "tile/check/past.h"

#include <stdlib.h>
#include <string.h>

#define PAGE ((uintptr_t)4096)
#define FIRST_SWEEP 8192

/* Newest first. Stretches that were once one share the tails of their lists. */
struct access_list {
    past_access access;
    access_list *rest;
    size_t holders;
    uint64_t last_sweep;
    /* This entry and the rest are ordered before that strand, and before any with that knowledge.
     * Without these, many reads after many adds would take quadratic time. */
    uint64_t precedes_strand, precedes_knowledge;
};

/* Bytes of a page that have the same past. */
typedef struct stretch {
    uint32_t begin, end;
    access_list *lists[ACCESS_KINDS];
} stretch;

typedef struct page {
    map_entry entry;
    VECTOR(stretch) stretches; /* by rising address */
} page;

/* ---- Lists ---- */

static access_list *hold_list(access_list *list) {
    if (list)
        list->holders++;
    return list;
}

static void drop_list(access_list *list) {
    while (list && --list->holders == 0) {
        access_list *rest = list->rest;
        free(list);
        list = rest;
    }
}

static void set_list(access_list **place, access_list *list) {
    access_list *old = *place;
    *place = hold_list(list);
    drop_list(old);
}

static void empty_stretch(stretch *st) {
    for (int kind = 0; kind < ACCESS_KINDS; kind++)
        set_list(&st->lists[kind], NULL);
}

/* The first entry that is not ordered before the strand, or NULL. */
static const access_list *first_unordered(access_list *list, const strand *s) {
    if (!list)
        return NULL;
    bool needs_strand = false;
    for (const access_list *entry = list; entry; entry = entry->rest) {
        const instant when = entry->access.when;
        if (entry->precedes_knowledge == s->knows.serial + 1)
            break;
        if (entry->precedes_strand == s->began) {
            needs_strand = true;
            break;
        }
        if (instant_is_forgotten(when))
            continue;
        if (instant_is_own(when, s))
            needs_strand = true;
        else if (!knowledge_includes(&s->knows, when))
            return entry;
    }
    list->precedes_strand = s->began;
    if (!needs_strand)
        list->precedes_knowledge = s->knows.serial + 1; /* 0 is a serial too */
    return NULL;
}

/* Whether whatever is ordered after `access` is thereby ordered after `old`. */
static bool supersedes(past_access access, const strand *s, instant old) {
    return instant_is_forgotten(old) ||
           (are_of_one_kernel(old, access.when) &&
            (old.pipe == TR_PIPE_S || old.pipe == access.when.pipe)) ||
           (s && knowledge_includes(&s->knows, old));
}

/* Whatever follows one sealed block follows its whole task, however many blocks that has. */
static bool speaks_for(instant old, instant other) {
    return old.task == other.task && instant_is_sealed(old);
}

static bool is_same_access(past_access a, past_access b) {
    return a.when.tick == b.when.tick && are_of_one_kernel(a.when, b.when) &&
           a.when.pipe == b.when.pipe && a.site == b.site && a.name == b.name;
}

static bool add_to_list(past *known, access_list **list, const strand *s, past_access access) {
    access_list **from = &known->recent[access.kind].from, **to = &known->recent[access.kind].to;
    if (*list && is_same_access((*list)->access, access))
        return true;
    if (!*to || *from != *list || !is_same_access((*to)->access, access)) {
        access_list *rest = *list;
        while (rest && supersedes(access, s, rest->access.when))
            rest = rest->rest;
        if (rest && speaks_for(rest->access.when, access.when)) {
            set_list(list, rest);
            return true;
        }
        access_list *entry = malloc(sizeof *entry);
        if (!entry)
            return false;
        *entry = (access_list){.access = access, .rest = hold_list(rest)};
        known->size++;
        set_list(from, *list);
        set_list(to, entry);
    }
    set_list(list, *to);
    return true;
}

/* ---- Forgetting ---- */

static void prune_list(past *known, access_list **link) {
    for (access_list *entry; (entry = *link);) {
        const bool is_new = entry->last_sweep != known->sweeps;
        entry->last_sweep = known->sweeps;
        /* Mending a forgotten entry's own link spares its other holders the same walk. */
        while (entry->rest && instant_is_forgotten(entry->rest->access.when))
            set_list(&entry->rest, entry->rest->rest);
        if (instant_is_forgotten(entry->access.when)) {
            set_list(link, entry->rest);
        } else if (is_new) {
            known->size++;
            link = &entry->rest;
        } else {
            return;
        }
    }
}

/* Without a past, keeps nothing. */
static bool keep_page(map_entry *entry, void *user) {
    page *p = (page *)entry;
    past *known = user;
    size_t kept = 0;
    for (size_t i = 0; i < p->stretches.count; i++) {
        stretch *st = &p->stretches.items[i];
        if (!known)
            empty_stretch(st);
        for (int kind = 0; known && kind < ACCESS_KINDS; kind++)
            prune_list(known, &st->lists[kind]);
        if (st->lists[ACCESS_WRITE] || st->lists[ACCESS_ADD] || st->lists[ACCESS_READ])
            p->stretches.items[kept++] = *st;
    }
    p->stretches.count = kept;
    if (known)
        known->size += kept;
    if (kept == 0)
        free(p->stretches.items);
    return kept > 0;
}

static void forget_recent(past *known) {
    for (int kind = 0; kind < ACCESS_KINDS; kind++) {
        set_list(&known->recent[kind].from, NULL);
        set_list(&known->recent[kind].to, NULL);
    }
}

static void sweep_past(past *known) {
    forget_recent(known);
    known->sweeps++;
    known->size = 0;
    address_map_filter(&known->pages, keep_page, known);
    known->sweep_at = 2 * known->size;
}

void past_clear(past *known) {
    forget_recent(known);
    address_map_filter(&known->pages, keep_page, NULL);
    known->size = known->sweep_at = 0;
}

/* ---- Pages ---- */

static size_t first_stretch_past(const page *p, uint32_t offset) {
    size_t low = 0, high = p->stretches.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (p->stretches.items[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where a run that covers `at` ends within that page. */
static uint32_t end_in_page(uintptr_t at, byte_run run) {
    return (uint32_t)MIN(run.end - at / PAGE * PAGE, PAGE);
}

static const access_list *unordered_in(const stretch *st, const strand *s, access_kind kind) {
    const access_list *entry = NULL;
    for (access_kind other = 0; other < ACCESS_KINDS && !entry; other++)
        if (other != kind || kind == ACCESS_WRITE)
            entry = first_unordered(st->lists[other], s);
    return entry;
}

/* Pages are an accident of the host's addresses, so a conflict's bytes run on across them. */
static bool find_in_run(past *known, const strand *s, byte_run run, access_kind kind,
                        conflict *found) {
    bool has_found = false;
    for (uintptr_t at = run.begin; at < run.end; at = (at | (PAGE - 1)) + 1) {
        const page *p = (const page *)address_map_find(&known->pages, at / PAGE);
        const uintptr_t base = at / PAGE * PAGE;
        for (size_t i = p ? first_stretch_past(p, at % PAGE) : 0;
             p && i < p->stretches.count && base + p->stretches.items[i].begin < run.end; i++) {
            const stretch *st = &p->stretches.items[i];
            const access_list *entry = unordered_in(st, s, kind);
            const byte_run shared = {MAX(at, base + st->begin), MIN(run.end, base + st->end)};
            if (has_found && (!entry || shared.begin != found->bytes.end ||
                              !is_same_access(entry->access, found->earlier)))
                return true;
            if (entry)
                *found = (conflict){entry->access,
                                    {has_found ? found->bytes.begin : shared.begin, shared.end}};
            has_found = entry != NULL;
        }
    }
    return has_found;
}

bool past_find(past *known, const strand *s, const byte_set *bytes, access_kind kind,
               conflict *found) {
    if (known->pages.count == 0)
        return false;
    FOR_RUNS(w, bytes) {
        if (find_in_run(known, s, w.run, kind, found))
            return true;
    }
    return false;
}

/* The page has room for it. */
static void insert_stretch(past *known, page *p, size_t i, stretch st) {
    stretch *all = p->stretches.items;
    memmove(all + i + 1, all + i, (p->stretches.count++ - i) * sizeof *all);
    all[i] = st;
    for (int kind = 0; kind < ACCESS_KINDS; kind++)
        hold_list(st.lists[kind]);
    known->size++;
}

static void split_stretch(past *known, page *p, size_t i, uint32_t offset) {
    insert_stretch(known, p, i, p->stretches.items[i]);
    p->stretches.items[i].end = p->stretches.items[i + 1].begin = offset;
}

/* Returns the index of the stretch that follows. */
static size_t merge_backwards(page *p, size_t i) {
    stretch *all = p->stretches.items;
    if (i == 0 || all[i - 1].end != all[i].begin ||
        memcmp(all[i - 1].lists, all[i].lists, sizeof all[i].lists) != 0)
        return i + 1;
    all[i - 1].end = all[i].end;
    empty_stretch(&all[i]);
    memmove(all + i, all + i + 1, (--p->stretches.count - i) * sizeof *all);
    return i;
}

static bool add_to_page(past *known, page *p, uint32_t begin, uint32_t end, const strand *s,
                        past_access access) {
    for (size_t i = first_stretch_past(p, begin); begin < end; i = merge_backwards(p, i)) {
        if (!vector_reserve(&p->stretches, p->stretches.count + 2))
            return false;
        stretch *all = p->stretches.items;
        const uint32_t next = i < p->stretches.count ? all[i].begin : end;
        if (next > begin)
            insert_stretch(known, p, i, (stretch){.begin = begin, .end = MIN(next, end)});
        else if (next < begin)
            split_stretch(known, p, i++, begin);
        if (all[i].end > end)
            split_stretch(known, p, i, end);
        if (s && access.kind == ACCESS_WRITE)
            empty_stretch(&all[i]);
        if (!add_to_list(known, &all[i].lists[access.kind], s, access))
            return false;
        begin = all[i].end;
    }
    return true;
}

bool past_add(past *known, const strand *s, const byte_set *bytes, past_access access) {
    if (known->size > known->sweep_at + FIRST_SWEEP)
        sweep_past(known);
    FOR_RUNS(w, bytes) {
        for (uintptr_t at = w.run.begin; at < w.run.end; at = (at | (PAGE - 1)) + 1) {
            page *p = (page *)address_map_obtain(&known->pages, at / PAGE, sizeof *p);
            if (!p || !add_to_page(known, p, at % PAGE, end_in_page(at, w.run), s, access))
                return false;
        }
    }
    return true;
}
