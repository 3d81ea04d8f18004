/* From the file to vectors of records. Nothing is allocated that the file's size does not back. */
#include "profile/read.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_THREADS = 1 << 16, MAX_RANKS = 1 << 16 };

const char profile_out_of_memory[] = "cannot be read: out of memory";
static const char cut_short[] = "is truncated: it stops in the middle of a record. The run was "
                                "killed or its disk filled up, or this is a partial copy";
static const char unreadable[] = "cannot be read: the system reported an input error";

typedef struct reader {
    profile *p;
    int64_t position, size;
} reader;

static const char *take(reader *r, void *to, uint64_t bytes) {
    if (bytes > (uint64_t)(r->size - r->position))
        return cut_short;
    r->position += (int64_t)bytes;
    return bytes == 0 || fread(to, bytes, 1, r->p->file) == 1 ? NULL : unreadable;
}

/* Appends a chunk of records that take `stored` bytes in the file and `size` in memory. */
static const char *take_records(reader *r, uint64_t bytes, void *items_field, size_t *count,
                                size_t *capacity, size_t stored, size_t size) {
    const size_t added = bytes / stored;
    if (bytes % stored)
        return "is damaged: a chunk does not hold whole records";
    if (*count + added >= UINT32_MAX)
        return "has over 4 billion records of one kind, which is more than can be read";
    if (added == 0)
        return NULL;
    if (*count + added > *capacity && !vector_grow(items_field, capacity, *count + added, size))
        return profile_out_of_memory;
    char *to;
    memcpy(&to, items_field, sizeof to);
    to += *count * size;
    *count += added;
    const char *fault = take(r, to, bytes);
    for (size_t i = added - 1; stored != size && i > 0; i--)
        memmove(to + i * size, to + i * stored, stored);
    return fault;
}

#define TAKE_STORED(v, stored)                                                                     \
    take_records(r, chunk->bytes, &(v)->items, &(v)->count, &(v)->capacity, stored,                \
                 sizeof *(v)->items)
#define TAKE(v) TAKE_STORED(v, sizeof *(v)->items)

/* The length of the character at `s`, or 0 if it is NUL or not UTF-8. */
static int character_bytes(const unsigned char *s) {
    if (s[0] < 0x80)
        return s[0] != 0;
    const int length = s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : 2;
    const unsigned lowest = s[0] == 0xe0 ? 0xa0 : s[0] == 0xf0 ? 0x90 : 0x80;
    const unsigned highest = s[0] == 0xed ? 0x9f : s[0] == 0xf4 ? 0x8f : 0xbf;
    if (s[0] < 0xc2 || s[0] > 0xf4 || s[1] < lowest || s[1] > highest)
        return 0;
    for (int i = 2; i < length; i++)
        if ((s[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

/* Reads into the last quarter of the text's memory, and mends it from there into the front. */
static const char *take_text(reader *r, const chunk_header *chunk, profile_text *into) {
    char *to = malloc(4 * chunk->bytes + 1);
    *into = (profile_text){to, chunk->source};
    if (!to)
        return profile_out_of_memory;
    char *from = to + 3 * chunk->bytes, *end = from + chunk->bytes;
    *end = '\0';
    const char *fault = take(r, from, chunk->bytes);
    while (!fault && from < end) {
        const int length = character_bytes((unsigned char *)from);
        if (length) {
            memmove(to, from, length);
            to += length, from += length;
        } else {
            const unsigned char byte = *from++;
            *to++ = '\\', *to++ = 'x';
            *to++ = "0123456789abcdef"[byte >> 4], *to++ = "0123456789abcdef"[byte & 15];
        }
    }
    *to = '\0';
    return fault;
}

#define TAKE_TEXT(v)                                                                               \
    (vector_push(v, (profile_text){0}) ? take_text(r, chunk, &(v)->items[(v)->count - 1])          \
                                       : profile_out_of_memory)

static const char *take_dumps(reader *r, const chunk_header *chunk) {
    const int64_t end = r->position + (int64_t)chunk->bytes;
    while (r->position < end) {
        dump_piece piece = {.position = r->position + (int64_t)sizeof piece.record};
        const char *fault = take(r, &piece.record, sizeof piece.record);
        if (fault)
            return fault;
        if (piece.position > end || piece.record.bytes > (uint64_t)(end - piece.position) / 8 * 8)
            return "is damaged: a dumped argument runs past its chunk";
        r->position += (int64_t)round_up(piece.record.bytes, 8);
        if (fseeko(r->p->file, r->position, SEEK_SET))
            return unreadable;
        if (!vector_push(&r->p->dumps, piece))
            return profile_out_of_memory;
    }
    return NULL;
}

static const char *take_short_blocks(reader *r, const chunk_header *chunk) {
    const size_t first = r->p->blocks.count;
    const char *fault = TAKE_STORED(&r->p->blocks, SHORT_BLOCK_BYTES);
    for (size_t i = first; !fault && i < r->p->blocks.count; i++) {
        block_record *b = &r->p->blocks.items[i];
        b->dispatch = b->start;
        b->finish = b->end;
    }
    return fault;
}

static const char *take_phases(reader *r, const chunk_header *chunk, phase_list *list) {
    const size_t first = list->count;
    const char *fault = TAKE_STORED(list, sizeof(packed_phase));
    for (size_t i = first; !fault && i < list->count; i++) {
        packed_phase p;
        memcpy(&p, &list->items[i], sizeof p);
        list->items[i] =
            (phase_record){p.start, (int64_t)((uint64_t)p.start + p.length), p.phase, p.tasks};
    }
    return fault;
}

static const char *take_chunk(reader *r, const chunk_header *chunk) {
    profile *p = r->p;
    if (chunk->bytes > (uint64_t)(r->size - r->position))
        return cut_short;
    switch (chunk->kind) {
    case CHUNK_CORES:
        return TAKE(&p->cores);
    case CHUNK_CLOCK:
        return TAKE(&p->clocks);
    case CHUNK_TEXT:
        return TAKE_TEXT(&p->texts);
    case CHUNK_COUNTER_NAMES:
        return TAKE_TEXT(&p->counter_lists);
    case CHUNK_NOTE:
        return TAKE_TEXT(&p->notes);
    case CHUNK_ORIGINS:
        return TAKE(&p->origins);
    case CHUNK_TASKS:
        return TAKE(&p->tasks);
    case CHUNK_BLOCKS:
        return take_short_blocks(r, chunk);
    case CHUNK_FULL_BLOCKS:
        return TAKE(&p->blocks);
    case CHUNK_PAUSES:
        return TAKE(&p->pauses);
    case CHUNK_EDGES:
        return TAKE(&p->edges);
    case CHUNK_SCHEDULER:
        return chunk->source < p->header.thread_count
                   ? take_phases(r, chunk, &p->scheduler[chunk->source])
                   : "is damaged: it has phases of a scheduler that does not exist";
    case CHUNK_ORCHESTRATOR:
        return take_phases(r, chunk, &p->orchestrator);
    case CHUNK_PIPES:
        return TAKE(&p->pipes);
    case CHUNK_SCOPES:
        return TAKE(&p->scopes);
    case CHUNK_COUNTERS:
        return TAKE(&p->counters);
    case CHUNK_DUMP:
        return take_dumps(r, chunk);
    case CHUNK_TOTALS:
        return TAKE(&p->totals);
    default:
        return "is damaged: it has a chunk of an unknown kind";
    }
}

static const char *take_chunks(reader *r) {
    for (const char *fault = NULL;;) {
        chunk_header chunk;
        if (r->position == r->size)
            return "is truncated: it has no end mark. The run is still going, or it was killed or "
                   "never called tr_close";
        if ((fault = take(r, &chunk, sizeof chunk)) != NULL)
            return fault;
        if (chunk.kind == CHUNK_END)
            return r->position == r->size ? NULL : "is damaged: it goes on after its end mark";
        if ((fault = take_chunk(r, &chunk)) != NULL)
            return fault;
    }
}

static const char *take_header(reader *r) {
    profile_header *h = &r->p->header;
    const size_t bytes = MIN(sizeof *h, (size_t)r->size);
    if (take(r, h, bytes))
        return unreadable;
    if (memcmp(h->magic, PROFILE_MAGIC, MIN(bytes, sizeof h->magic)))
        return "is not a tilerun profile";
    if (bytes < sizeof *h)
        return cut_short;
    if (h->version > PROFILE_VERSION)
        return "has a newer format version than this tilerun reads; upgrade tilerun";
    h->platform[sizeof h->platform - 1] = '\0';
    if (h->version == 0 || h->level > 4 || h->rank >= h->rank_count || h->rank_count > MAX_RANKS ||
        h->thread_count > MAX_THREADS ||
        h->platform[strspn(h->platform, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return "is damaged: its header is impossible";
    r->p->scheduler = calloc(h->thread_count + 1, sizeof *r->p->scheduler);
    return r->p->scheduler ? NULL : profile_out_of_memory;
}

file_path path_in(const char *folder, const char *name) {
    file_path path;
    const bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    snprintf(path.text, sizeof path.text, "%s%s%s", folder, has_slash ? "" : "/", name);
    return path;
}

bool profile_read(profile *p, const char *folder, message *why) {
    *p = (profile){0};
    const file_path joined = path_in(folder, PROFILE_FILE);
    const char *path = joined.text;
    struct stat status;
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (file < 0 || fstat(file, &status) || (p->file = fdopen(file, "rb")) == NULL) {
        message_add(why, "cannot read %s: %s", path, strerror(errno));
        if (file >= 0)
            close(file);
        return false;
    }
    reader r = {p, 0, status.st_size};
    const char *fault = S_ISREG(status.st_mode) ? take_header(&r) : "is not a plain file";
    fault = fault ? fault : take_chunks(&r);
    fault = fault ? fault : profile_link(p);
    if (fault)
        message_add(why, "%s %s", path, fault);
    return !fault;
}

void profile_free(profile *p) {
    if (p->file)
        fclose(p->file);
    EACH(t, &p->texts) { free(t->text); }
    EACH(t, &p->notes) { free(t->text); }
    EACH(t, &p->counter_lists) { free(t->text); }
    for (uint32_t i = 0; p->scheduler && i < p->header.thread_count; i++)
        free(p->scheduler[i].items);
    name_table_free(&p->kernels);
    void *const arrays[] = {
        p->clocks.items,    p->cores.items,       p->texts.items,     p->notes.items,
        p->origins.items,   p->tasks.items,       p->blocks.items,    p->counter_lists.items,
        p->pauses.items,    p->edges.items,       p->scheduler,       p->orchestrator.items,
        p->pipes.items,     p->scopes.items,      p->counters.items,  p->dumps.items,
        p->blocks_of.first, p->blocks_of.members, p->pauses_of.first, p->pauses_of.members,
        p->producers.first, p->producers.members, p->consumers.first, p->consumers.members,
        p->totals.items};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        free(arrays[i]);
    *p = (profile){0};
}
