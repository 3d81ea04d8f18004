/* Writes a program as C++ on the PTO instruction library, which Ascend's compiler takes. */
#include "pto/emit_code.h"
#include "pto/facts.h"
#include "pto/passes.h"
#include "tile/check/timeline.h"

#include <string.h>

static const char *const elements[] = {"",         "float",    "half",    "bfloat16_t", "double",
                                       "int8_t",   "int16_t",  "int32_t", "int64_t",    "uint8_t",
                                       "uint16_t", "uint32_t", "uint64_t"};
static const char *const core_macros[] = {"__DAV_VEC__", "__DAV_CUBE__"};

static const char *element_of(const value *v) { return elements[v->type->dtype]; }

static void write_type(writer *w, const type *t) {
    static const char *const buffers[] = {"Vec", "Mat", "Left", "Right", "Acc", "Bias"};
    static const char *const boxes[] = {"NoneBox", "RowMajor", "ColMajor"};
    static const char *const pads[] = {"Null", "Zero", "Max", "Min"};
    static const char *const others[] = {"int64_t",          "float", "__gm__ $s *", "View<$s>", "",
                                         "comm::AsyncEvent", "Ids"};
    if (t->kind != TYPE_TILE)
        write_more(w, others[t->kind], elements[t->dtype]);
    else
        write_more(w,
                   "Tile<TileType::$s, $s, $i, $i, BLayout::$sMajor, $i, $i, SLayout::$s, $i, "
                   "PadValue::$s>",
                   buffers[t->buffer], elements[t->dtype], t->shape[0], t->shape[1],
                   t->col_major || (t->buffer == TR_L0A && w->program->chip != &chips[0]) ? "Col"
                                                                                          : "Row",
                   t->valid[0], t->valid[1], boxes[t->box], t->fractal, pads[t->pad]);
}

static void write_rounding(writer *w, tr_dtype dtype) {
    write_more(w, dtype == TR_F16 || dtype == TR_BF16 ? "(float)($s)(" : "(", elements[dtype]);
}

static void write_step(writer *w, const op *loop) {
    write_more(w, "$v += $v", loop->operands[FOR_INDEX], loop->operands[FOR_STEP]);
}

static void write_pointer(writer *w, const value *v) {
    write_more(w, v->type->kind == TYPE_VIEW ? "$v.data" : "$v", v);
}

static void write_function_name(writer *w, const function *f) {
    /* Keywords, and what the output itself uses. A name all in capitals may be a macro. */
    static const char taken[] =
        " alignas alignof and and_eq asm assert auto bfloat16_t bitand bitor bool break case catch"
        " char class co_await co_return co_yield comm compl concept const const_cast consteval"
        " constexpr constinit continue decltype default delete do double dynamic_cast else enum"
        " errno explicit export extern false float for friend goto half if inline int linux long"
        " main mutable namespace new noexcept not not_eq nullptr offsetof operator or or_eq pipe"
        " private protected pto public register reinterpret_cast requires return short signed "
        "sizeof"
        " static static_assert static_cast std stderr stdin stdout struct switch template this"
        " thread_local throw true try typedef typeid typename union unix unsigned using virtual "
        "void"
        " volatile while xor xor_eq dcci dsb get_block_idx get_block_num get_subblockdim"
        " get_subblockid pipe_barrier set_flag wait_flag set_ffts_base_addr set_mask_norm"
        " set_vector_mask AtomicType BLayout CmpMode Direction GlobalTensor Ids MaskPattern"
        " MrgSortExecutedNumList PadValue RoundMode SaturationMode SLayout Tile TileSplitAxis"
        " TileType TPipe View GlobalTensorDim ";
    const text name = f->name;
    char word[128];
    const int length = snprintf(word, sizeof word, " " TEXT_FORMAT " ", TEXT_VALUES(name));
    const bool is_free = is_identifier(name) && length == name.length + 2 &&
                         strpbrk(word, "abcdefghijklmnopqrstuvwxyz") && !strstr(taken, word) &&
                         !strstr(word, "_t ") && !strstr(word, " arith_") &&
                         !strstr(word, " pto_") &&
                         !(word[1] == 'v' && word[2] >= '0' && word[2] <= '9');
    if (is_free)
        fwrite(name.start, 1, (size_t)name.length, w->to);
    else
        write_more(w, "pto_kernel_$d", f->index);
}

/* ---- Views ---- */

static void write_view(writer *w, const op *o) {
    const value *v = o->results[0], *base = o->operands[0];
    const int rank = v->type->rank;
    begin_result(w, o);
    write_more(w, o->kind == OP_VIEW ? "{$v" : "{$v.data", base);
    for (int d = 0; o->kind == OP_PARTITION && d < rank; d++)
        write_more(w, " + $v * $v.stride[$d]", o->operands[1 + d], base, d);
    for (int d = 0; d < rank; d++)
        write_more(w, d ? ", $v" : ", {$v", o->operands[1 + d + (o->kind == OP_VIEW ? 0 : rank)]);
    for (int d = 0; d < rank; d++) {
        write_more(w, d ? ", " : "}, {");
        if (o->kind == OP_VIEW)
            write_more(w, "$v", o->operands[1 + rank + d]);
        else
            write_more(w, "$v.stride[$d]", base, d);
    }
    write_more(w, rank ? "}};\n" : "};\n");
}

/* The library needs a view and a tile's valid region to agree, and overruns the smaller. Returns
 * the side of the tile that dimension d of five must agree with, or -1. */
static int side_that_limits(const value *v, const value *tile, int d) {
    const int limit = d - (TR_MAX_RANK - 2), rank = v->type->rank;
    return !tile || limit < 0 || (rank == 1 && tile->type->shape[1] == 1) ? -1 : limit;
}

/* What is known of size or stride d of five; the view has only the last few. */
static int64_t static_dimension(const writer *w, const value *v, const value *tile, bool is_stride,
                                int d) {
    const int own = d - (TR_MAX_RANK - v->type->rank), limit = side_that_limits(v, tile, d);
    if (!is_stride && own < 0)
        return 1;
    if (!is_stride) /* DYNAMIC is less than any size */
        return !tile || limit < 0 ? v->type->shape[own]
                                  : MIN(v->type->shape[own], tile->type->valid[limit]);
    const range stride = facts_of(w->function, v)->stride[MAX(own, 0)];
    return own >= 0 && stride.low == stride.high && stride.low >= 0 && stride.low <= INT32_MAX
               ? stride.low
               : DYNAMIC;
}

static void write_dynamic_dimensions(writer *w, const value *v, const value *tile, bool is_stride) {
    const char *separator = "";
    write_more(w, ", {");
    for (int d = 0; d < TR_MAX_RANK; d++) {
        const int own = d - (TR_MAX_RANK - v->type->rank);
        if (static_dimension(w, v, tile, is_stride, d) != DYNAMIC)
            continue;
        if (own < 0)
            write_more(w, "$s$v.shape[0] * $v.stride[0]", separator, v, v);
        else if (!is_stride && side_that_limits(v, tile, d) >= 0)
            write_more(w, "$spto_least($v.shape[$d], $v.GetValid$s())", separator, v, own, tile,
                       side_that_limits(v, tile, d) ? "Col" : "Row");
        else
            write_more(w, "$s$v.$s[$d]", separator, v, is_stride ? "stride" : "shape", own);
        separator = ", ";
    }
    write_more(w, "}");
}

/* Declares the GlobalTensor gN for the operation's operand N. */
static void write_global(writer *w, const value *v, int n, const value *tile) {
    const int64_t last = static_dimension(w, v, tile, true, TR_MAX_RANK - 1);
    const bool is_transposed =
        (tile && lies_by_columns(tile->type)) ||
        (last != 1 && static_dimension(w, v, tile, true, TR_MAX_RANK - 2) == 1);
    begin_line(w, "    GlobalTensor<$s", element_of(v));
    for (int i = 0; i < 2 * TR_MAX_RANK; i++)
        write_more(w, "$s$i",
                   i == 0             ? ", pto::Shape<"
                   : i == TR_MAX_RANK ? ">, pto::Stride<"
                                      : ", ",
                   static_dimension(w, v, tile, i >= TR_MAX_RANK, i % TR_MAX_RANK));
    write_more(w, ">, pto::Layout::$s> g$d($v.data", is_transposed ? "DN" : "ND", n, v);
    write_dynamic_dimensions(w, v, tile, false);
    write_dynamic_dimensions(w, v, tile, true);
    write_more(w, ");\n");
}

/* An asynchronous copy takes only one packed row. */
static void write_flat_global(writer *w, const value *v, int n) {
    begin_line(w, "    const int64_t n$d = 1", n);
    for (int d = 0; d < v->type->rank; d++)
        write_more(w, " * $v.shape[$d]", v, d);
    write_more(w, ";\n");
    write_line(w,
               "    GlobalTensor<$s, pto::Shape<1, 1, 1, 1, -1>, pto::Stride<-1, -1, -1, -1, 1>> "
               "g$d($v.data, {n$d}, {n$d, n$d, n$d, n$d});",
               element_of(v), n, v, n, n, n, n, n);
}

/* ---- Tiles and instructions ---- */

static void write_tile(writer *w, const op *o) {
    const value *v = o->results[0];
    const char *separator = "(";
    begin_line(w, "$t $v", v, v);
    for (int d = 0; d < 2; d++) {
        if (v->type->valid[d] != DYNAMIC)
            continue;
        write_more(w, separator);
        if (o->valid[d])
            write_more(w, "pto_valid($v)", o->valid[d]);
        else if (inherits_valid(o, d))
            write_more(w, "$v.GetValid$s()", o->alias, d ? "Col" : "Row");
        else
            write_more(w, "$i", v->type->shape[d]);
        separator = ", ";
    }
    write_more(w, *separator == ',' ? ");\n" : ";\n");
    if (o->address)
        write_line(w, "TASSIGN($v, $v);", v, o->address);
    else if (o->alias)
        write_line(w, "TRESHAPE($v, $v);", v, o->alias);
}

/* Whether the view may fall short of that side of the tile's valid region. */
static bool may_fall_short(const value *view, const value *tile, int which) {
    const int d = TR_MAX_RANK - 2 + which, own = d - (TR_MAX_RANK - view->type->rank);
    for (int outer = 0; which == 0 && outer < own; outer++)
        if (view->type->shape[outer] != 1) /* its rows add up, and it is taken at its word */
            return false;
    const int64_t valid = tile->type->valid[which];
    return side_that_limits(view, tile, d) >= 0 &&
           (own < 0 ? 1 : view->type->shape[own]) <
               (valid == DYNAMIC ? tile->type->shape[which] : valid);
}

/* Declares `part`: the tile, with no more of it valid than g0 has. */
static void write_part(writer *w, const value *view, const value *tile) {
    type part = *tile->type;
    for (int i = 0; i < 2; i++)
        if (may_fall_short(view, tile, i))
            part.valid[i] = static_dimension(w, view, tile, false, TR_MAX_RANK - 2 + i);
    begin_line(w, "    ");
    write_type(w, &part);
    write_more(w, " part");
    const char *separator = "(";
    for (int i = 0; i < 2; i++) {
        if (part.valid[i] != DYNAMIC)
            continue;
        if (may_fall_short(view, tile, i))
            write_more(w, "$sg0.GetShape(GlobalTensorDim::DIM_$d)", separator, TR_MAX_RANK - 2 + i);
        else
            write_more(w, "$s$v.GetValid$s()", separator, tile, i ? "Col" : "Row");
        separator = ", ";
    }
    write_more(w, "$s; TRESHAPE(part, $v);\n", *separator == ',' ? ")" : "", tile);
}

static void write_copy(writer *w, const op *o) {
    const value *tile = o->instruction->tiles[0], *view = o->instruction->view;
    write_line(w, "{");
    write_global(w, view, 0, tile);
    if (may_fall_short(view, tile, 0) || may_fall_short(view, tile, 1))
        write_part(w, view, tile);
    else
        write_line(w, "    decltype($v) &part = $v;", tile, tile);
    if (o->code == TR_TSTORE_ADD)
        write_line(w, "    TSTORE<std::remove_reference_t<decltype(part)>, decltype(g0), "
                      "AtomicType::AtomicAdd>(g0, part);");
    else
        write_line(w, o->code == TR_TLOAD ? "    TLOAD(part, g0);" : "    TSTORE(g0, part);");
    write_line(w, "}");
}

static void write_element_access(writer *w, const op *o) {
    const instruction_operands *in = o->instruction;
    const value *holder = in->view ? in->view : in->tiles[0];
    if (in->scalar && in->view) {
        write_line(w, "*$v = ($s)$v;", holder, element_of(holder), in->scalar);
    } else if (in->scalar) {
        write_line(w, "$v.SetValue($v, ($s)$v);", holder, in->col, element_of(holder), in->scalar);
    } else {
        begin_result(w, o);
        open_cast(w, o->results[0]->type);
        write_more(w, in->view ? "*$v" : "$v.GetValue($v)", holder, in->col);
        close_cast(w, o->results[0]->type);
        write_more(w, ";\n");
    }
}

static void write_merge(writer *w, const instruction_operands *in) {
    begin_line(w, "{ MrgSortExecutedNumList counts; TMRGSORT<decltype($v), decltype($v)",
               in->tiles[0], in->scratch);
    for (int i = 1; i < TR_MAX_OPERANDS && in->tiles[i]; i++)
        write_more(w, ", decltype($v)", in->tiles[i]);
    write_more(w, ", false>($v, counts, $v", in->tiles[0], in->scratch);
    for (int i = 1; i < TR_MAX_OPERANDS && in->tiles[i]; i++)
        write_more(w, ", $v", in->tiles[i]);
    write_more(w, "); }\n");
}

static void write_template_arguments(writer *w, const op *o) {
    const instruction_operands *in = o->instruction;
    if (o->code == TR_TCI || o->code == TR_TCI_VECTOR) {
        write_more(w, in->scratch ? "<decltype($v), decltype($v)" : "<decltype($v)", in->tiles[0],
                   in->scratch);
        write_more(w, ", $s, $d>", element_of(in->tiles[0]), in->mode < 0);
    } else if (o->code == TR_TGATHER_MASK) {
        write_more(w, "<decltype($v), decltype($v), MaskPattern::", in->tiles[0], in->tiles[1]);
        fprintf(w->to, TEXT_FORMAT ">", TEXT_VALUES(o->label));
    }
}

static void write_modes(writer *w, const op *o) {
    static const char *const roundings[] = {"NONE", "RINT",  "ROUND", "FLOOR",
                                            "CEIL", "TRUNC", "ODD"};
    const int mode = o->instruction->mode;
    if (o->code == TR_TCVT)
        write_more(w, ", RoundMode::CAST_$s, SaturationMode::$s", roundings[mode & ~TR_WRAPPING],
                   mode & TR_WRAPPING ? "OFF" : "ON");
    else if (o->code == TR_TCMP || o->code == TR_TCMPS)
        write_more(w, ", CmpMode::$U", compare_names[mode]);
    else if (o->code == TR_TCOLSUM && o->instruction->scratch)
        write_more(w, ", false");
}

/* The library takes the result and then the sources, in the order of the text. */
static void write_call(writer *w, const op *o) {
    const instruction_operands *in = o->instruction;
    begin_line(w, "");
    for (int i = (int)strlen("pto."); i < o->name.length; i++)
        write_more(w, "$U", (char[]){o->name.start[i] == '.' ? '_' : o->name.start[i], '\0'});
    write_template_arguments(w, o);
    write_more(w, "($v", in->tiles[0]);
    const value *like = in->tiles[o->code == TR_TCMPS];
    for (int i = 0; i < o->operand_count - 1; i++) {
        write_more(w, o->operands[i] == in->scalar ? ", ($s)" : ", ", element_of(like));
        write_more(w, "$v", o->operands[i]);
    }
    write_modes(w, o);
    write_more(w, ");\n");
}

static void write_instruction(writer *w, const op *o) {
    if (o->instruction->pipe == TR_PIPE_S && o->code != TR_TCI)
        write_element_access(w, o);
    else if (o->instruction->view)
        write_copy(w, o);
    else if (o->code == TR_TMRGSORT_LISTS)
        write_merge(w, o->instruction);
    else
        write_call(w, o);
}

/* ---- Sync, pipes and communication ---- */

static void write_sync(writer *w, const op *o) {
    if (o->kind == OP_SET_FLAG || o->kind == OP_WAIT_FLAG) {
        begin_line(w, "$s_flag(PIPE_$s, PIPE_$s, ", o->kind == OP_SET_FLAG ? "set" : "wait",
                   pipe_label(o->from), pipe_label(o->to));
        if (o->operand_count)
            write_more(w, "(event_t)$v);\n", o->operands[0]);
        else
            write_more(w, "EVENT_ID$d);\n", o->code);
    } else if (o->kind == OP_FLUSH && o->operand_count) {
        begin_line(w, "dcci((__gm__ void *)");
        write_pointer(w, o->operands[0]);
        write_more(w, ", cache_line_t::SINGLE_CACHE_LINE);\n");
    } else if (o->kind == OP_FLUSH) {
        write_line(w, "dcci((__gm__ void *)0, cache_line_t::ENTIRE_DATA_CACHE);");
    } else {
        write_line(w, "pipe_barrier(PIPE_$s);$s", pipe_label(o->from),
                   o->kind == OP_FENCE ? " dsb(DSB_DDR);" : "");
    }
}

static void write_open_pipe(writer *w, const op *o) {
    static const char *const directions[] = {"", "C2V", "V2C", "BOTH"};
    const pipe_setup *setup = &w->function->pipes[o->code];
    begin_line(w, "TPipe<0, Direction::DIR_$s, $i, $d, $d, $s> pipe((__gm__ void *)",
               directions[setup->directions], setup->slot_bytes, pipe_depth(setup),
               pipe_depth(setup),
               setup->no_split || w->function->splits == BIT(TR_UNSPLIT) ? "true" : "false");
    if (setup->slots)
        write_pointer(w, setup->slots);
    write_more(w, "$s, $v, $v);\n", setup->slots ? "" : "0", setup->local_slots[TR_VECTOR],
               setup->local_slots[TR_CUBE]);
}

static void write_pipe_use(writer *w, const op *o) {
    static const char *const splits[] = {"NO_SPLIT", "UP_DOWN", "LEFT_RIGHT"};
    if (o->kind == OP_FREE) {
        write_line(w, "TFREE<decltype(pipe), TileSplitAxis::TILE_$s>(pipe);", splits[o->code]);
        return;
    }
    if (o->kind == OP_POP)
        write_tile(w, o);
    const value *tile = o->kind == OP_POP ? o->results[0] : o->operands[0];
    write_line(w, "T$s<decltype(pipe), decltype($v), TileSplitAxis::TILE_$s>(pipe, $v);",
               o->kind == OP_POP ? "POP" : "PUSH", tile, splits[o->code], tile);
}

static void write_communication(writer *w, const op *o) {
    const value *last = o->operands[o->operand_count - 1];
    const char *name = o->code == TR_FETCH ? "TGET" : "TPUT";
    if (o->result_count)
        write_line(w, "$t $v;", o->results[0], o->results[0]);
    write_line(w, "{");
    for (int i = 0; i < 2 && o->operands[i]->type->kind == TYPE_VIEW; i++) {
        if (o->kind == OP_COPY_ASYNC)
            write_flat_global(w, o->operands[i], i);
        else
            write_global(w, o->operands[i], i, NULL);
    }
    begin_line(w, o->result_count ? "    $v = " : "    ", o->result_count ? o->results[0] : NULL);
    if (o->kind == OP_TRANSFER) {
        write_more(w, "comm::$s$s(g0, g1, $v", name,
                   o->code == TR_PUT_ADD ? "<AtomicType::AtomicAdd>" : "", o->operands[2]);
        write_more(w, o->operand_count > 3 ? ", $v" : "", last);
    } else if (o->kind == OP_COPY_ASYNC) {
        write_more(w, "comm::$s_ASYNC(g0, g1, $v", name, last);
    } else if (o->kind == OP_NOTIFY) { /* a barrier alone leaves stores short of a peer's memory */
        write_more(w, "dsb(DSB_DDR); comm::TNOTIFY(g0, $v, comm::NotifyOp::$s", last,
                   o->code == TR_ADD ? "AtomicAdd" : "Set");
    } else {
        write_more(w, "comm::T$s(g0, $v, comm::WaitCmp::$U", o->result_count ? "TEST" : "WAIT",
                   last, compare_names[o->code]);
    }
    write_more(w, ");\n");
    write_line(w, "}");
}

/* ---- Operations and functions ---- */

static void write_for_core(writer *w, tr_core core, const block *b) {
    write_more(w, "#if defined($s)\n", core_macros[core]);
    if (core == TR_VECTOR)
        write_line(w, "set_mask_norm(); set_vector_mask(-1, -1);");
    write_block(w, b);
    write_more(w, "#endif\n");
}

static void write_function_call(writer *w, const op *o) {
    begin_line(w, "");
    write_function_name(w, o->callee);
    write_more(w, "(");
    for (int i = 0; i < o->operand_count; i++) {
        write_more(w, i ? ", " : "");
        write_pointer(w, o->operands[i]);
    }
    write_more(w, ");\n");
}

static void write_op(writer *w, const op *o) {
    static const char *const queries[] = {"block_idx", "block_num", "subblockid", "subblockdim"};
    value *const *operands = o->operands;
    switch (o->kind) {
    case OP_QUERY:
        begin_result(w, o);
        write_more(w, "get_$s();\n", queries[o->code]);
        break;
    case OP_SECTION:
        write_line(w, "{");
        w->indent++;
        write_for_core(w, o->code, o->regions[0]);
        w->indent--;
        write_line(w, "}");
        break;
    case OP_CALL:
        write_function_call(w, o);
        break;
    case OP_ADVANCE:
        begin_result(w, o);
        write_more(w, "$v + $v;\n", operands[0], operands[1]);
        break;
    case OP_VIEW:
    case OP_PARTITION:
        write_view(w, o);
        break;
    case OP_DIMENSION:
        begin_result(w, o);
        write_more(w, "$v.shape[$d];\n", operands[0], o->code);
        break;
    case OP_TILE:
        write_tile(w, o);
        break;
    case OP_SET_VALID:
        write_line(w, "$v.SetValidShape(pto_valid($v), pto_valid($v));", operands[0], operands[1],
                   operands[2]);
        break;
    case OP_INSTRUCTION:
        write_instruction(w, o);
        break;
    case OP_PRINT:
        write_line(w, "pipe_barrier(PIPE_ALL); TPRINT($v); pipe_barrier(PIPE_ALL);", operands[0]);
        break;
    case OP_SET_FLAG:
    case OP_WAIT_FLAG:
    case OP_BARRIER:
    case OP_FENCE:
    case OP_FLUSH:
        write_sync(w, o);
        break;
    case OP_NEW_IDS:
        write_line(w, "Ids $v = {};", o->results[0]);
        break;
    case OP_ID:
        if (o->code)
            write_line(w, "$v.at[$v] = $v;", operands[0], operands[1], operands[2]);
        else
            write_line(w, "int64_t $v = $v.at[$v];", o->results[0], operands[0], operands[1]);
        break;
    case OP_OPEN_PIPE:
        write_open_pipe(w, o);
        break;
    case OP_PUSH:
    case OP_POP:
    case OP_FREE:
        write_pipe_use(w, o);
        break;
    case OP_TRANSFER:
    case OP_NOTIFY:
    case OP_AWAIT:
    case OP_COPY_ASYNC:
        write_communication(w, o);
        break;
    case OP_SESSION:
        begin_line(w, "comm::AsyncSession $v; comm::BuildAsyncSession($v, (__gm__ uint8_t *)",
                   o->results[0], operands[0]);
        write_pointer(w, operands[1]);
        write_more(w, ", $v);\n", o->results[0]);
        break;
    case OP_AWAIT_EVENT:
        begin_result(w, o);
        write_more(w, "$v.$s($v);\n", operands[0], o->code ? "Wait" : "Test", operands[1]);
        break;
    case OP_DEVICE_ONLY:
        if (o->code && operands[0]->type->kind == TYPE_VIEW)
            write_line(w, "set_ffts_base_addr((uint64_t)$v.data);", operands[0]);
        break;
    default:
        break;
    }
}

static void write_function(writer *w, const function *f) {
    w->function = f;
    write_more(w, f->is_called || f->is_private ? "\nstatic AICORE inline void "
                                                : "\n__global__ AICORE void ");
    write_function_name(w, f);
    write_more(w, "(");
    for (int i = 0; i < f->param_count; i++) {
        const value *v = f->params[i];
        write_more(w, i ? ", " : "");
        if (v->type->kind == TYPE_POINTER)
            write_more(w, "$t$v", v, v);
        else if (v->type->kind == TYPE_REAL)
            write_more(w, "$s $v", element_of(v), v);
        else if (v->type->bits == 1)
            write_more(w, "bool $v", v);
        else
            write_more(w, "int$d_t $v", v->type->bits, v);
    }
    write_more(w, ") {\n");
    if (f->has_core)
        write_for_core(w, f->cores == BIT(TR_CUBE), f->body);
    else
        write_block(w, f->body);
    write_more(w, "}\n");
}

void emit_cpp(const tr_pto *p, FILE *to) {
    static const language cpp = {"static AICORE inline", "float",    write_type,
                                 write_rounding,         write_step, write_op};
    writer w = {&cpp, p, .to = to, .indent = 1};
    bool communicates = false;
    for (const function *f = p->functions; f; f = f->next)
        communicates |= f->communicates;
    write_more(
        &w,
        "// Written by `tilerun as` for $s.\n#include <stdint.h>\n\n#include "
        "<pto/pto-inst.hpp>\n$s\n"
        "using namespace pto;\n\n"
        "template <typename T> struct View {\n"
        "    __gm__ T *data;\n    int64_t shape[5], stride[5];\n};\n"
        "struct Ids {\n    int32_t at[16];\n};\n\n"
        "static AICORE inline unsigned pto_valid(int64_t n) { return n > 0 ? n : 0; }\n"
        "static AICORE inline int64_t pto_least(int64_t a, int64_t b) { return a < b ? a : b; }\n",
        p->chip->name, communicates ? "#include <pto/comm/pto_comm_inst.hpp>\n" : "");
    write_arith_helpers(&w);
    for (int callers = false; callers <= true; callers++)
        for (const function *f = p->functions; f; f = f->next)
            if (f->is_called != callers)
                write_function(&w, f);
}
