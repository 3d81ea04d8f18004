#include "pto/ir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Memory ---- */

/* A fuzzer's build gives each piece its own allocation, so that the sanitizer sees its ends. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { SLAB_BYTES = 0 };
#else
enum { SLAB_BYTES = 64 * 1024 };
#endif

typedef struct arena_slab {
    struct arena_slab *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
} arena_slab;

void *arena_allocate(tr_pto *p, size_t count, size_t size) {
    const size_t bytes = round_up(count * size, alignof(max_align_t));
    arena_slab *slab = p->slabs;
    if (!slab || bytes > slab->size - slab->used) {
        const size_t room = MAX(bytes, SLAB_BYTES);
        if (!(slab = calloc(1, sizeof *slab + room))) {
            p->status = TR_ERR_MEMORY;
            fail_at(p, NULL, "out of memory");
        }
        /* A large piece has a slab to itself, and the present one stays in use. */
        arena_slab **link = p->slabs && bytes > SLAB_BYTES / 4 ? &p->slabs->next : &p->slabs;
        *slab = (arena_slab){.next = *link, .size = room};
        *link = slab;
    }
    slab->used += bytes;
    return slab->bytes + slab->used - bytes;
}

void arena_free(tr_pto *p) {
    for (arena_slab *slab = p->slabs; slab; slab = p->slabs) {
        p->slabs = slab->next;
        free(slab);
    }
}

void *with_room(tr_pto *p, void *items, int count, size_t size) {
    enum { FEWEST = 4 };
    if (count > 0 && (count < FEWEST || count & (count - 1)))
        return items;
    void *larger = arena_allocate(p, (size_t)MAX(2 * count, FEWEST), size);
    return count ? memcpy(larger, items, (size_t)count * size) : larger;
}

/* ---- Text and messages ---- */

text text_format(tr_pto *p, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    char *string = NEW(p, char, (size_t)length + 1);
    va_start(values, format);
    vsnprintf(string, (size_t)length + 1, format, values);
    va_end(values);
    return (text){string, length};
}

text text_of(const char *string) { return (text){string, (int)strlen(string)}; }

bool text_equal(text a, text b) {
    return a.length == b.length && (a.length == 0 || !memcmp(a.start, b.start, (size_t)a.length));
}

static bool starts_character(char c) { return ((unsigned char)c & 0xc0) != 0x80; }

/* The part of the line around `at`, and under it a caret. */
static void add_excerpt(message *m, const char *line, const char *at, const char *end) {
    enum { REACH = 60 };
    const char *from = at - line > REACH ? at - REACH : line;
    while (from < at && !starts_character(*from))
        from++;
    int indent = from > line ? 3 : 0;
    message_add(m, "\n  %s", from > line ? "..." : "");
    for (const char *c = from; c < end && *c != '\n' && *c != '\r'; c++) {
        if (c - at > REACH && starts_character(*c)) {
            message_add(m, "...");
            break;
        }
        message_add(m, "%c", (unsigned char)*c < ' ' || *c == 0x7f ? ' ' : *c);
        indent += c < at && starts_character(*c);
    }
    message_add(m, "\n  %*s^", indent, "");
}

void fail_at(tr_pto *p, const char *at, const char *format, ...) {
    const char *line_start = p->source.start;
    int line = 1, column = 1;
    for (const char *c = line_start; at && c < at; c++) {
        column += starts_character(*c);
        if (*c == '\n' || (*c == '\r' && c[1] != '\n')) {
            line++;
            column = 1;
            line_start = c + 1;
        }
    }
    message m = {0};
    message_add(&m, at ? "%s:%d:%d" : "%s", p->name, line, column);
    message_add(&m, ": error: ");
    va_list values;
    va_start(values, format);
    message_add_list(&m, format, values);
    va_end(values);
    if (at)
        add_excerpt(&m, line_start, at, p->source.start + p->source.length);
    snprintf(p->error->text, sizeof p->error->text, "%s", m.text);
    p->status = p->status ? p->status : TR_ERR_ARGUMENT;
    longjmp(*p->escape, 1);
}

void add_note(tr_pto *p, const op *about, const char *format, ...) {
    if (p->notes.length > MESSAGE_BYTES / 2) /* rather than cut one short */
        return;
    message_add(&p->notes, "%s:%d: note: ", p->name, about->line);
    va_list values;
    va_start(values, format);
    message_add_list(&p->notes, format, values);
    va_end(values);
    message_add(&p->notes, "\n");
    if (p->notes.length > MESSAGE_BYTES / 2)
        message_add(&p->notes, "%s: note: any further notes are left out\n", p->name);
}

/* ---- Building and walking ---- */

const type index_type = {.kind = TYPE_INTEGER, .dtype = TR_I64, .bits = 64, .is_index = true};
const type i64_type = {.kind = TYPE_INTEGER, .dtype = TR_I64, .bits = 64};
const type i32_type = {.kind = TYPE_INTEGER, .dtype = TR_I32, .bits = 32};
const type i1_type = {.kind = TYPE_INTEGER, .dtype = TR_U8, .bits = 1};

value *value_new(tr_pto *p, function *f, block *in, const type *t, op *source) {
    value *v = NEW(p, value, 1);
    *v = (value){t, .is_renamed = true, .id = f->value_count++, .block = in, .source = source};
    return v;
}

void op_link(op *o, block *in, op *next) {
    o->block = in;
    o->next = next;
    o->previous = next ? next->previous : in->last;
    *(o->previous ? &o->previous->next : &in->first) = o;
    *(next ? &next->previous : &in->last) = o;
}

op *op_insert(tr_pto *p, block *in, op *next, op_kind kind, text spelling) {
    op *o = NEW(p, op, 1);
    *o = (op){.kind = kind, .spelling = spelling};
    op_link(o, in, next);
    const op *neighbour = next ? next : o->previous;
    if (neighbour) {
        o->at = neighbour->at;
        o->line = neighbour->line;
        o->site = neighbour->site;
    }
    return o;
}

void op_add_operand(tr_pto *p, op *o, value *operand) {
    APPEND(p, o->operands, o->operand_count, operand);
}

value *op_add_result(tr_pto *p, function *f, op *o, const type *t) {
    value *result = value_new(p, f, o->block, t, o);
    APPEND(p, o->results, o->result_count, result);
    return result;
}

value *insert_constant(tr_pto *p, function *f, op *next, const type *t, int64_t number) {
    const text spelling = t->is_index
                              ? text_format(p, "arith.constant %" PRId64 " : index", number)
                              : text_format(p, "arith.constant %" PRId64 " : i%d", number, t->bits);
    op *o = op_insert(p, next->block, next, OP_CONSTANT, spelling);
    o->integer = number;
    return op_add_result(p, f, o, t);
}

/* Every block ends in a yield, so none is empty. */
op *op_after(const op *o) {
    if (o->regions[0])
        return o->regions[0]->first;
    if (o->next)
        return o->next;
    const op *owner = o->block->owner;
    if (owner && o->block == owner->regions[0] && owner->regions[1])
        return owner->regions[1]->first;
    return owner ? owner->next : NULL;
}

int number_ops(function *f) {
    int count = 0;
    EACH_OP(o, f) {
        o->first = o->last = ++count;
        if (!o->next && o->block->owner)
            o->block->owner->last = count;
    }
    return count;
}

bool lies_by_columns(const type *tile) {
    if (tile->buffer != TR_UB && tile->buffer != TR_L1)
        return false;
    return tile->box == NONE_BOX ? tile->col_major : tile->box == COL_MAJOR_BOX;
}

tr_pto_tile tile_described(const type *tile) {
    return (tr_pto_tile){.buffer = tile->buffer,
                         .dtype = tile->dtype,
                         .layout = lies_by_columns(tile) ? TR_COLUMN_MAJOR : TR_ROW_MAJOR,
                         .rows = tile->shape[0],
                         .cols = tile->shape[1],
                         .valid_rows = tile->valid[0] == DYNAMIC ? tile->shape[0] : tile->valid[0],
                         .valid_cols = tile->valid[1] == DYNAMIC ? tile->shape[1] : tile->valid[1]};
}
