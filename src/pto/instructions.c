/* Tile instructions. Their names, operands, dtypes, buffers and pipes come from the instruction
 * table; this file adds only what PTO spells differently. */
#include "pto/parser.h"
#include "pto/regions.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* ---- Names ---- */

const char *const opcode_names[TR_OPCODE_COUNT] = {
#define INSTRUCTION(opcode, ...) [TR_##opcode] = #opcode,
#include "tile/instructions.def"
};

const char *const compare_names[] = {"eq", "ne", "gt", "ge", "lt", "le", NULL};

static bool spells(text name, const char *opcode) {
    int i = 0;
    for (; i < name.length && opcode[i]; i++)
        if (name.start[i] != (opcode[i] == '_' ? '.' : opcode[i] | 32))
            return false;
    return i == name.length && !opcode[i];
}

/* TMATMUL_ACC is pto.tmatmul.acc. Some rows are no operation of their own, but a form of one. */
static int opcode_named(text name) {
    static const struct {
        const char *name;
        tr_opcode opcode;
    } others[] = {{"load_scalar", TR_TLOAD_SCALAR},
                  {"store_scalar", TR_TSTORE_SCALAR},
                  {"tfillpad_inplace", TR_TFILLPAD},
                  {"tfillpad_expand", TR_TFILLPAD},
                  {"tgemv", TR_TMATMUL},
                  {"tgemv.acc", TR_TMATMUL_ACC},
                  {"tgemv.bias", TR_TMATMUL_BIAS},
                  {"trelu", TR_TMAXS},
                  {"tpartadd", TR_TADD},
                  {"tpartmul", TR_TMUL},
                  {"tpartmax", TR_TMAX},
                  {"tpartmin", TR_TMIN}};
    static const tr_opcode forms[] = {TR_TSTORE_ADD,    TR_TMOV_TRANS,    TR_TLOAD_SCALAR,
                                      TR_TSTORE_SCALAR, TR_TRDIVS,        TR_TCI_VECTOR,
                                      TR_TRESHAPE,      TR_TGATHER_MASK,  TR_TMRGSORT_LISTS,
                                      TR_TMATMUL_MX,    TR_TMATMUL_MX_ACC};
    int found = 0;
    while (found < TR_OPCODE_COUNT && !spells(name, opcode_names[found]))
        found++;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        found = found == (int)forms[i] ? TR_OPCODE_COUNT : found;
    for (size_t i = 0; found == TR_OPCODE_COUNT && i < sizeof others / sizeof *others; i++)
        if (text_is(name, others[i].name))
            return others[i].opcode;
    return found;
}

typedef enum scratch_need { NO_SCRATCH, MAY_HAVE_SCRATCH, NEEDS_SCRATCH } scratch_need;

/* The tile after the sources, in which the device does its working. */
static scratch_need scratch_of(tr_opcode opcode) {
    switch (opcode) {
    case TR_TROWSUM:
    case TR_TROWMAX:
    case TR_TROWMIN:
    case TR_TSEL:
    case TR_TSELS:
    case TR_TTRANS:
    case TR_TGATHER:
    case TR_TCI_VECTOR:
    case TR_TMRGSORT_LISTS:
        return NEEDS_SCRATCH;
    case TR_TCOLSUM:
    case TR_TCVT:
    case TR_TRSQRT:
    case TR_TSORT32:
    case TR_TROWEXPANDADD:
    case TR_TROWEXPANDSUB:
    case TR_TROWEXPANDMUL:
    case TR_TROWEXPANDDIV:
        return MAY_HAVE_SCRATCH;
    default:
        return NO_SCRATCH;
    }
}

/* ---- Giving the operands their roles ---- */

/* The operands of each kind that have no role yet, results first. */
typedef struct unassigned {
    value *tiles[8], *numbers[8], *views[8];
    int tile_count, number_count, view_count;
} unassigned;

static unassigned sort_operands(parser *p, int inputs) {
    const op *o = p->op;
    unassigned u = {0};
    if (o->operand_count > 7)
        FAIL_OP(p, "it has too many operands");
    for (int i = 0; i < o->operand_count; i++) {
        value *v = o->operands[(i + inputs) % o->operand_count];
        if (v->type->kind == TYPE_TILE)
            u.tiles[u.tile_count++] = v;
        else if (v->type->kind <= TYPE_REAL)
            u.numbers[u.number_count++] = v;
        else if (v->type->kind == TYPE_VIEW)
            u.views[u.view_count++] = v;
        else if (o->code != TR_TMRGSORT || i != 1) /* its counts, which nothing can read */
            require_kind(p, o->at, v, TYPE_TILE);
    }
    return u;
}

static value *take_number(parser *p, unassigned *u, bool is_index) {
    value *first = u->numbers[0];
    if (u->number_count-- == 0)
        FAIL_OP(p, "it lacks a number among its operands");
    for (int i = 0; i < u->number_count; i++)
        u->numbers[i] = u->numbers[i + 1];
    if (is_index)
        require_kind(p, p->op->at, first, TYPE_INTEGER);
    return first;
}

static int rounding_of(parser *p) {
    const int rounding = attribute_choice(
        p, "rmode", CHOICES("NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD", "CAST_RINT"),
        TR_ROUND_EVEN);
    return (rounding > TR_ROUND_ODD ? TR_ROUND_EVEN : rounding) |
           (attribute_choice(p, "sat_mode", CHOICES("ON", "OFF"), 0) ? TR_WRAPPING : 0);
}

static void choose_gather(parser *p) {
    static const int firsts[] = {0, 1, 0, 1, 2, 3, 0}, steps[] = {2, 2, 4, 4, 4, 4, 1};
    const text word = attribute_word(p, "maskPattern");
    if (!word.start)
        return;
    const int pattern =
        choice_in(p, word, CHOICES("P0101", "P1010", "P0001", "P0010", "P0100", "P1000", "P1111"));
    p->op->code = TR_TGATHER_MASK;
    p->op->label = word;
    p->op->instruction->first = firsts[pattern];
    p->op->instruction->mode = steps[pattern];
}

static void choose_merge(parser *p, unassigned *u) {
    if (u->number_count == 0) {
        p->op->code = TR_TMRGSORT_LISTS;
        attribute_choice(p, "exhausted", CHOICES("false"), 0);
        return;
    }
    const value *run = take_number(p, u, true);
    if (!is_constant(run) || run->source->integer < 1 || run->source->integer > INT16_MAX)
        FAIL_OP(p, "the length of a run must be a constant from 1 to %d", INT16_MAX);
    p->op->instruction->mode = (int)run->source->integer;
}

static void choose_padding(parser *p, const unassigned *u) {
    static const double values[] = {[PAD_ZERO] = 0, [PAD_MAX] = INFINITY, [PAD_MIN] = -INFINITY};
    const type *t = u->tile_count ? u->tiles[0]->type : NULL;
    const bool loads = p->op->code == TR_TLOAD;
    if (t && t->pad != PAD_NULL && (!loads || t->box == NONE_BOX)) {
        p->op->real = values[t->pad];
        p->op->instruction->mode = loads ? TR_PTO_PADDED : 0;
    } else if (!loads) {
        FAIL_OP(p, "the result's type must say what to pad with: pad=1, 2 or 3");
    }
}

/* Picks the row of the table, and takes the operands and attributes that only it has. */
static void choose_form(parser *p, unassigned *u) {
    op *o = p->op;
    instruction_operands *in = o->instruction;
    switch (o->code) {
    case TR_TSTORE:
        if (attribute_choice(p, "atomicType", CHOICES("atomic_none", "atomic_add"), 0))
            o->code = TR_TSTORE_ADD;
        attribute_choice(p, "stPhase", CHOICES("unspecified"), 0);
        break;
    case TR_TDIVS:
        o->code = o->operands[0]->type->kind == TYPE_TILE ? TR_TDIVS : TR_TRDIVS;
        break;
    case TR_TEXTRACT:
        in->row = take_number(p, u, true);
        /* fallthrough */
    case TR_TGETVAL:
    case TR_TSETVAL:
        in->col = take_number(p, u, true);
        break;
    case TR_TCVT:
        in->mode = rounding_of(p);
        break;
    case TR_TCMP:
    case TR_TCMPS:
        in->mode = attribute_choice(p, "cmpMode", compare_names, 0);
        break;
    case TR_TCI:
        o->code = u->tile_count > 1 ? TR_TCI_VECTOR : TR_TCI;
        in->mode = attribute_choice(p, "descending", CHOICES("false", "true"), 0) ? -1 : 1;
        break;
    case TR_TCOLSUM: /* the order of a sum is not fixed anyway */
        attribute_word(p, "isBinary");
        break;
    case TR_TGATHER:
        choose_gather(p);
        break;
    case TR_TMRGSORT:
        choose_merge(p, u);
        break;
    case TR_TLOAD:
    case TR_TFILLPAD:
        choose_padding(p, u);
        break;
    default:
        break;
    }
    attribute_choice(p, "layout", CHOICES("nd", "dn"), 0);
    attribute_choice(p, "reluPreMode", CHOICES("no_relu"), 0);
}

static bool has_operand(tr_opcode opcode, int place, operand_access access) {
    for (int i = 0; i < TR_MAX_OPERANDS; i++)
        if (rule_of(opcode)->operands[i].places == BIT(place) &&
            rule_of(opcode)->operands[i].access & access)
            return true;
    return false;
}

static void assign_tiles(parser *p, unassigned *u) {
    const op *o = p->op;
    instruction_operands *in = o->instruction;
    int least = 0, most = 0;
    for (const operand_rule *rule; (rule = rule_of_tile(o->code, most)); most++)
        least += !rule->optional;
    const int extra = o->code == TR_TMATMUL_ACC || scratch_of(o->code) == NEEDS_SCRATCH;
    const int may_be_extra = extra || scratch_of(o->code) == MAY_HAVE_SCRATCH;
    if (u->tile_count < least + extra || u->tile_count > most + may_be_extra)
        FAIL_OP(p, "it takes %d tiles%s, not %d", least + extra,
                scratch_of(o->code) == NEEDS_SCRATCH ? ", scratch included" : "", u->tile_count);
    if (o->code == TR_TMATMUL_ACC) {
        in->accumulator = u->tiles[1];
        u->tiles[1] = u->tiles[2];
        u->tiles[2] = u->tiles[--u->tile_count];
    } else if (extra || u->tile_count > most) {
        in->scratch = u->tiles[--u->tile_count];
    }
    for (int i = 0; i < u->tile_count; i++)
        in->tiles[i] = u->tiles[i];
}

static void assign_roles(parser *p, int inputs) {
    op *o = p->op;
    unassigned u = sort_operands(p, inputs);
    choose_form(p, &u);
    const unsigned result = rule_of(o->code)->operands[0].places;
    const int outputs = result == BIT(IMMEDIATE) ? 0 : 1 + (o->code == TR_TMRGSORT_LISTS);
    if (o->operand_count - inputs != outputs)
        FAIL_OP(p, "`outs` must have %d operands", outputs);
    if (outputs > 0)
        require_kind(p, o->at, o->operands[inputs], result & ANY_BUFFER ? TYPE_TILE : TYPE_VIEW);
    if (has_operand(o->code, IMMEDIATE, READS) && o->code != TR_TFILLPAD &&
        !text_is(o->name, "pto.trelu"))
        o->instruction->scalar = take_number(p, &u, false);
    if (u.number_count > 0)
        FAIL_OP(p, "this form, with the number %%" TEXT_FORMAT ", is not supported",
                TEXT_VALUES(u.numbers[0]->name));
    if (u.view_count != has_operand(o->code, GLOBAL_MEMORY, UPDATES))
        FAIL_OP(p, "it takes %s", u.view_count ? "tiles in place of views" : "a view");
    o->instruction->view = u.views[0];
    assign_tiles(p, &u);
}

/* ---- Verifying ---- */

static void check_tile(parser *p, const operand_rule *rule, const type *t) {
    const chip_spec *chip = p->program->chip;
    if (!(rule->places & BIT(t->buffer)))
        FAIL_OP(p, "%s cannot be in %s", rule->name, buffer_name(t->buffer));
    if (!(rule->dtypes & BIT(t->dtype)))
        FAIL_OP(p, "%s cannot be %s", rule->name, tr_dtype_name(t->dtype));
    if (chip == &chips[0] && LACKING_ON_A2A3(rule->dtypes) & BIT(t->dtype))
        FAIL_OP(p, "a2a3 lacks it in %s", tr_dtype_name(t->dtype));
    if (rule_of(p->op->code)->pipe == TR_PIPE_V && lies_by_columns(t) && t->shape[0] > 1 &&
        t->shape[1] > 1)
        FAIL_OP(p, "%s is column-major, but must be row-major", rule->name);
    if (rule->access == READS && !is_expansion(p->op->code) &&
        ((rule->rows == ONE && t->valid[0] > 1) || (rule->cols == ONE && t->valid[1] > 1)))
        FAIL_OP(p, "%s must have one valid %s", rule->name, rule->rows == ONE ? "row" : "column");
}

static void check_tiles(parser *p) {
    const op *o = p->op;
    tr_pto_tile tiles[TR_MAX_OPERANDS] = {0};
    tr_dtype common = 0;
    bool is_dynamic = false;
    for (int i = 0; i < TR_MAX_OPERANDS && o->instruction->tiles[i]; i++) {
        const operand_rule *rule = rule_of_tile(o->code, i);
        const type *t = o->instruction->tiles[i]->type;
        check_tile(p, rule, t);
        if (!rule->own_dtype && common && common != t->dtype)
            FAIL_OP(p, "%s is %s, but must be %s like the others", rule->name,
                    tr_dtype_name(t->dtype), tr_dtype_name(common));
        common = rule->own_dtype ? common : t->dtype;
        tiles[i] = tile_described(t);
        is_dynamic |= t->valid[0] == DYNAMIC || t->valid[1] == DYNAMIC;
    }
    if (is_dynamic)
        return;
    const expansion e = is_expansion(o->code) ? arrange_expansion(o->code, tiles) : (expansion){0};
    if (e.fault)
        FAIL_OP(p, "%s", e.fault);
    if (e.in_blocks && e.repeated == 1) { /* only its rows must match, as a column's do */
        const tr_pto_tile blocks = tiles[1];
        tiles[1] = tiles[2];
        tiles[2] = blocks;
    }
    match_regions(o->code, tiles);
    for (int i = 0; i < TR_MAX_OPERANDS; i++)
        if (tiles[i].valid_rows > tiles[i].rows || tiles[i].valid_cols > tiles[i].cols)
            FAIL_OP(p,
                    "%s is %" PRId64 "x%" PRId64 ", but the other operands need %" PRId64
                    "x%" PRId64 " of it",
                    rule_of_tile(o->code, i)->name, tiles[i].rows, tiles[i].cols,
                    tiles[i].valid_rows, tiles[i].valid_cols);
}

static int place_of(const type *t) { return t->kind == TYPE_TILE ? (int)t->buffer : GLOBAL_MEMORY; }

static tr_pipe pipe_of_copy(parser *p) {
    static const route routes[] = {ROUTES};
    const instruction_operands *in = p->op->instruction;
    const bool stores = rule_of(p->op->code)->operands[0].places == BIT(GLOBAL_MEMORY);
    const type *to = (stores ? in->view : in->tiles[0])->type;
    const type *from = (stores ? in->tiles[0] : in->view ? in->view : in->tiles[1])->type;
    for (const route *r = routes; r < routes + sizeof routes / sizeof *routes; r++) {
        if (r->from != place_of(from) || r->to != place_of(to))
            continue;
        if (to->dtype != from->dtype && !(r->converts && from->dtype == TR_F32 &&
                                          (to->dtype == TR_F16 || to->dtype == TR_BF16)))
            FAIL_OP(p, "it cannot turn %s into %s", tr_dtype_name(from->dtype),
                    tr_dtype_name(to->dtype));
        return r->pipe;
    }
    FAIL_OP(p, "a copy from %s to %s is not supported", buffer_name(from->buffer),
            buffer_name(to->buffer));
}

static void check_product(parser *p) {
    const instruction_operands *in = p->op->instruction;
    const type *a = in->tiles[1]->type, *b = in->tiles[2]->type;
    const tr_dtype sums = a->dtype == TR_I8 ? TR_I32 : TR_F32;
    if (in->tiles[0]->type->dtype != sums || (in->tiles[3] && in->tiles[3]->type->dtype != sums))
        FAIL_OP(p, "a product of %s sums in %s", tr_dtype_name(a->dtype), tr_dtype_name(sums));
    if (a->shape[1] != b->shape[0])
        FAIL_OP(p, "a has %" PRId64 " columns, but b has %" PRId64 " rows", a->shape[1],
                b->shape[0]);
    if (in->accumulator &&
        (in->accumulator->type->buffer != TR_L0C ||
         bytes_of_tile(in->accumulator->type) != bytes_of_tile(in->tiles[0]->type)))
        FAIL_OP(p, "the tile that it adds to must be like its result");
}

/* The tpart operations are the plain ones where no source falls short of the result. */
static void check_whole(parser *p) {
    value *const *tiles = p->op->instruction->tiles;
    for (int i = 0; i < 4; i++)
        if (tiles[0]->type->valid[i % 2] == DYNAMIC ||
            tiles[0]->type->valid[i % 2] != tiles[1 + i / 2]->type->valid[i % 2])
            FAIL_OP(p, "it is supported only where all three have one fixed valid region");
}

static void verify(parser *p) {
    const op *o = p->op;
    instruction_operands *in = o->instruction;
    const int pipe = rule_of(o->code)->pipe;
    check_tiles(p);
    if (!strncmp(o->name.start, "pto.tpart", strlen("pto.tpart")))
        check_whole(p);
    if (pipe == TR_PIPE_M)
        check_product(p);
    if (o->code == TR_TCVT &&
        !chip_converts(p->program->chip, in->tiles[1]->type->dtype, in->tiles[0]->type->dtype))
        FAIL_OP(p, "%s lacks a conversion from %s to %s", p->program->chip->name,
                tr_dtype_name(in->tiles[1]->type->dtype), tr_dtype_name(in->tiles[0]->type->dtype));
    if (in->scratch && in->scratch->type->buffer != TR_UB)
        FAIL_OP(p, "the scratch tile must be in UB");
    if (pipe == PIPE_BY_BUFFER)
        in->pipe = in->tiles[0]->type->buffer == TR_L1 ? TR_PIPE_MTE2 : TR_PIPE_V;
    else
        in->pipe = pipe == PIPE_BY_ROUTE ? pipe_of_copy(p) : (tr_pipe)pipe;
}

/* ---- Parsing ---- */

static void require_element(parser *p, const value *number, const value *holder) {
    const tr_dtype a = number->type->dtype, b = holder->type->dtype;
    if (number->type->kind > TYPE_REAL ||
        (a != b && (a <= TR_F64 || b <= TR_F64 || tr_dtype_size(a) != tr_dtype_size(b))))
        FAIL_OP(p, "the element is %s, not %s", tr_dtype_name(b), type_text(p, number->type));
}

/* load-scalar  = operand "[" operand "]" ":" type "->" type
 * store-scalar = operand "," operand "[" operand "]" ":" type "," type */
static void parse_scalar_access(parser *p) {
    instruction_operands *in = p->op->instruction;
    if (p->op->code == TR_TSTORE_SCALAR) {
        in->scalar = parse_operand(p);
        expect(p, ",");
    }
    in->view = parse_operand_of(p, TYPE_POINTER);
    expect(p, "[");
    op *advance = op_insert(p->program, p->block, p->op, OP_ADVANCE, (text){0});
    advance->is_implicit = true;
    op_add_operand(p->program, advance, in->view);
    op_add_operand(p->program, advance, parse_operand_of(p, TYPE_INTEGER));
    expect(p, "]");
    expect(p, ":");
    parse_type_of(p, in->view);
    expect(p, in->scalar ? "," : "->");
    if (in->scalar)
        parse_type_of(p, in->scalar);
    require_element(p, in->scalar ? in->scalar : add_result(p, parse_type(p)), in->view);
    in->view = op_add_result(p->program, p->function, advance, in->view->type);
}

/* list = "(" operands attributes ":" types ")" */
static void parse_list(parser *p) {
    const int first = p->op->operand_count;
    expect(p, "(");
    if (parse_operands(p) == 0)
        fail_expecting(p, "a value");
    parse_attributes(p);
    parse_operand_types(p, first);
    if (is_at(p, ","))
        fail_at(p->program, here(p), "this form, with more operands or types, is not supported");
    expect(p, ")");
}

/* instruction = "ins" list ("outs" list ("isBinary" "=" word)? | "outs" ":" type) attributes */
static void parse_tile_instruction(parser *p) {
    op *o = p->op;
    expect(p, "ins");
    parse_list(p);
    const int inputs = o->operand_count;
    expect(p, "outs");
    if (o->code == TR_TGETVAL) {
        expect(p, ":");
        require_element(p, add_result(p, parse_type(p)), o->operands[0]);
    } else {
        parse_list(p);
    }
    if (o->code == TR_TCOLSUM && take_if(p, "isBinary")) {
        expect(p, "=");
        parse_attribute_value(p);
    }
    parse_attributes(p);
    assign_roles(p, inputs);
}

bool parse_instruction(parser *p) {
    op *o = p->op;
    if (o->name.length < 4 || !text_is((text){o->name.start, 4}, "pto."))
        return false;
    const int opcode = opcode_named((text){o->name.start + 4, o->name.length - 4});
    if (opcode == TR_OPCODE_COUNT)
        return false;
    o->kind = OP_INSTRUCTION;
    o->code = opcode;
    o->instruction = NEW(p->program, instruction_operands, 1);
    if (opcode == TR_TLOAD_SCALAR || opcode == TR_TSTORE_SCALAR)
        parse_scalar_access(p);
    else
        parse_tile_instruction(p);
    verify(p);
    return true;
}
