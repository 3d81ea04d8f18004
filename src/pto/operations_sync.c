/* The operations that order a core's pipes: flags, barriers and fences. */
#include "pto/operations.h"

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

const operation_rule sync_operations[] = {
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
    {0},
};
