/* Types: parsing, comparing and describing them. */
#include "pto/parser.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_TILE_SIDE = 1 << 20 };

tr_buffer buffer_in(parser *p, text word) { return choice_in(p, word, CHOICES(SPACE_NAMES)); }

/* scalar = "index" | ("i" | "si" | "ui") bits | "f16" | "bf16" | "f32" | "f64" */
static type parse_scalar(parser *p) {
    static const struct {
        const char *name;
        tr_dtype dtype;
    } scalars[] = {{"f32", TR_F32}, {"f16", TR_F16},  {"bf16", TR_BF16}, {"f64", TR_F64},
                   {"i8", TR_I8},   {"i16", TR_I16},  {"i32", TR_I32},   {"i64", TR_I64},
                   {"si8", TR_I8},  {"si16", TR_I16}, {"si32", TR_I32},  {"si64", TR_I64},
                   {"ui8", TR_U8},  {"ui16", TR_U16}, {"ui32", TR_U32},  {"ui64", TR_U64}};
    if (take_if(p, "index"))
        return index_type;
    if (take_if(p, "i1"))
        return i1_type;
    const text word = expect_kind(p, TOKEN_WORD, "a type");
    for (size_t i = 0; i < sizeof scalars / sizeof *scalars; i++) {
        const tr_dtype dtype = scalars[i].dtype;
        if (text_is(word, scalars[i].name))
            return (type){dtype <= TR_F64 ? TYPE_REAL : TYPE_INTEGER, dtype,
                          .bits = 8 * (int)tr_dtype_size(dtype)};
    }
    fail_at(p->program, word.start, "the type `" TEXT_FORMAT "` is not supported",
            TEXT_VALUES(word));
}

/* size = integer | "?" */
static int64_t parse_size(parser *p) {
    if (take_if(p, "?"))
        return DYNAMIC;
    const char *at = here(p);
    const int64_t size = parse_integer(p);
    if (size < 0 || size > INT64_C(1) << 40)
        fail_at(p->program, at, "a size must be from 0 to 2^40");
    return size;
}

static void expect_times(parser *p) {
    if (p->lexer.kind != TOKEN_WORD || *here(p) != 'x')
        fail_expecting(p, "`x`");
    lexer_split(&p->lexer, 1);
}

/* shaped = (size "x")* scalar */
static void parse_shaped(parser *p, type *t) {
    while (p->lexer.kind == TOKEN_NUMBER || is_at(p, "?")) {
        if (t->rank == TR_MAX_RANK)
            fail_at(p->program, here(p), "the limit is %d dimensions", TR_MAX_RANK);
        t->shape[t->rank++] = parse_size(p);
        expect_times(p);
    }
    t->dtype = parse_scalar(p).dtype;
}

/* tile-field = name "=" (word | size | size "x" size) */
static void parse_tile_field(parser *p, type *t) {
    enum { LOC, DTYPE, ROWS, COLS, V_ROW, V_COL, VALID, BLAYOUT, SLAYOUT, FRACTAL, PAD, COMPACT };
    const int field = choice_in(p, expect_kind(p, TOKEN_WORD, "a field of a tile"),
                                CHOICES("loc", "dtype", "rows", "cols", "v_row", "v_col", "valid",
                                        "blayout", "slayout", "fractal", "pad", "compact"));
    expect(p, "=");
    switch (field) {
    case LOC:
        t->buffer = buffer_in(p, parse_attribute_value(p));
        break;
    case DTYPE:
        t->dtype = parse_scalar(p).dtype;
        break;
    case ROWS:
    case COLS:
        t->shape[field - ROWS] = parse_size(p);
        break;
    case V_ROW:
    case V_COL:
        t->valid[field - V_ROW] = parse_size(p);
        break;
    case VALID:
        t->valid[0] = parse_size(p);
        expect_times(p);
        t->valid[1] = parse_size(p);
        break;
    case BLAYOUT:
        t->col_major = choice_in(p, parse_attribute_value(p), CHOICES("row_major", "col_major"));
        break;
    case SLAYOUT:
        t->box =
            choice_in(p, parse_attribute_value(p), CHOICES("none_box", "row_major", "col_major"));
        break;
    case FRACTAL:
        t->fractal = parse_size(p);
        break;
    case PAD:
        t->pad = choice_in(p, parse_attribute_value(p), CHOICES("0", "1", "2", "3"));
        break;
    default: /* other modes move a tile's rows */
        choice_in(p, parse_attribute_value(p), CHOICES("0"));
    }
}

static const type plain_tile = {TYPE_TILE, .valid = {INT64_MAX, INT64_MAX}, .fractal = 512};

static void finish_tile(parser *p, const char *at, type *t) {
    t->rank = 2;
    t->col_major &= t->buffer != TR_L0A; /* the chip decides that, whatever the text says */
    if (!t->dtype)
        fail_at(p->program, at, "the tile needs a dtype");
    for (int d = 0; d < 2; d++) {
        if (t->shape[d] < 1 || t->shape[d] > MAX_TILE_SIDE)
            fail_at(p->program, at, "a tile needs rows and cols from 1 to %d", MAX_TILE_SIDE);
        if (t->valid[d] == INT64_MAX)
            t->valid[d] = t->shape[d];
        if (t->valid[d] > t->shape[d])
            fail_at(p->program, at, "the valid region is larger than the tile");
    }
}

/* tile = tile-field ("," tile-field)* | space "," shaped ("," tile-field)* */
static type parse_tile(parser *p) {
    const char *at = here(p);
    type t = plain_tile;
    if (is_at(p, "loc")) {
        parse_tile_field(p, &t);
    } else {
        t.buffer = buffer_in(p, expect_kind(p, TOKEN_WORD, "`loc=` or a buffer such as `vec`"));
        expect(p, ",");
        parse_shaped(p, &t);
        if (t.rank != 2)
            fail_at(p->program, at, "a tile has two dimensions");
    }
    while (take_if(p, ","))
        parse_tile_field(p, &t);
    finish_tile(p, at, &t);
    return t;
}

/* strided = "<" "[" size ("," size)* "]" ("," "offset" ":" ("0" | "?"))? ">" */
static void parse_strided(parser *p, type *t) {
    expect(p, "<");
    expect(p, "[");
    for (int d = 0; d < t->rank; d++) {
        if (d > 0)
            expect(p, ",");
        const int64_t stride = parse_size(p);
        t->stride[d] = stride == DYNAMIC ? 0 : stride;
    }
    expect(p, "]");
    if (take_if(p, ",")) {
        expect(p, "offset");
        expect(p, ":");
        if (!take_if(p, "0"))
            expect(p, "?");
    }
    expect(p, ">");
}

/* The tile that a local memref stands for: its last dimension is the columns. */
static type tile_of_memref(parser *p, const char *at, const type *memref, tr_buffer buffer) {
    type t = plain_tile;
    t.buffer = buffer;
    t.dtype = memref->dtype;
    t.shape[0] = 1;
    for (int d = 0; d < memref->rank; d++) {
        if (memref->shape[d] < 1 || memref->shape[d] > MAX_TILE_SIDE ||
            t.shape[0] > MAX_TILE_SIDE || memref->stride[d])
            fail_at(p->program, at,
                    "a local memref must be dense, of a fixed size, and fit a tile");
        t.shape[0] *= MAX(t.shape[1], 1);
        t.shape[1] = memref->shape[d];
    }
    if (buffer != TR_UB && buffer != TR_BIAS) {
        t.col_major = buffer == TR_L1 || buffer == TR_L0C;
        t.box = buffer == TR_L0B ? COL_MAJOR_BOX : ROW_MAJOR_BOX;
        t.fractal = buffer == TR_L0C ? 1024 : 512;
    }
    finish_tile(p, at, &t);
    return t;
}

/* memref = shaped ("," "strided" strided)? ("," space)? */
static type parse_memref(parser *p) {
    const char *at = here(p);
    type t = {.kind = TYPE_VIEW};
    parse_shaped(p, &t);
    while (take_if(p, ",")) {
        if (take_if(p, "strided")) {
            parse_strided(p, &t);
            continue;
        }
        const int space = choice_in(p, parse_attribute_value(p), CHOICES("gm", SPACE_NAMES));
        return space == 0 ? t : tile_of_memref(p, at, &t, (tr_buffer)(space - 1));
    }
    return t;
}

/* body = "<" (tile | shaped | scalar ("," "gm")?) ">" */
static type parse_body(parser *p, type_kind kind, bool is_memref) {
    type t = {.kind = kind};
    expect(p, "<");
    if (is_memref)
        t = parse_memref(p);
    else if (kind == TYPE_TILE)
        t = parse_tile(p);
    else if (kind == TYPE_POINTER)
        t.dtype = parse_scalar(p).dtype;
    else
        parse_shaped(p, &t);
    if (kind == TYPE_POINTER && take_if(p, ","))
        choice_in(p, parse_attribute_value(p), CHOICES("gm"));
    expect(p, ">");
    return t;
}

/* ids = "<" integer ">" */
static type parse_ids(parser *p) {
    expect(p, "<");
    const char *at = here(p);
    const type t = {TYPE_IDS, .rank = 1, .shape = {parse_integer(p)}};
    if (t.shape[0] < 1 || t.shape[0] > TR_PTO_MAX_IDS)
        fail_at(p->program, at, "an array has 1 to %d ids", TR_PTO_MAX_IDS);
    expect(p, ">");
    return t;
}

/* type = scalar | "memref" body | "vector" body | "!" name body? */
static type parse_any(parser *p) {
    if (take_if(p, "!pto.tile_buf"))
        return parse_body(p, TYPE_TILE, false);
    if (take_if(p, "!pto.partition_tensor_view") || take_if(p, "!pto.tensor_view"))
        return parse_body(p, TYPE_VIEW, false);
    if (take_if(p, "!pto.ptr"))
        return parse_body(p, TYPE_POINTER, false);
    if (take_if(p, "memref"))
        return parse_body(p, TYPE_VIEW, true);
    if (take_if(p, "vector"))
        return parse_body(p, TYPE_UNUSED, false);
    if (take_if(p, "!pto.eventid_array"))
        return parse_ids(p);
    if (take_if(p, "!pto.async_event"))
        return (type){.kind = TYPE_EVENT};
    if (take_if(p, "!pto.async_session"))
        return (type){.kind = TYPE_UNUSED};
    if (p->lexer.kind != TOKEN_BANG)
        return parse_scalar(p);
    const text name = take_token(p);
    const symbol *alias = symbol_find(p, name, 0);
    if (!alias)
        fail_at(p->program, name.start,
                "the type `" TEXT_FORMAT "` is not supported or not defined", TEXT_VALUES(name));
    return *alias->type;
}

const type *parse_type(parser *p) {
    type *t = NEW(p->program, type, 1);
    *t = parse_any(p);
    return t;
}

static void add_sizes(message *m, const int64_t *sizes, int count) {
    for (int d = 0; d < count; d++)
        message_add(m, sizes[d] == DYNAMIC ? "%s?" : "%s%" PRId64, d ? "x" : "", sizes[d]);
}

const char *type_text(parser *p, const type *t) {
    static const char *const nouns[] = {
        "",           "",         "a pointer to ",   "a view of ",
        "a tile of ", "an event", "an array of ids", "a session or a vector"};
    if (t->kind > TYPE_TILE)
        return nouns[t->kind];
    if (t->is_index || t->bits == 1)
        return t->is_index ? "index" : "i1";
    message m = {0};
    message_add(&m, "%s", nouns[t->kind]);
    add_sizes(&m, t->shape, t->rank);
    message_add(&m, "%s%s", t->rank ? " " : "", tr_dtype_name(t->dtype));
    if (t->kind == TYPE_TILE) {
        message_add(&m, " in %s (valid ", buffer_name(t->buffer));
        add_sizes(&m, t->valid, 2);
        message_add(&m, ", %s, box %d, fractal %" PRId64 ", pad %d)",
                    t->col_major ? "col_major" : "row_major", t->box, t->fractal, t->pad);
    }
    return text_format(p->program, "%s", m.text).start;
}

/* A view's ? matches any size. */
static bool are_alike(const type *a, const type *b) {
    if (a->kind != b->kind || a->dtype != b->dtype || a->bits != b->bits ||
        a->is_index != b->is_index || a->rank != b->rank)
        return false;
    for (int d = 0; d < a->rank; d++)
        if (a->shape[d] != b->shape[d] && a->shape[d] != DYNAMIC && b->shape[d] != DYNAMIC)
            return false;
    return a->buffer == b->buffer && a->valid[0] == b->valid[0] && a->valid[1] == b->valid[1] &&
           a->col_major == b->col_major && a->box == b->box && a->fractal == b->fractal &&
           a->pad == b->pad;
}

void require_type(parser *p, const char *at, const value *v, const type *t) {
    if (!are_alike(v->type, t))
        fail_at(p->program, at, "%%" TEXT_FORMAT " is %s, not %s", TEXT_VALUES(v->name),
                type_text(p, v->type), type_text(p, t));
}

/* Where the kind is plain, MLIR leaves out the type's name. */
void parse_type_of(parser *p, const value *v) {
    const char *at = here(p);
    const type t = is_at(p, "<") ? parse_body(p, v->type->kind, false) : parse_any(p);
    require_type(p, at, v, &t);
}

/* operand-types = ":" type ("," type)* */
void parse_operand_types(parser *p, int first) {
    for (int i = first; i < p->op->operand_count; i++) {
        expect(p, i == first ? ":" : ",");
        parse_type_of(p, p->op->operands[i]);
    }
}
