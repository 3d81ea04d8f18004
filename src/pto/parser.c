/* Modules, functions and control flow. A call is inlined, by parsing the callee again, unless the
 * caller merely starts a kernel on each core. */
#include "pto/operations.h"

#include <string.h>

static void parse_operation(parser *p);

/* ---- Regions ---- */

static void nest(parser *p) {
    if (++p->nesting > MAX_NESTING)
        fail_at(p->program, here(p), "regions and calls nest more than %d deep", MAX_NESTING);
}

static block *open_block(parser *p, op *owner) {
    block *b = NEW(p->program, block, 1);
    *b = (block){.owner = owner, .is_open = true};
    if (owner) {
        b->loop = owner->kind == OP_FOR ? owner : owner->block->loop;
        b->section = owner->kind == OP_SECTION ? owner : owner->block->section;
        b->depth = owner->block->depth + 1;
    }
    return p->block = b;
}

/* Parses up to the "}", and returns the yield or return, which it makes if the text has none. */
static op *parse_statements(parser *p) {
    nest(p);
    expect(p, "{");
    op *end = NULL;
    while (!end && !is_at(p, "}")) {
        parse_operation(p);
        end = p->op->kind == OP_YIELD ? p->op : NULL;
    }
    if (!end) {
        end = op_insert(p->program, p->block, NULL, OP_YIELD, (text){0});
        end->is_implicit = true;
        end->at = here(p);
        end->line = p->lexer.line;
    }
    expect(p, "}");
    p->nesting--;
    return end;
}

static void require_results(parser *p, const op *end, const type *const *types, int count,
                            bool is_function) {
    if (end->is_implicit ? is_function : text_is(end->name, "scf.yield") == is_function)
        fail_at(p->program, end->at, "this region must end with %s",
                is_function ? "`return`" : "`scf.yield`, or with nothing");
    if (end->operand_count != count)
        fail_at(p->program, end->at, "the region must give %d values, but gives %d", count,
                end->operand_count);
    for (int i = 0; i < count; i++)
        require_type(p, end->at, end->operands[i], types[i]);
}

typedef struct type_list {
    const type **types;
    int count;
} type_list;

/* result-types = ("->" (type | "(" (type ("," type)*)? ")"))? */
static type_list parse_result_types(parser *p) {
    type_list list = {0};
    if (!take_if(p, "->"))
        return list;
    const bool is_bracketed = take_if(p, "(");
    for (bool more = !is_at(p, ")"); more; more = is_bracketed && take_if(p, ",")) {
        const type *t = parse_type(p);
        APPEND(p->program, list.types, list.count, t);
    }
    if (is_bracketed)
        expect(p, ")");
    return list;
}

/* region = "{" operation* "}" */
static void parse_region(parser *p, op *owner, block *b, type_list results) {
    if (!owner->spelling.length)
        owner->spelling = text_since(p, owner->at);
    p->block = owner->regions[owner->regions[0] != NULL] = b;
    require_results(p, parse_statements(p), results.types, results.count, false);
    b->is_open = false;
    p->block = owner->block;
    p->op = owner;
}

static void add_results(parser *p, type_list results) {
    for (int i = 0; i < results.count; i++) {
        if (results.types[i]->kind == TYPE_UNUSED)
            FAIL_OP(p, "a region cannot give a session or a vector");
        add_result(p, results.types[i]);
    }
    parse_attributes(p);
}

/* A value of the loop's body. Its type and name follow once the heading has been read. */
static value *parse_loop_value(parser *p, block *body) {
    value *v = value_new(p->program, p->function, body, NULL, p->op);
    v->name = expect_kind(p, TOKEN_VALUE, "a name");
    op_add_operand(p->program, p->op, v);
    expect(p, "=");
    return v;
}

static void define_loop_value(parser *p, value **v, const type *t) {
    const text name = (*v)->name;
    (*v)->name = (text){0};
    (*v)->type = t;
    define_values(p, name, v, 1);
}

/* for = name "=" operand "to" operand "step" operand
 *       ("iter_args" "(" name "=" operand ("," name "=" operand)* ")" result-types)?
 *       (":" type)? region */
static void parse_for(parser *p) {
    op *loop = p->op;
    loop->kind = OP_FOR;
    block *body = open_block(p, loop);
    parse_loop_value(p, body);
    const type *index = parse_operand_of(p, TYPE_INTEGER)->type;
    expect(p, "to");
    require_type(p, loop->at, parse_operand(p), index);
    expect(p, "step");
    const value *step = parse_operand(p);
    require_type(p, loop->at, step, index);
    if (is_constant(step) && step->source->integer < 1)
        FAIL_OP(p, "the step must be positive");
    if (take_if(p, "iter_args")) {
        expect(p, "(");
        do {
            parse_loop_value(p, body);
            parse_operand(p);
        } while (take_if(p, ","));
        expect(p, ")");
    }
    const type_list results = parse_result_types(p);
    if (results.count != carried_count(loop))
        FAIL_OP(p, "the loop carries %d values, but has %d types", carried_count(loop),
                results.count);
    if (take_if(p, ":"))
        parse_type_of(p, step);
    define_loop_value(p, &loop->operands[FOR_INDEX], index);
    for (int i = 0; i < results.count; i++) {
        require_type(p, loop->at, carried_start(loop, i), results.types[i]);
        define_loop_value(p, &loop->operands[FOR_CARRIED + 2 * i], results.types[i]);
    }
    parse_region(p, loop, body, results);
    add_results(p, results);
}

/* if = operand result-types region ("else" region)? */
static void parse_if(parser *p) {
    op *branch = p->op;
    branch->kind = OP_IF;
    require_type(p, branch->at, parse_operand(p), &i1_type);
    const type_list results = parse_result_types(p);
    parse_region(p, branch, open_block(p, branch), results);
    if (results.count > 0 || is_at(p, "else")) {
        expect(p, "else");
        parse_region(p, branch, open_block(p, branch), results);
    }
    add_results(p, results);
}

/* section = region */
static void parse_section(parser *p, tr_core core) {
    p->op->kind = OP_SECTION;
    p->op->code = core;
    parse_region(p, p->op, open_block(p, p->op), (type_list){0});
}

/* yield = (operands operand-types)? */
static void parse_yield(parser *p) {
    p->op->kind = OP_YIELD;
    parse_operands(p);
    parse_operand_types(p, 0);
}

/* ---- Functions ---- */

typedef struct heading {
    text name, spelling;
    text param_names[MAX_PARAMS];
    const type *param_types[MAX_PARAMS];
    int param_count, core; /* the latter is -1 if it states none */
    type_list results;
    bool is_private, is_entry;
} heading;

/* Finds the symbol, with or without quotes. */
static text parse_function_name(parser *p) {
    const text token = expect_kind(p, TOKEN_SYMBOL, "a function's name");
    const text name = unquoted((text){token.start + 1, token.length - 1});
    if (name.length == 0 || memchr(name.start, '\0', (size_t)name.length))
        fail_at(p->program, token.start, "this is no name for a function");
    return name;
}

/* Apart from type aliases, whose names have a sigil. */
enum { FUNCTION_SCOPE = -1 };

/* heading = "func.func" visibility? symbol "(" (name ":" type attributes ("," ...)*)? ")"
 *           result-types ("attributes" attributes)? */
static void parse_heading(parser *p, heading *h) {
    const char *start = here(p);
    expect(p, "func.func");
    h->is_private = take_if(p, "private");
    take_if(p, "public");
    h->name = parse_function_name(p);
    expect(p, "(");
    for (bool more = !is_at(p, ")"); more; more = take_if(p, ",")) {
        if (h->param_count == MAX_PARAMS)
            fail_at(p->program, here(p), "the limit is %d parameters", MAX_PARAMS);
        h->param_names[h->param_count] = expect_kind(p, TOKEN_VALUE, "a parameter's name");
        expect(p, ":");
        h->param_types[h->param_count++] = parse_type(p);
        parse_attributes(p);
        finish_attributes(p);
    }
    expect(p, ")");
    h->results = parse_result_types(p);
    if (take_if(p, "attributes"))
        parse_attributes(p);
    const text core = attribute_word(p, "pto.kernel_kind");
    h->core = core.start ? choice_in(p, core, CHOICES("vector", "cube")) : -1;
    h->is_entry = attribute_word(p, "pto.entry").start;
    finish_attributes(p);
    h->spelling = text_since(p, start);
}

/* Notes where every function starts, since a call may come before its callee. */
static void find_functions(parser *p) {
    const lexer resume = p->lexer;
    p->knows_functions = true;
    for (p->lexer = lexer_start(p->program->source); p->lexer.kind != TOKEN_END;) {
        const lexer start = p->lexer;
        if (start.kind == TOKEN_BAD)
            fail_expecting(p, "a token");
        if (!text_is(take_token(p), "func.func"))
            continue;
        if (p->lexer.kind == TOKEN_WORD)
            take_token(p);
        const text name = parse_function_name(p);
        if (!symbol_find(p, name, FUNCTION_SCOPE))
            symbol_add(p, name, FUNCTION_SCOPE)->heading = start;
    }
    p->lexer = resume;
}

static bool runs_on_its_own(const heading *h) {
    for (int i = 0; i < h->param_count; i++)
        if (h->param_types[i]->kind > TYPE_VIEW)
            return false;
    return h->core >= 0 && h->results.count == 0;
}

static function *function_of(parser *p, symbol *s) {
    if (!s->function)
        s->function = NEW(p->program, function, 1);
    return s->function;
}

static symbol *function_symbol(parser *p, text name) {
    if (!p->knows_functions)
        find_functions(p);
    symbol *s = symbol_find(p, name, FUNCTION_SCOPE);
    if (!s)
        fail_at(p->program, name.start, "there is no function @" TEXT_FORMAT, TEXT_VALUES(name));
    return s;
}

function *function_named(parser *p, text name) { return function_of(p, function_symbol(p, name)); }

static void unlink_last(block *b) {
    b->last = b->last->previous;
    *(b->last ? &b->last->next : &b->first) = NULL;
}

/* The lexer stands at the callee's body. The call gives way to it, and keeps only its results. */
static void inline_call(parser *p, op *call, const heading *h) {
    const int caller = p->scope;
    p->scope = ++p->scope_count;
    p->inlining++;
    for (int i = 0; i < h->param_count; i++)
        define_values(p, h->param_names[i], &call->operands[i], 1);
    unlink_last(p->block);
    const op *end = parse_statements(p);
    require_results(p, end, h->results.types, h->results.count, true);
    unlink_last(p->block);
    call->results = end->operands;
    call->result_count = end->operand_count;
    p->inlining--;
    p->scope = caller;
    p->op = call;
}

/* call = symbol "(" operands ")" ":" "(" types ")" result-types */
static void parse_call(parser *p) {
    op *call = p->op;
    call->kind = OP_CALL;
    const text name = parse_function_name(p);
    expect(p, "(");
    parse_operands(p);
    expect(p, ")");
    expect(p, ":");
    expect(p, "(");
    for (int i = 0; i < call->operand_count; i++) {
        if (i > 0)
            expect(p, ",");
        parse_type_of(p, call->operands[i]);
    }
    expect(p, ")");
    const type_list results = parse_result_types(p);

    symbol *callee = function_symbol(p, name);
    const lexer resume = p->lexer;
    p->lexer = callee->heading;
    heading h = {0};
    parse_heading(p, &h);
    if (h.param_count != call->operand_count || h.results.count != results.count)
        FAIL_OP(p, "@" TEXT_FORMAT " takes %d values and gives %d", TEXT_VALUES(name),
                h.param_count, h.results.count);
    for (int i = 0; i < h.param_count; i++)
        require_type(p, call->at, call->operands[i], h.param_types[i]);
    if (runs_on_its_own(&h) && !p->function->has_core && !p->block->section)
        call->callee = function_of(p, callee);
    else
        inline_call(p, call, &h);
    if ((p->inlined_bytes += here(p) - callee->heading.token.start) > TR_PTO_MAX_BYTES)
        FAIL_OP(p, "the inlined calls come to more than %d MiB of text", TR_PTO_MAX_BYTES >> 20);
    p->lexer = resume;
}

/* A kernel gets a view as a pointer. This makes the view of it that the text means. */
static value *view_of_param(parser *p, value *param, const type *t) {
    tr_pto *program = p->program;
    op *o = op_insert(program, p->block, NULL, OP_VIEW, (text){0});
    int64_t numbers[2][TR_MAX_RANK] = {0}, dense = 1;
    for (int d = t->rank - 1; d >= 0; d--) {
        numbers[0][d] = t->shape[d];
        numbers[1][d] = t->stride[d] ? t->stride[d] : dense;
        if (t->shape[d] == DYNAMIC || __builtin_mul_overflow(dense, t->shape[d], &dense))
            fail_at(program, param->name.start - 1,
                    "a kernel's view needs a fixed size; pass a pointer and its sizes instead");
    }
    op_add_operand(program, o, param);
    for (int i = 0; i < 2 * t->rank; i++) {
        value *v = insert_constant(program, p->function, o, &index_type,
                                   numbers[i / t->rank][i % t->rank]);
        v->source->is_implicit = true;
        op_add_operand(program, o, v);
    }
    type *pointer = NEW(program, type, 1);
    *pointer = (type){TYPE_POINTER, t->dtype, .rank = 0};
    param->type = pointer;
    o->is_implicit = true;
    return op_add_result(program, p->function, o, t);
}

static void define_params(parser *p, const heading *h, bool is_kernel) {
    function *f = p->function;
    f->params = NEW(p->program, value *, h->param_count);
    value **named = NEW(p->program, value *, h->param_count);
    for (int i = 0; i < h->param_count; i++)
        named[i] = f->params[f->param_count++] =
            value_new(p->program, f, f->body, h->param_types[i], NULL);
    for (int i = 0; i < h->param_count; i++) {
        const text name = h->param_names[i];
        const type *t = h->param_types[i];
        if (is_kernel && t->kind > TYPE_VIEW)
            fail_at(p->program, name.start,
                    "a kernel takes pointers, views and numbers, but this parameter is %s",
                    type_text(p, t));
        if (is_kernel && t->kind == TYPE_VIEW) {
            f->params[i]->name = (text){name.start + 1, name.length - 1};
            named[i] = view_of_param(p, f->params[i], t);
        }
        define_values(p, name, &named[i], 1);
    }
}

/* function = heading region
 * Returns NULL for a helper, which lives on only where it is inlined. */
static function *parse_function(parser *p) {
    const lexer start = p->lexer;
    heading h = {0};
    parse_heading(p, &h);
    symbol *s = symbol_find(p, h.name, FUNCTION_SCOPE);
    if (!s)
        (s = symbol_add(p, h.name, FUNCTION_SCOPE))->heading = start;
    if (s->heading.token.start != start.token.start)
        fail_at(p->program, h.name.start, "@" TEXT_FORMAT " is defined twice", TEXT_VALUES(h.name));
    if (h.is_entry && h.results.count > 0)
        fail_at(p->program, h.name.start, "an entry gives no results; store them instead");
    function *f = p->function = function_of(p, s);
    *f = (function){.name = h.name,
                    .heading = h.spelling,
                    .line = start.line,
                    .site = text_format(p->program, "%s:%d", p->program->name, start.line).start,
                    .is_private = h.is_private,
                    .is_entry = h.is_entry,
                    .has_core = h.core >= 0,
                    .cores = h.core >= 0 ? BIT(h.core) : 0,
                    .body = open_block(p, NULL)};
    const bool is_kernel = !f->is_private || runs_on_its_own(&h);
    p->scope = ++p->scope_count;
    define_params(p, &h, is_kernel);
    require_results(p, parse_statements(p), h.results.types, h.results.count, true);
    return is_kernel ? f : NULL;
}

/* ---- Operations ---- */

typedef struct result_name {
    text name;
    int64_t count;
} result_name;

static bool parse_control_flow(parser *p) {
    const text name = p->op->name;
    if (text_is(name, "scf.for"))
        parse_for(p);
    else if (text_is(name, "scf.if"))
        parse_if(p);
    else if (text_is(name, "scf.yield") || text_is(name, "return") || text_is(name, "func.return"))
        parse_yield(p);
    else if (text_is(name, "func.call") || text_is(name, "call"))
        parse_call(p);
    else if (text_is(name, "pto.section.cube"))
        parse_section(p, TR_CUBE);
    else if (text_is(name, "pto.section.vector"))
        parse_section(p, TR_VECTOR);
    else
        return false;
    return true;
}

static bool parse_from(parser *p, const operation_rule *rule) {
    while (rule->name && !text_is(p->op->name, rule->name))
        rule++;
    if (!rule->name)
        return false;
    p->op->kind = rule->kind;
    p->op->code = rule->code;
    rule->parse(p);
    return true;
}

static op *begin_operation(parser *p) {
    tr_pto *program = p->program;
    if (++program->operation_count > MAX_OPERATIONS)
        fail_at(program, here(p), "the limit is %d operations, with calls inlined", MAX_OPERATIONS);
    if (p->lexer.kind == TOKEN_STRING)
        fail_at(program, here(p), TEXT_FORMAT " is in MLIR's generic form, which is not supported",
                TEXT_VALUES(p->lexer.token));
    op *o = p->op = NEW(program, op, 1);
    o->at = here(p);
    o->line = p->lexer.line;
    o->site = text_format(program, "%s:%d", program->name, o->line).start;
    o->name = expect_kind(p, TOKEN_WORD, "an operation");
    op_link(o, p->block, NULL);
    return o;
}

/* operation = (name (":" integer)? ("," name (":" integer)?)* "=")? word rest */
static void parse_operation(parser *p) {
    result_name *names = NULL;
    int name_count = 0;
    int64_t total = 0;
    for (bool more = p->lexer.kind == TOKEN_VALUE; more; more = take_if(p, ",")) {
        const text name = expect_kind(p, TOKEN_VALUE, "a name");
        const int64_t count = take_if(p, ":") ? parse_integer(p) : 1;
        if (count < 1 || count > MAX_OPERATIONS)
            fail_at(p->program, name.start, "this is no count of results");
        APPEND(p->program, names, name_count, (result_name){name, count});
        total += count;
    }
    if (name_count > 0)
        expect(p, "=");

    op *o = begin_operation(p);
    if (!parse_arith(p) && !parse_instruction(p) && !parse_from(p, memory_operations) &&
        !parse_from(p, sync_operations) && !parse_from(p, comm_operations) &&
        !parse_control_flow(p))
        FAIL_OP(p, "the operation `" TEXT_FORMAT "` is not supported", TEXT_VALUES(o->name));
    finish_attributes(p);
    if (!o->spelling.length)
        o->spelling = text_since(p, o->at);

    if (total > 0 && total != o->result_count)
        FAIL_OP(p, "it has %d results, but %d are named", o->result_count, (int)total);
    for (int i = 0, first = 0; i < name_count; first += (int)names[i++].count)
        define_values(p, names[i].name, o->results + first, (int)names[i].count);
}

/* ---- The file ---- */

/* alias = "!" name "=" type | "#" name "=" location */
static bool parse_alias(parser *p) {
    const token_kind kind = p->lexer.kind;
    if (kind != TOKEN_BANG && kind != TOKEN_HASH)
        return false;
    const text name = take_token(p);
    expect(p, "=");
    if (kind == TOKEN_HASH) {
        if (!p->lexer.follows_location)
            fail_expecting(p, "loc(...)");
        return true;
    }
    const type *t = parse_type(p);
    if (symbol_find(p, name, 0))
        fail_at(p->program, name.start, TEXT_FORMAT " is defined twice", TEXT_VALUES(name));
    symbol_add(p, name, 0)->type = t;
    APPEND(p->program, p->program->aliases, p->program->alias_count, text_since(p, name.start));
    return true;
}

static void choose_chip(parser *p) {
    tr_pto *program = p->program;
    const text stated = attribute_word(p, "pto.target_arch");
    const text device = attribute_word(p, "pto.device-spec");
    text arch = program->options.arch ? text_of(program->options.arch) : stated;
    if (!arch.start)
        arch = text_of(device.start && text_is(device, "Ascend950") ? "a5" : "a2a3");
    program->chip = &chips[text_is(arch, "a5")];
    if (!text_is(arch, program->chip->name) && !text_is(arch, "a2") && !text_is(arch, "a3"))
        fail_at(program, program->options.arch ? NULL : arch.start,
                "the arch is `" TEXT_FORMAT "`, not a2, a3, a2a3 or a5", TEXT_VALUES(arch));
    finish_attributes(p);
}

/* module = "module" symbol? ("attributes" attributes)? "{" function* "}" | function* */
static void parse_module(parser *p) {
    const bool has_braces = take_if(p, "module") || take_if(p, "builtin.module");
    if (has_braces && p->lexer.kind == TOKEN_SYMBOL)
        take_token(p);
    if (has_braces && take_if(p, "attributes"))
        parse_attributes(p);
    choose_chip(p);
    if (has_braces)
        expect(p, "{");
    function **link = &p->program->functions;
    int count = 0;
    do {
        if ((*link = parse_function(p))) {
            (*link)->index = count++;
            link = &(*link)->next;
        }
    } while (has_braces ? !take_if(p, "}") : is_at(p, "func.func"));
}

/* file = alias* module alias* */
void parse_program(tr_pto *program) {
    enum { BYTES_PER_BUCKET = 64 };
    parser p = {.program = program, .lexer = lexer_start(program->source), .bucket_bits = 8};
    while (program->source.length / BYTES_PER_BUCKET >> p.bucket_bits)
        p.bucket_bits++;
    /* Inlining can make many names of a short text. */
    if (memmem(program->source.start, (size_t)program->source.length, "call", 4))
        p.bucket_bits = MAX(p.bucket_bits, 16);
    p.buckets = NEW(program, symbol *, (size_t)1 << p.bucket_bits);
    while (parse_alias(&p)) {
    }
    parse_module(&p);
    while (parse_alias(&p)) {
    }
    if (p.lexer.kind != TOKEN_END)
        fail_expecting(&p, "the end of the file");
}
