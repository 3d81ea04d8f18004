/* Writes a program as tilerun kernels in C. They make the same calls as interpret.c. */
#include "pto/emit_code.h"
#include "pto/passes.h"
#include "tile/check/timeline.h"

#include <strings.h>

/* Ends a call, and takes the line. */
#define SITE "PTO_AT($d))"

static const char *const core_names[] = {"TR_VECTOR", "TR_CUBE"};

static void write_type(writer *w, const type *t) {
    static const char *const names[] = {"int64_t",     "double",   "tr_pto_view", "tr_pto_view",
                                        "tr_pto_tile", "tr_event", "tr_pto_ids"};
    write_more(w, names[t->kind]);
}

static void write_rounding(writer *w, tr_dtype dtype) {
    write_more(w, "tr_pto_real(TR_$U, ", tr_dtype_name(dtype));
}

static void write_step(writer *w, const op *loop) {
    value *const *bounds = loop->operands;
    write_more(w, "$v = tr_pto_next(k, $v, $v, $v, " SITE, bounds[FOR_INDEX], bounds[FOR_INDEX],
               bounds[FOR_END], bounds[FOR_STEP], loop->line);
}

/* ---- Operations ---- */

static void write_view(writer *w, const op *o) {
    const int rank = o->results[0]->type->rank;
    begin_result(w, o);
    write_more(w, "tr_pto_$s($v", o->kind == OP_VIEW ? "make_view" : "partition", o->operands[0]);
    for (int i = 0; i < 2 * rank; i++)
        write_more(w, "$s$v$s", i % rank ? ", " : ", TR_SHAPE(", o->operands[1 + i],
                   (i + 1) % rank ? "" : ")");
    write_more(w, ");\n");
}

static void write_tile(writer *w, const op *o) {
    const tr_pto_tile t = tile_described(o->results[0]->type);
    begin_result(w, o);
    write_more(w, "{TR_$U, TR_$U, TR_$s_MAJOR, $i, $i, ", buffer_name(t.buffer),
               tr_dtype_name(t.dtype), t.layout == TR_ROW_MAJOR ? "ROW" : "COLUMN", t.rows, t.cols);
    if (o->kind == OP_POP) {
        const op *slots = slots_of(w->function, o->receiver);
        const int64_t bytes = w->function->pipes[o->receiver].local_bytes;
        write_more(w, "$i + pops++ % $i * $i", slots->integer, slots->code / bytes, bytes);
    } else {
        write_more(w, o->address ? "$v" : "$v.address", o->address ? o->address : o->alias);
    }
    for (int d = 0; d < 2; d++) {
        if (o->valid[d])
            write_more(w, ", $v", o->valid[d]);
        else if (inherits_valid(o, d))
            write_more(w, ", $v.valid_$s", o->alias, d ? "cols" : "rows");
        else
            write_more(w, ", $i", d ? t.valid_cols : t.valid_rows);
    }
    write_more(w, "};\n");
}

static void write_instruction(writer *w, const op *o) {
    const instruction_operands *in = o->instruction;
    const bool is_exact = accesses_integer(o);
    const type *result = o->result_count ? o->results[0]->type : NULL;
    if (result) {
        begin_result(w, o);
        open_cast(w, result);
    } else {
        begin_line(w, "");
    }
    write_more(w, "tr_pto_$s(k, &(tr_pto_instruction){.opcode = TR_$s",
               is_exact ? "access" : "execute", opcode_names[o->code]);
    for (int i = 0; i < TR_MAX_OPERANDS && in->tiles[i]; i++)
        write_more(w, i ? ", &$v" : ", .tiles = {&$v", in->tiles[i]);
    write_more(w, in->tiles[0] ? "}" : "");
    write_more(w, in->view ? ", .view = &$v" : "", in->view);
    write_more(w, in->accumulator ? ", .accumulator = &$v" : "", in->accumulator);
    write_more(w, in->scratch ? ", .scratch = &$v" : "", in->scratch);
    write_more(w, in->row ? ", .row = $v" : "", in->row);
    write_more(w, in->col ? ", .col = $v" : "", in->col);
    write_more(w, in->first ? ", .col = $i" : "", in->first);
    write_more(w, in->scalar && !is_exact ? ", .scalar = (double)$v" : "", in->scalar);
    write_more(w, o->real != 0 ? ", .scalar = $r" : "", o->real);
    write_more(w, in->mode ? ", .mode = $d" : "", in->mode);
    write_more(w, !is_exact ? "}" : in->scalar ? "}, $v" : "}, 0", in->scalar);
    write_more(w, ", " SITE, o->line);
    if (result)
        close_cast(w, result);
    write_more(w, ";\n");
}

static void write_communication(writer *w, const op *o) {
    static const char *const kinds[] = {"TR_PUT", "TR_PUT_ADD", "TR_FETCH"};
    const value *first = o->operands[0], *second = o->operands[1];
    if (o->result_count)
        begin_result(w, o);
    else
        begin_line(w, "");
    if (o->kind == OP_TRANSFER) {
        write_more(w, "tr_pto_transfer(k, $s, &$v, &$v, &$v", kinds[o->code], first, second,
                   o->operands[2]);
        write_more(w, o->operand_count > 3 ? ", &$v" : ", NULL", o->operands[o->operand_count - 1]);
    } else if (o->kind == OP_NOTIFY) {
        write_more(w, "tr_pto_notify(k, &$v, TR_$s, $v", first, o->code ? "ADD" : "SET", second);
    } else if (o->kind == OP_COPY_ASYNC) {
        write_more(w, "tr_pto_copy_async(k, $s, &$v, &$v", kinds[o->code], first, second);
    } else if (o->kind == OP_AWAIT) {
        write_more(w, "tr_pto_await(k, &$v, TR_$U, $v, $s", first, compare_names[o->code], second,
                   o->result_count ? "false" : "true");
    } else {
        write_more(w, "tr_pto_await_event(k, $v, $s", first, o->code ? "true" : "false");
    }
    write_more(w, ", " SITE ";\n", o->line);
}

static void write_sync(writer *w, const op *o) {
    if (o->kind == OP_SET_FLAG || o->kind == OP_WAIT_FLAG) {
        begin_line(w, "tr_$s_flag_at(k, TR_PIPE_$s, TR_PIPE_$s, ",
                   o->kind == OP_SET_FLAG ? "set" : "wait", pipe_label(o->from), pipe_label(o->to));
        if (o->operand_count)
            write_more(w, "(int)$v", o->operands[0]);
        else
            write_more(w, "$d", o->code);
    } else if (o->kind == OP_FLUSH) {
        begin_line(w, o->operand_count ? "tr_pto_flush(k, &$v" : "tr_pto_flush(k, NULL",
                   o->operand_count ? o->operands[0] : NULL);
    } else {
        begin_line(w, "tr_pipe_barrier_at(k, TR_PIPE_$s", pipe_label(o->from));
    }
    write_more(w, ", " SITE ";\n", o->line);
}

static void write_call(writer *w, const op *o) {
    const unsigned cores = o->callee->cores;
    begin_line(w, "if (core == $s) pto_function_$d(k, core, lanes",
               core_names[cores == BIT(TR_CUBE)], o->callee->index);
    for (int i = 0; i < o->operand_count; i++)
        write_more(w, ", $v", o->operands[i]);
    write_more(w, ");\n");
}

static void write_op(writer *w, const op *o) {
    static const char *const queries[] = {"tr_block(k)", "tr_block_count(k)", "tr_lane(k)",
                                          "lanes"};
    value *const *operands = o->operands;
    switch (o->kind) {
    case OP_QUERY:
        begin_result(w, o);
        write_more(w, "$s;\n", queries[o->code]);
        break;
    case OP_SECTION:
        write_line(w, "if (core == $s) {", core_names[o->code]);
        w->indent++;
        write_block(w, o->regions[0]);
        w->indent--;
        write_line(w, "}");
        break;
    case OP_CALL:
        write_call(w, o);
        break;
    case OP_ADVANCE:
        begin_result(w, o);
        write_more(w, "tr_pto_advance($v, $v);\n", operands[0], operands[1]);
        break;
    case OP_VIEW:
    case OP_PARTITION:
        write_view(w, o);
        break;
    case OP_DIMENSION:
        begin_result(w, o);
        write_more(w, "$v.shape.dim[$d];\n", operands[0], o->code);
        break;
    case OP_TILE:
        write_tile(w, o);
        break;
    case OP_SET_VALID:
        write_line(w, "$v.valid_rows = $v;", operands[0], operands[1]);
        write_line(w, "$v.valid_cols = $v;", operands[0], operands[2]);
        break;
    case OP_INSTRUCTION:
        write_instruction(w, o);
        break;
    case OP_PRINT:
        write_line(w, "tr_pto_print(k, &$v, " SITE ";", operands[0], o->line);
        break;
    case OP_SET_FLAG:
    case OP_WAIT_FLAG:
    case OP_BARRIER:
    case OP_FENCE:
    case OP_FLUSH:
        write_sync(w, o);
        break;
    case OP_NEW_IDS:
        begin_result(w, o);
        write_more(w, "{.count = $i};\n", o->results[0]->type->shape[0]);
        break;
    case OP_ID:
        if (o->code)
            write_line(w, "*tr_pto_id(k, &$v, $v, " SITE " = (int32_t)$v;", operands[0],
                       operands[1], o->line, operands[2]);
        else
            write_line(w, "int64_t $v = *tr_pto_id(k, &$v, $v, " SITE ";", o->results[0],
                       operands[0], operands[1], o->line);
        break;
    case OP_PUSH:
        write_line(w, "tr_pto_push(k, &pto_fifos[$d], &$v, " SITE ";", o->fifo, operands[0],
                   o->line);
        break;
    case OP_POP:
        write_tile(w, o);
        if (o->to == TR_PIPE_MTE2)
            write_line(w, "tr_pto_pop(k, &pto_fifos[$d], &$v, " SITE ";", o->fifo, o->results[0],
                       o->line);
        else
            write_line(w, "tr_pto_receive(k, &pto_fifos[$d], &$v, TR_PIPE_$s, " SITE ";", o->fifo,
                       o->results[0], pipe_label(o->to), o->line);
        break;
    case OP_FREE:
        write_line(w, "tr_pto_free(k, &pto_fifos[$d], TR_PIPE_$s, " SITE ";", o->fifo,
                   pipe_label(o->to), o->line);
        break;
    case OP_OPEN_PIPE:
        write_line(w, "int64_t pops = 0;");
        break;
    case OP_TRANSFER:
    case OP_NOTIFY:
    case OP_AWAIT:
    case OP_COPY_ASYNC:
    case OP_AWAIT_EVENT:
        write_communication(w, o);
        break;
    default:
        break;
    }
}

/* ---- Functions and kernels ---- */

static void write_heading(writer *w, const function *f) {
    write_more(w, "\nstatic void pto_function_$d(tr_ctx *k, tr_core core, int lanes", f->index);
    for (int i = 0; i < f->param_count; i++)
        write_more(w, ", $t $v", f->params[i], f->params[i]);
    write_more(w, ")");
}

static void write_kernel_function(writer *w, const entry *e, tr_core core) {
    const function *f = e->parts[core];
    write_more(w, "\nstatic void pto_$s_$d(tr_ctx *k) {\n    pto_function_$d(k, $s, $d",
               core == TR_CUBE ? "cube" : "vector", e->first->index, f->index, core_names[core],
               core == TR_CUBE ? 1 : e->lanes);
    for (int i = 0; i < f->param_count; i++) {
        const type *t = f->params[i]->type;
        write_more(w, ",\n        ");
        if (t->kind == TYPE_POINTER) {
            write_more(w, "tr_pto_pointer(k, $d, TR_$U, " SITE, i, tr_dtype_name(t->dtype),
                       f->line);
            continue;
        }
        open_cast(w, t);
        write_more(w, "tr_arg_$s(k, $d)", t->kind == TYPE_REAL ? "f64" : "i64", i);
        close_cast(w, t);
    }
    write_more(w, ");\n}\n");
}

static void write_kernel(writer *w, const entry *e, tr_core core) {
    write_more(w, "{.name = $q, .fn = pto_$s_$d, .core = $s, .manual_sync = $s}", e->first->name,
               core == TR_CUBE ? "cube" : "vector", e->first->index, core_names[core],
               w->program->is_manual ? "true" : "false");
}

/* NAME_kernel or NAME_mix; but kernel_N or mix_N if that could mean anything else. */
static void write_symbol(writer *w, const entry *e) {
    const char *name = e->described.name, *noun = e->described.mix ? "mix" : "kernel";
    const bool is_ours = !strncasecmp(name, "tr", 2) && (name[2] == '_' || !name[2]);
    if (is_identifier(e->first->name) && !is_ours)
        write_more(w, "const tr_$s $s_$s", noun, name, noun);
    else
        write_more(w, "const tr_$s $s_$d", noun, noun, e->first->index);
}

static void write_entry(writer *w, const entry *e) {
    for (tr_core core = TR_VECTOR; core <= TR_CUBE; core++)
        if (e->parts[core])
            write_kernel_function(w, e, core);
    write_more(w, "\nextern ");
    write_symbol(w, e);
    write_more(w, ";\n");
    write_symbol(w, e);
    write_more(w, e->described.mix ? " = {" : " = ");
    for (int i = 0; e->described.mix && i <= e->lanes; i++) {
        write_more(w, "\n    $s&(const tr_kernel)", i == 1 ? "{" : "");
        write_kernel(w, e, i == 0 ? TR_CUBE : TR_VECTOR);
        write_more(w, i == e->lanes ? "}}" : ",");
    }
    if (e->described.kernel)
        write_kernel(w, e, e->described.kernel->core);
    write_more(w, ";\n");
}

static void write_fifos(writer *w) {
    static const char *const splits[] = {"TR_UNSPLIT", "TR_SPLIT_ROWS", "TR_SPLIT_COLS"};
    const tr_pto *p = w->program;
    write_more(w, p->fifo_count ? "\nstatic const tr_fifo pto_fifos[] = {\n" : "");
    for (const tr_fifo *f = p->fifos; f < p->fifos + p->fifo_count; f++)
        write_more(w, "    {$d, $s, TR_$U, $i, $i, $d, $s},\n", f->id, core_names[f->to],
                   tr_dtype_name(f->dtype), f->rows, f->cols, f->depth, splits[f->split]);
    write_more(w, p->fifo_count ? "};\n" : "");
}

void emit_c(const tr_pto *p, FILE *to) {
    static const language c = {"static inline", "double",   write_type,
                               write_rounding,  write_step, write_op};
    writer w = {&c, p, .to = to, .indent = 1};
    write_more(&w,
               "/* Written by `tilerun as` for $s. */\n#include <tilerun/pto_kernel.h>\n\n"
               "#define PTO_AT(line) $q \":\" #line\n",
               p->chip->name, text_of(p->name));
    static const char *const unused[] = {"variable", "but-set-variable", "parameter", "function",
                                         "const-variable"};
    for (size_t i = 0; i < sizeof unused / sizeof *unused; i++)
        write_more(&w, "#pragma GCC diagnostic ignored \"-Wunused-$s\"\n", unused[i]);
    write_more(&w, "\n");
    write_arith_helpers(&w);
    write_fifos(&w);
    for (int callers = false; callers <= true; callers++) {
        for (w.function = p->functions; w.function; w.function = w.function->next) {
            if (w.function->is_called == callers)
                continue;
            write_heading(&w, w.function);
            write_more(&w, " {\n");
            write_block(&w, w.function->body);
            write_more(&w, "}\n");
        }
    }
    for (int i = 0; i < p->entry_count; i++)
        write_entry(&w, &p->entries[i]);
}
