/* The operations on views and tiles that are no instructions. */
#include "pto/operations.h"

#include <inttypes.h>

/* "->" type */
void parse_result_of(parser *p, type_kind kind) {
    expect(p, "->");
    const char *at = here(p);
    const value *result = add_result(p, parse_type(p));
    require_kind(p, at, result, kind);
    if (kind == TYPE_INTEGER)
        require_type(p, at, result, &i1_type);
}

/* ---- Views ---- */

/* "[" operands "]", all integers */
int parse_indices(parser *p) {
    expect(p, "[");
    const int first = p->op->operand_count, count = parse_operands(p);
    for (int i = first; i < first + count; i++)
        require_kind(p, p->op->at, p->op->operands[i], TYPE_INTEGER);
    expect(p, "]");
    return count;
}

/* "," name "=" indices "," name "=" indices attributes */
static int parse_index_lists(parser *p, const char *first, const char *second) {
    int counts[2];
    for (int i = 0; i < 2; i++) {
        expect(p, ",");
        expect(p, i ? second : first);
        expect(p, "=");
        counts[i] = parse_indices(p);
    }
    if (counts[0] != counts[1] || counts[0] < 1 || counts[0] > TR_MAX_RANK)
        FAIL_OP(p, "%s and %s need the same count of values, from 1 to %d", first, second,
                TR_MAX_RANK);
    parse_attributes(p);
    attribute_choice(p, "layout", CHOICES("nd", "dn"), 0); /* the strides say it too */
    return counts[0];
}

static void parse_view_result(parser *p, int rank, value *const *sizes) {
    const char *at = here(p);
    const type *t = add_result(p, parse_type(p))->type;
    if (t->kind != TYPE_VIEW || t->rank != rank || t->dtype != p->op->operands[0]->type->dtype)
        fail_at(p->program, at, "the result must be a view of %s with %d dimensions",
                tr_dtype_name(p->op->operands[0]->type->dtype), rank);
    for (int d = 0; d < rank; d++)
        if (is_constant(sizes[d]) && t->shape[d] != DYNAMIC &&
            sizes[d]->source->integer != t->shape[d])
            fail_at(p->program, at, "dimension %d is %" PRId64 ", but the type says %" PRId64, d,
                    sizes[d]->source->integer, t->shape[d]);
}

/* operand "," "shape" "=" indices "," "strides" "=" indices attributes ":" type */
static void parse_view(parser *p) {
    parse_operand_of(p, TYPE_POINTER);
    const int rank = parse_index_lists(p, "shape", "strides");
    expect(p, ":");
    parse_view_result(p, rank, p->op->operands + 1);
}

/* ":" type "->", where the type is the first operand's */
static void parse_source_type(parser *p) {
    parse_attributes(p);
    expect(p, ":");
    parse_type_of(p, p->op->operands[0]);
    expect(p, "->");
}

/* operand "," "offsets" "=" indices "," "sizes" "=" indices ":" type "->" type */
static void parse_partition(parser *p) {
    const int rank = parse_operand_of(p, TYPE_VIEW)->type->rank;
    if (parse_index_lists(p, "offsets", "sizes") != rank)
        FAIL_OP(p, "the view has %d dimensions, so it needs as many offsets", rank);
    parse_source_type(p);
    parse_view_result(p, rank, p->op->operands + 1 + rank);
}

/* operand "," operand ":" type "->" type */
static void parse_advance(parser *p) {
    const type *t = parse_operand_of(p, TYPE_POINTER)->type;
    expect(p, ",");
    parse_operand_of(p, TYPE_INTEGER);
    parse_source_type(p);
    parse_type_of(p, add_result(p, t));
}

/* The same. */
static void parse_dimension(parser *p) {
    const int rank = parse_operand_of(p, TYPE_VIEW)->type->rank;
    expect(p, ",");
    const value *which = parse_operand_of(p, TYPE_INTEGER);
    if (!is_constant(which) || which->source->integer < 0 || which->source->integer >= rank)
        FAIL_OP(p, "the dimension must be a constant below %d", rank);
    p->op->code = (int)which->source->integer;
    parse_source_type(p);
    parse_type_of(p, add_result(p, &index_type));
}

/* Nothing. */
static void parse_query(parser *p) {
    p->function->asks_lane |= p->op->code == QUERY_LANE;
    add_result(p, &i64_type);
}

/* ---- Tiles ---- */

void check_address(parser *p, tr_buffer buffer, int64_t address, int64_t bytes) {
    const int64_t limit = capacity_of(p->program, buffer);
    if (address < 0 || address % TILE_ALIGNMENT)
        FAIL_OP(p, "address %" PRId64 " of %s is negative, or no multiple of 32", address,
                buffer_name(buffer));
    if (address > limit - bytes)
        FAIL_OP(p,
                "%s overflows: %" PRId64 " bytes at address %" PRId64 " pass the limit, %" PRId64,
                buffer_name(buffer), bytes, address, limit);
}

const type *parse_tile_result(parser *p) {
    op *o = p->op;
    const char *at = here(p);
    const type *t = add_result(p, parse_type(p))->type;
    o->type_spelling = text_since(p, at);
    if (t->kind != TYPE_TILE)
        fail_at(p->program, at, "this must be the type of a tile");
    const char *fault =
        tile_shape_fault(t->buffer, t->dtype, t->shape[0], t->shape[1], lies_by_columns(t));
    if (fault)
        fail_at(p->program, at, "%" PRId64 "x%" PRId64 " %s is no tile for %s: %s", t->shape[0],
                t->shape[1], tr_dtype_name(t->dtype), buffer_name(t->buffer), fault);
    o->buffer = t->buffer;
    check_address(p, t->buffer,
                  o->address && is_constant(o->address) ? o->address->source->integer : 0,
                  bytes_of_tile(t));
    for (int d = 0; d < 2; d++)
        if (o->valid[d] && t->valid[d] != DYNAMIC)
            FAIL_OP(p, "it is given valid %s, so its type must have ? for them",
                    d ? "cols" : "rows");
    return t;
}

static value *parse_named_integer(parser *p, const char *name) {
    if (!take_if(p, name))
        return NULL;
    expect(p, "=");
    return parse_operand_of(p, TYPE_INTEGER);
}

static void require_valid_operands(parser *p, const type *t) {
    for (int d = 0; d < 2; d++)
        if (!p->op->valid[d] && t->valid[d] == DYNAMIC)
            FAIL_OP(p, "its type has ? for the valid %s, so it needs a value for them",
                    d ? "cols" : "rows");
}

/* ("addr" "=" operand)? ("valid_row" "=" operand)? ("valid_col" "=" operand)? ":" type */
static void parse_alloc(parser *p) {
    op *o = p->op;
    o->address = parse_named_integer(p, "addr");
    o->valid[0] = parse_named_integer(p, "valid_row");
    o->valid[1] = parse_named_integer(p, "valid_col");
    o->lacks_address = !o->address;
    if (o->lacks_address && p->program->options.level == 3)
        FAIL_OP(p, "at level 3 every tile needs an `addr`");
    parse_attributes(p);
    expect(p, ":");
    require_valid_operands(p, parse_tile_result(p));
}

/* "->" type */
static void parse_declare(parser *p) {
    p->op->lacks_address = true;
    expect(p, "->");
    const type *t = parse_tile_result(p);
    for (int d = 0; d < 2; d++)
        if (t->valid[d] == DYNAMIC) /* it is written out as an alloc_tile */
            p->op->valid[d] =
                insert_constant(p->program, p->function, p->op, &index_type, t->shape[d]);
}

/* "(" operand? ")" attributes ":" type, with an address if `code` says so */
static void parse_memref(parser *p) {
    expect(p, "(");
    if (p->op->code)
        p->op->address = parse_operand_of(p, TYPE_INTEGER);
    p->op->lacks_address = !p->op->address;
    expect(p, ")");
    parse_attributes(p);
    attribute_word(p, "alignment");
    expect(p, ":");
    require_valid_operands(p, parse_tile_result(p));
}

/* operand ("," operand)? ":" type "->" type, with an address if `code` says so */
static void parse_alias(parser *p) {
    op *o = p->op;
    const type *from = (o->alias = parse_operand_of(p, TYPE_TILE))->type;
    if (o->code) {
        expect(p, ",");
        o->address = parse_operand_of(p, TYPE_INTEGER);
    }
    parse_source_type(p);
    const type *to = parse_tile_result(p);
    if (to->buffer != from->buffer || bytes_of_tile(to) > bytes_of_tile(from))
        FAIL_OP(p, "the result must be in the source's buffer, and no larger");
}

/* operand "," operand "," operand ":" type */
static void parse_set_valid(parser *p) {
    const value *tile = parse_operand_of(p, TYPE_TILE);
    for (int d = 0; d < 2; d++) {
        expect(p, ",");
        parse_operand_of(p, TYPE_INTEGER);
        if (tile->type->valid[d] != DYNAMIC)
            FAIL_OP(p, "the tile's type must have ? for its valid rows and cols");
    }
    expect(p, ":");
    parse_type_of(p, tile);
}

/* "(" operand ":" type ")" */
const type *parse_bracketed_tile(parser *p) {
    expect(p, "(");
    const type *t = parse_operand_of(p, TYPE_TILE)->type;
    parse_operand_types(p, 0);
    expect(p, ")");
    return t;
}

/* "ins" "(" operand ":" type ")" */
static void parse_print(parser *p) {
    expect(p, "ins");
    if (parse_bracketed_tile(p)->buffer != TR_UB)
        FAIL_OP(p, "only a tile in UB can be printed");
}

/* operand ":" type */
static void parse_one_operand(parser *p) {
    parse_operand(p);
    parse_operand_types(p, 0);
}

const operation_rule memory_operations[] = {
    {"pto.alloc_tile", parse_alloc, OP_TILE, 0},
    {"pto.partition_view", parse_partition, OP_PARTITION, 0},
    {"pto.make_tensor_view", parse_view, OP_VIEW, 0},
    {"pto.addptr", parse_advance, OP_ADVANCE, 0},
    {"pto.get_tensor_view_dim", parse_dimension, OP_DIMENSION, 0},
    {"pto.get_block_idx", parse_query, OP_QUERY, QUERY_BLOCK},
    {"pto.get_block_num", parse_query, OP_QUERY, QUERY_BLOCK_COUNT},
    {"pto.get_subblock_idx", parse_query, OP_QUERY, QUERY_LANE},
    {"pto.get_subblock_num", parse_query, OP_QUERY, QUERY_LANE_COUNT},

    {"pto.declare_tile", parse_declare, OP_TILE, 0},
    {"memref.alloc", parse_memref, OP_TILE, false},
    {"pto.pointer_cast", parse_memref, OP_TILE, true},
    {"pto.treshape", parse_alias, OP_TILE, false},
    {"pto.bitcast", parse_alias, OP_TILE, false},
    {"pto.tassign", parse_alias, OP_TILE, true},
    {"pto.set_validshape", parse_set_valid, OP_SET_VALID, 0},
    {"pto.tprint", parse_print, OP_PRINT, 0},
    {"memref.dealloc", parse_one_operand, OP_DEVICE_ONLY, 0},
    {"pto.set_ffts", parse_one_operand, OP_DEVICE_ONLY, true},
    {0},
};
