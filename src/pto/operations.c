/* The pto operations that are no tile instructions: views, tiles, sync, pipes and communication.
 * The comment over each function gives what follows the operation's name. */
#include "pto/parser.h"

#include <inttypes.h>

/* "->" type */
static void parse_result_of(parser *p, type_kind kind) {
    expect(p, "->");
    const char *at = here(p);
    const value *result = add_result(p, parse_type(p));
    require_kind(p, at, result, kind);
    if (kind == TYPE_INTEGER)
        require_type(p, at, result, &i1_type);
}

/* ---- Views ---- */

/* "[" operands "]", all integers */
static int parse_indices(parser *p) {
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

static void check_address(parser *p, tr_buffer buffer, int64_t address, int64_t bytes) {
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
static const type *parse_bracketed_tile(parser *p) {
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

/* ---- Sync ---- */

enum { NAMES_PIPES, NAMES_WORK, HAS_DYNAMIC_ID };

static tr_pipe parse_pipe(parser *p, bool names_work) {
    static const tr_pipe pipes_of_work[] = {TR_PIPE_MTE2, TR_PIPE_FIX,  TR_PIPE_MTE3, TR_PIPE_MTE1,
                                            TR_PIPE_FIX,  TR_PIPE_MTE1, TR_PIPE_V,    TR_PIPE_FIX,
                                            TR_PIPE_M,    TR_PIPE_V,    TR_PIPE_V};
    const text word = parse_attribute_value(p);
    p->program->has_own_sync = true;
    if (!names_work)
        return choice_in(p, word,
                         CHOICES("PIPE_S", "PIPE_V", "PIPE_M", "PIPE_MTE1", "PIPE_MTE2",
                                 "PIPE_MTE3", "PIPE_FIX", "PIPE_ALL"));
    return pipes_of_work[choice_in(p, word,
                                   CHOICES("TLOAD", "TSTORE_ACC", "TSTORE_VEC", "TMOV_M2L",
                                           "TMOV_M2S", "TMOV_M2B", "TMOV_M2V", "TMOV_V2M",
                                           "TMATMUL", "TVEC", "TVECWAIT_EVENT"))];
}

/* "[" pipe "," pipe "," (event | operand) "]" */
static void parse_flag(parser *p) {
    op *o = p->op;
    const int form = o->code;
    expect(p, "[");
    o->from = parse_pipe(p, form == NAMES_WORK);
    expect(p, ",");
    o->to = parse_pipe(p, form == NAMES_WORK);
    expect(p, ",");
    if (form == HAS_DYNAMIC_ID)
        parse_operand_of(p, TYPE_INTEGER);
    else
        o->code = choice_in(p, parse_attribute_value(p),
                            CHOICES("EVENT_ID0", "EVENT_ID1", "EVENT_ID2", "EVENT_ID3", "EVENT_ID4",
                                    "EVENT_ID5", "EVENT_ID6", "EVENT_ID7"));
    expect(p, "]");
    if (o->from == o->to || o->from == TR_PIPE_ALL || o->to == TR_PIPE_ALL)
        FAIL_OP(p, "a flag joins two different single pipes; otherwise use pto.barrier");
}

/* "->" type */
static void parse_new_ids(parser *p) { parse_result_of(p, TYPE_IDS); }

/* operand "[" operand "]" ("," operand)? ":" type ("->" type)?, with a value if `code` says so */
static void parse_id(parser *p) {
    const value *array = parse_operand_of(p, TYPE_IDS);
    if (parse_indices(p) != 1)
        FAIL_OP(p, "it takes one index");
    if (p->op->code) {
        expect(p, ",");
        parse_operand_of(p, TYPE_INTEGER);
    }
    expect(p, ":");
    parse_type_of(p, array);
    if (!p->op->code)
        require_kind(p, p->op->at, add_result(p, take_if(p, "->") ? parse_type(p) : &index_type),
                     TYPE_INTEGER);
}

/* pipe | "[" pipe "]" */
static void parse_barrier(parser *p) { p->op->from = parse_pipe(p, p->op->code == NAMES_WORK); }

/* "all" space | operand "single_cache_line" (":" type)? */
static void parse_flush(parser *p) {
    if (take_if(p, "all")) {
        choice_in(p, parse_attribute_value(p), CHOICES("gm"));
        return;
    }
    const char *at = here(p);
    const value *place = parse_operand(p);
    if (place->type->kind != TYPE_VIEW)
        require_kind(p, at, place, TYPE_POINTER);
    expect(p, "single_cache_line");
    if (is_at(p, ":"))
        parse_operand_types(p, 0);
}

/* scope */
static void parse_fence(parser *p) {
    choice_in(p, parse_attribute_value(p), CHOICES("gm", "all"));
    p->op->from = TR_PIPE_ALL;
}

/* ---- Pipes between cores ---- */

static text required_word(parser *p, const char *name) {
    const text word = attribute_word(p, name);
    if (!word.start)
        FAIL_OP(p, "it needs the attribute `%s`", name);
    return word;
}

/* attributes "->" "i32" */
static void parse_reservation(parser *p) {
    op *o = p->op;
    parse_attributes(p);
    o->label = required_word(p, "name");
    if (o->kind == OP_IMPORT) {
        const text peer = required_word(p, "peer_func");
        if (*peer.start != '@')
            fail_at(p->program, peer.start, "this must name a function");
        o->callee = function_named(p, unquoted((text){peer.start + 1, peer.length - 1}));
    } else {
        if (p->function->reservation_count == TR_MAX_FIFOS)
            FAIL_OP(p, "the limit is %d reserved buffers", TR_MAX_FIFOS);
        p->function->reservations[p->function->reservation_count++] = o;
        const int64_t size = attribute_integer(p, "size");
        o->buffer = buffer_in(p, required_word(p, "location"));
        o->lacks_address = attribute_choice(p, "auto", CHOICES("false", "true"), -1);
        o->integer = o->lacks_address ? 0 : attribute_integer(p, "base");
        if (size < 1)
            FAIL_OP(p, "the size must be positive");
        check_address(p, o->buffer, o->integer, size);
        o->code = (int)size;
    }
    expect(p, "->");
    parse_type_of(p, add_result(p, &i32_type));
}

/* attributes "(" name "=" operand ":" type ("," ...)* ")" */
static void parse_open_pipe(parser *p) {
    pipe_setup *setup = &p->function->pipes[p->op->code];
    if (setup->opener || (p->block->owner && p->block->owner->kind != OP_SECTION))
        FAIL_OP(p, "a function sets up its pipe once, and outside any loop or branch");
    parse_attributes(p);
    setup->opener = p->op;
    setup->directions = 1 + attribute_choice(p, "dir_mask", CHOICES("1", "2", "3"), -1);
    setup->slot_bytes = attribute_integer(p, "slot_size");
    setup->no_split = attribute_choice(p, "nosplit", CHOICES("false", "true"), false);
    if (setup->slot_bytes < 1 || setup->slot_bytes > INT32_MAX ||
        setup->slot_bytes % TILE_ALIGNMENT)
        FAIL_OP(p, "slot_size must be a positive multiple of 32");
    expect(p, "(");
    do {
        const int which =
            choice_in(p, expect_kind(p, TOKEN_WORD, "an operand's name"),
                      CHOICES("c2v_consumer_buf", "v2c_consumer_buf", "gm_slot_buffer"));
        expect(p, "=");
        if (which <= TR_CUBE)
            setup->local_slots[which] = parse_operand_of(p, TYPE_INTEGER);
        else if ((setup->slots = parse_operand(p))->type->kind != TYPE_VIEW)
            require_kind(p, p->op->at, setup->slots, TYPE_POINTER);
        parse_operand_types(p, p->op->operand_count - 1);
    } while (take_if(p, ","));
    expect(p, ")");
    if (!setup->local_slots[TR_VECTOR] || !setup->local_slots[TR_CUBE])
        FAIL_OP(p, "it needs both c2v_consumer_buf and v2c_consumer_buf");
}

/* attributes. Before, `code` is the core that receives. */
static void parse_split(parser *p) {
    op *o = p->op;
    o->receiver = o->code;
    const pipe_setup *setup = &p->function->pipes[o->kind == OP_PUSH ? !o->receiver : o->receiver];
    if (!setup->opener || !setup->opener->block->is_open || !(setup->directions & BIT(o->receiver)))
        FAIL_OP(p, "no earlier initialize_pipe of this core has a dir_mask for this direction");
    parse_attributes(p);
    o->code = attribute_choice(p, "split", CHOICES("0", "1", "2"), -1);
    if (setup->no_split && o->code != TR_UNSPLIT)
        FAIL_OP(p, "the pipe has nosplit = true, so split must be 0");
}

/* "(" operand ":" type ")" attributes */
static void parse_push(parser *p) {
    const type *t = parse_bracketed_tile(p);
    parse_split(p);
    if (t->buffer != (p->op->receiver == TR_CUBE ? TR_UB : TR_L0C))
        FAIL_OP(p, "the cube core pushes from L0C, and a vector core from UB");
}

/* ("(" operand "," operand ")")? attributes "->" type */
static void parse_pop(parser *p) {
    op *o = p->op;
    if (take_if(p, "(")) {
        o->valid[0] = parse_operand_of(p, TYPE_INTEGER);
        expect(p, ",");
        o->valid[1] = parse_operand_of(p, TYPE_INTEGER);
        expect(p, ")");
    }
    parse_split(p);
    expect(p, "->");
    const type *t = parse_tile_result(p);
    const op *slots = slots_of(p->function, o->receiver);
    pipe_setup *setup = &p->function->pipes[o->receiver];
    setup->local_bytes = MAX(MAX(setup->local_bytes, setup->slot_bytes), bytes_of_tile(t));
    if (t->buffer != (o->receiver == TR_CUBE ? TR_L1 : TR_UB))
        FAIL_OP(p, "the cube core pops into L1, and a vector core into UB");
    if (!slots || slots->kind != OP_RESERVE || slots->buffer != t->buffer)
        FAIL_OP(p, "the pipe's consumer_buf must come from a pto.reserve_buffer in %s",
                buffer_name(t->buffer));
    if (setup->local_bytes > slots->code)
        FAIL_OP(p, "a slot needs %" PRId64 " bytes, but only %d are reserved", setup->local_bytes,
                slots->code);
}

/* ---- Communication ---- */

static void parse_ends(parser *p) {
    p->function->communicates = true;
    expect(p, "(");
    const type *to = parse_operand_of(p, TYPE_VIEW)->type;
    expect(p, ",");
    require_type(p, p->op->at, parse_operand_of(p, TYPE_VIEW), to);
    expect(p, ",");
}

static void parse_closing(parser *p) {
    parse_operand_types(p, 0);
    expect(p, ")");
    parse_attributes(p);
}

/* "(" operand "," operand "," ("buf" "(" operands ")" | operands) ":" types ")" attributes */
static void parse_transfer(parser *p) {
    op *o = p->op;
    parse_ends(p);
    const bool is_bracketed = take_if(p, "buf");
    if (is_bracketed)
        expect(p, "(");
    const int count = parse_operands(p);
    if (is_bracketed)
        expect(p, ")");
    if (count < 1 || count > 2)
        FAIL_OP(p, "it takes one or two staging tiles");
    const type *t = o->operands[2]->type;
    if (t->kind != TYPE_TILE || t->buffer != TR_UB || t->dtype != o->operands[0]->type->dtype)
        FAIL_OP(p, "it stages through a tile in UB that has the views' dtype");
    require_type(p, o->at, o->operands[1 + count], t);
    parse_closing(p);
    if (o->code == TR_PUT &&
        attribute_choice(p, "atomicType", CHOICES("atomic_none", "atomic_add"), 0))
        o->code = TR_PUT_ADD;
}

/* "(" operand "," operand ":" types ")" attributes ("->" "i1")?, with a result if `code` says so */
static void parse_signal(parser *p) {
    op *o = p->op;
    p->function->communicates = true;
    expect(p, "(");
    if (parse_operand_of(p, TYPE_VIEW)->type->dtype != TR_I32)
        FAIL_OP(p, "a signal is a view of i32");
    expect(p, ",");
    parse_operand_of(p, TYPE_INTEGER);
    parse_closing(p);
    if (o->code)
        parse_result_of(p, TYPE_INTEGER);
    o->code = o->kind == OP_NOTIFY
                  ? attribute_choice(p, "notifyOp", CHOICES("set", "atomic_add"), -1)
                  : attribute_choice(p, "cmp", compare_names, -1);
}

/* "(" operand "," operand ":" types ")" "->" type */
static void parse_session(parser *p) {
    expect(p, "(");
    parse_operand_of(p, TYPE_TILE);
    expect(p, ",");
    if (parse_operand(p)->type->kind != TYPE_VIEW)
        require_kind(p, p->op->at, p->op->operands[1], TYPE_POINTER);
    parse_closing(p);
    parse_result_of(p, TYPE_UNUSED);
}

static void parse_session_operand(parser *p) {
    const value *session = parse_operand_of(p, TYPE_UNUSED);
    if (!session->source || session->source->kind != OP_SESSION)
        FAIL_OP(p, "its session must come from build_async_session");
    parse_closing(p);
}

/* "(" operand "," operand "," operand ":" types ")" "->" type */
static void parse_copy_async(parser *p) {
    parse_ends(p);
    parse_session_operand(p);
    parse_result_of(p, TYPE_EVENT);
}

/* "(" operand "," operand ":" types ")" "->" "i1" */
static void parse_await_event(parser *p) {
    expect(p, "(");
    parse_operand_of(p, TYPE_EVENT);
    expect(p, ",");
    parse_session_operand(p);
    parse_result_of(p, TYPE_INTEGER);
}

/* ---- The list ---- */

static const struct {
    const char *name;
    void (*parse)(parser *);
    op_kind kind;
    int code;
} operations[] = {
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

    {"pto.set_flag", parse_flag, OP_SET_FLAG, NAMES_PIPES},
    {"pto.wait_flag", parse_flag, OP_WAIT_FLAG, NAMES_PIPES},
    {"pto.set_flag_dyn", parse_flag, OP_SET_FLAG, HAS_DYNAMIC_ID},
    {"pto.wait_flag_dyn", parse_flag, OP_WAIT_FLAG, HAS_DYNAMIC_ID},
    {"pto.record_event", parse_flag, OP_SET_FLAG, NAMES_WORK},
    {"pto.wait_event", parse_flag, OP_WAIT_FLAG, NAMES_WORK},
    {"pto.declare_eventid_array", parse_new_ids, OP_NEW_IDS, 0},
    {"pto.eventid_array_get", parse_id, OP_ID, false},
    {"pto.eventid_array_set", parse_id, OP_ID, true},
    {"pto.barrier", parse_barrier, OP_BARRIER, NAMES_PIPES},
    {"pto.barrier_sync", parse_barrier, OP_BARRIER, NAMES_WORK},
    {"pto.cmo.cacheinvalid", parse_flush, OP_FLUSH, 0},
    {"pto.fence.barrier_all", parse_fence, OP_FENCE, 0},

    {"pto.reserve_buffer", parse_reservation, OP_RESERVE, 0},
    {"pto.import_reserved_buffer", parse_reservation, OP_IMPORT, 0},
    {"pto.aic_initialize_pipe", parse_open_pipe, OP_OPEN_PIPE, TR_CUBE},
    {"pto.aiv_initialize_pipe", parse_open_pipe, OP_OPEN_PIPE, TR_VECTOR},
    {"pto.tpush_to_aiv", parse_push, OP_PUSH, TR_VECTOR},
    {"pto.tpush_to_aic", parse_push, OP_PUSH, TR_CUBE},
    {"pto.tpop_from_aic", parse_pop, OP_POP, TR_VECTOR},
    {"pto.tpop_from_aiv", parse_pop, OP_POP, TR_CUBE},
    {"pto.tfree_from_aic", parse_split, OP_FREE, TR_VECTOR},
    {"pto.tfree_from_aiv", parse_split, OP_FREE, TR_CUBE},

    {"pto.comm.tput", parse_transfer, OP_TRANSFER, TR_PUT},
    {"pto.comm.tget", parse_transfer, OP_TRANSFER, TR_FETCH},
    {"pto.comm.tnotify", parse_signal, OP_NOTIFY, false},
    {"pto.system.notify", parse_signal, OP_NOTIFY, false},
    {"pto.comm.twait", parse_signal, OP_AWAIT, false},
    {"pto.system.wait", parse_signal, OP_AWAIT, false},
    {"pto.comm.ttest", parse_signal, OP_AWAIT, true},
    {"pto.build_async_session", parse_session, OP_SESSION, 0},
    {"pto.tput_async", parse_copy_async, OP_COPY_ASYNC, TR_PUT},
    {"pto.tget_async", parse_copy_async, OP_COPY_ASYNC, TR_FETCH},
    {"pto.wait_async_event", parse_await_event, OP_AWAIT_EVENT, true},
    {"pto.test_async_event", parse_await_event, OP_AWAIT_EVENT, false},
};

bool parse_pto_operation(parser *p) {
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        if (text_is(p->op->name, operations[i].name)) {
            p->op->kind = operations[i].kind;
            p->op->code = operations[i].code;
            operations[i].parse(p);
            return true;
        }
    }
    return false;
}
