/* The operations that reach another core or another rank. */
#include "pto/operations.h"

#include <inttypes.h>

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
    o->to = p->program->chip == &chips[0] ? TR_PIPE_MTE2
            : o->receiver == TR_CUBE      ? TR_PIPE_MTE1
                                          : TR_PIPE_V;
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

const operation_rule comm_operations[] = {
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
    {0},
};
