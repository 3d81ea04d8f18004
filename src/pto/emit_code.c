#include "pto/emit_code.h"

#include "pto/arith.h"
#include "pto/lexer.h"

#include <inttypes.h>
#include <math.h>

/* ---- Text ---- */

bool is_identifier(text name) {
    for (int i = 0; i < name.length; i++)
        if (!is_letter(name.start[i]) &&
            (i == 0 || (!is_digit(name.start[i]) && name.start[i] != '_')))
            return false;
    return name.length > 0;
}

/* The id makes it unique, and no keyword or macro. The rest is for the reader. */
static void write_name(FILE *to, const value *v) {
    enum { LONGEST = 32 };
    fprintf(to, "v%d", v->id);
    bool starts_word = true;
    for (int i = 0; i < MIN(v->name.length, LONGEST); i++) {
        const char c = v->name.start[i];
        const bool is_plain = is_letter(c) || is_digit(c);
        if (is_plain && starts_word)
            fputc('_', to);
        if (is_plain)
            fputc(c, to);
        starts_word = !is_plain;
    }
}

static void write_string(FILE *to, text t) {
    fputc('"', to);
    for (int i = 0; i < t.length; i++) {
        const unsigned char c = t.start[i];
        if (c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?')
            fprintf(to, "\\%03o", c);
        else
            fputc(c, to);
    }
    fputc('"', to);
}

static void write_real(FILE *to, double x) {
    if (isfinite(x))
        fprintf(to, x == trunc(x) && fabs(x) < 1e15 ? "%.1f" : "%.17g", x);
    else
        fprintf(to, "%s__builtin_%s", signbit(x) ? "-" : "", isnan(x) ? "nanf(\"\")" : "inff()");
}

static void write_integer(FILE *to, int64_t n) {
    fprintf(to, n == INT64_MIN ? "INT64_MIN" : "%" PRId64, n);
}

static void write_list(writer *w, const char *format, va_list values) {
    for (const char *c = format; *c; c++) {
        switch (*c == '$' ? *++c : 0) {
        case 's':
            fputs(va_arg(values, const char *), w->to);
            break;
        case 'U':
            for (const char *s = va_arg(values, const char *); *s; s++)
                fputc(is_letter(*s) ? *s & ~32 : *s, w->to);
            break;
        case 'd':
            fprintf(w->to, "%d", va_arg(values, int));
            break;
        case 'i':
            write_integer(w->to, va_arg(values, int64_t));
            break;
        case 'r':
            write_real(w->to, va_arg(values, double));
            break;
        case 'v':
            write_name(w->to, va_arg(values, const value *));
            break;
        case 't':
            w->language->write_type(w, va_arg(values, const value *)->type);
            break;
        case 'q':
            write_string(w->to, va_arg(values, text));
            break;
        default:
            putc_unlocked(*c, w->to);
        }
    }
}

#define WRITE_ARGUMENTS(w, format)                                                                 \
    va_list values;                                                                                \
    va_start(values, format);                                                                      \
    write_list(w, format, values);                                                                 \
    va_end(values)

void write_more(writer *w, const char *format, ...) { WRITE_ARGUMENTS(w, format); }

void begin_line(writer *w, const char *format, ...) {
    fprintf(w->to, "%*s", 4 * w->indent, "");
    WRITE_ARGUMENTS(w, format);
}

void write_line(writer *w, const char *format, ...) {
    begin_line(w, "");
    WRITE_ARGUMENTS(w, format);
    fputc('\n', w->to);
}

void begin_result(writer *w, const op *o) {
    begin_line(w, "$t $v = ", o->results[0], o->results[0]);
}

/* ---- Arithmetic ---- */

void open_cast(writer *w, const type *t) {
    if (t->kind == TYPE_REAL)
        w->language->write_rounding(w, t->dtype);
    else
        write_more(w, t->bits == 1 ? "1 & (" : t->bits == 64 ? "" : "(int$d_t)(", t->bits);
}

void close_cast(writer *w, const type *t) {
    write_more(w, t->kind == TYPE_INTEGER && t->bits == 64 ? "" : ")");
}

static const char *type_of_class(const writer *w, arith_class class) {
    return class == AS_REAL ? w->language->real : class == AS_UINT ? "uint64_t" : "int64_t";
}

void write_arith_helpers(writer *w) {
    bool is_used[ARITH_COUNT] = {0};
    for (const function *f = w->program->functions; f; f = f->next)
        EACH_OP(o, f) {
            if (o->kind == OP_ARITH)
                is_used[o->code] = true;
        }
    for (const arith_rule *rule = arith_rules; rule < arith_rules + ARITH_COUNT; rule++) {
        if (!is_used[rule - arith_rules])
            continue;
        const char *result = type_of_class(w, rule->result),
                   *given = type_of_class(w, rule->operands);
        write_more(w, "$s $s arith_$s$s($s a", w->language->helper, result, rule->name,
                   rule->predicate, given);
        write_more(w, rule->count == 2 ? ", $s b" : "", given);
        write_more(w, ") { return ($s)($s); }\n", result, rule->expression);
    }
}

static void write_arith(writer *w, const op *o) {
    const arith_rule *rule = &arith_rules[o->code];
    const int bits = o->operands[0]->type->bits;
    const bool needs_cast = rule->result != AS_BOOLEAN;
    begin_result(w, o);
    if (needs_cast)
        open_cast(w, o->results[0]->type);
    write_more(w, "arith_$s$s(", rule->name, rule->predicate);
    for (int i = 0; i < o->operand_count; i++) {
        write_more(w, "$s$s", i ? ", " : "", negates_booleans(o) ? "-" : "");
        write_more(w, rule->operands == AS_UINT && bits > 1 ? "(uint$d_t)" : "", bits);
        write_more(w, "$v", o->operands[i]);
    }
    write_more(w, ")");
    if (needs_cast)
        close_cast(w, o->results[0]->type);
    write_more(w, ";\n");
}

static void write_constant(writer *w, const op *o) {
    const value *v = o->results[0];
    if (v->type->kind == TYPE_REAL)
        write_line(w, "const $t $v = $r;", v, v, o->real);
    else if (v->type->kind == TYPE_INTEGER)
        write_line(w, "const $t $v = $i;", v, v, o->integer);
}

/* ---- Control flow ---- */

static void write_region(writer *w, const op *o, int region) {
    w->indent++;
    for (int i = 0; o->kind == OP_FOR && i < o->result_count; i++)
        write_line(w, "$t $v = $v;", o->results[i], carried(o, i), o->results[i]);
    write_block(w, o->regions[region]);
    for (int i = 0; i < o->result_count; i++)
        write_line(w, "$v = $v;", o->results[i], yielded(o->regions[region], i));
    w->indent--;
}

static void write_loop(writer *w, const op *o) {
    const value *index = o->operands[FOR_INDEX];
    for (int i = 0; i < o->result_count; i++)
        write_line(w, "$t $v = $v;", o->results[i], o->results[i], carried_start(o, i));
    begin_line(w, "for (int64_t $v = $v; $v < $v; ", index, o->operands[FOR_BEGIN], index,
               o->operands[FOR_END]);
    w->language->write_step(w, o);
    write_more(w, ") {\n");
    write_region(w, o, 0);
    write_line(w, "}");
}

static void write_branch(writer *w, const op *o) {
    for (int i = 0; i < o->result_count; i++)
        write_line(w, "$t $v;", o->results[i], o->results[i]);
    write_line(w, "if ($v) {", o->operands[0]);
    write_region(w, o, 0);
    if (o->regions[1]) {
        write_line(w, "} else {");
        write_region(w, o, 1);
    }
    write_line(w, "}");
}

void write_block(writer *w, const block *b) {
    for (const op *o = b->first; o; o = o->next) {
        switch (o->kind) {
        case OP_CONSTANT:
        case OP_RESERVE:
        case OP_IMPORT:
            write_constant(w, o);
            break;
        case OP_ARITH:
            write_arith(w, o);
            break;
        case OP_SELECT:
            begin_result(w, o);
            write_more(w, "$v ? $v : $v;\n", o->operands[0], o->operands[1], o->operands[2]);
            break;
        case OP_FOR:
            write_loop(w, o);
            break;
        case OP_IF:
            write_branch(w, o);
            break;
        default:
            w->language->write_op(w, o);
        }
    }
}
