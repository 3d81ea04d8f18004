/* Writes a program as .pto again: each operation's own tokens, evenly spaced. */
#include "pto/lexer.h"
#include "pto/passes.h"

#include <inttypes.h>
#include <string.h>

typedef struct printer {
    const tr_pto *program;
    FILE *to;
} printer;

static void print_text(FILE *to, text t) { fwrite(t.start, 1, (size_t)t.length, to); }

static void print_value(const printer *w, const value *v) {
    const bool needs_letter = v->is_renamed && (v->name.length == 0 || is_digit(*v->name.start));
    fputs(needs_letter ? "%v" : "%", w->to);
    if (v->name.length > 0)
        print_text(w->to, v->name);
    if (v->is_renamed)
        fprintf(w->to, ".%" PRId64, w->program->first_free_suffix + v->id);
}

static bool is_mark(const lexer *l, const char *marks) {
    return l->kind == TOKEN_MARK && l->token.length == 1 && strchr(marks, *l->token.start);
}

static bool needs_space(const lexer *before, const lexer *l) {
    if (is_mark(before, "([{<") || is_mark(l, ",)]}>"))
        return false;
    return !is_mark(l, "([<") || text_is(before->token, "pto.barrier") ||
           before->kind == TOKEN_MARK;
}

/* With `operands`, they take the places of the values that the text names. */
static void print_tokens(const printer *w, text spelling, value *const *operands) {
    bool is_glued = true;
    for (lexer l = lexer_start(spelling), before = l; l.kind != TOKEN_END;) {
        const bool is_times = l.kind == TOKEN_WORD && *l.token.start == 'x' &&
                              (before.kind == TOKEN_NUMBER || is_mark(&before, "?"));
        if (!is_glued && !is_times && needs_space(&before, &l))
            fputc(' ', w->to);
        is_glued = is_times;
        l.token.length = is_times ? 1 : l.token.length;
        if (l.kind == TOKEN_VALUE && operands)
            print_value(w, *operands++);
        else
            print_text(w->to, l.token);
        before = l;
        lexer_next(&l);
    }
}

static void print_planned_tile(const printer *w, const op *o) {
    static const char *const sides[] = {" valid_row = ", " valid_col = "};
    const bool is_memref = text_is(o->name, "memref.alloc");
    fputs(is_memref ? "pto.pointer_cast(" : "pto.alloc_tile addr = ", w->to);
    print_value(w, o->address);
    for (int d = 0; d < 2; d++) {
        if (o->valid[d]) {
            fputs(sides[d], w->to);
            print_value(w, o->valid[d]);
        }
    }
    fputs(is_memref ? ") : " : " : ", w->to);
    print_tokens(w, o->type_spelling, NULL);
}

static void print_planned_buffer(const printer *w, const op *o) {
    fputs("pto.reserve_buffer {name = \"", w->to);
    print_text(w->to, o->label);
    fprintf(w->to,
            "\", size = %d, location = #pto.address_space<%s>, auto = false, base = %" PRId64
            "} -> i32",
            o->code, (const char *const[]){SPACE_NAMES}[o->buffer], o->integer);
}

static void print_block(const printer *w, const block *b) {
    const int indent = 2 * (b->depth + 1);
    fputs(" {\n", w->to);
    for (const op *o = b->first; o; o = o->next) {
        if (o->is_implicit)
            continue;
        fprintf(w->to, "%*s", indent + 2, "");
        for (int i = 0; i < o->result_count; i++) {
            print_value(w, o->results[i]);
            fputs(i + 1 < o->result_count ? ", " : " = ", w->to);
        }
        if (o->lacks_address)
            (o->kind == OP_TILE ? print_planned_tile : print_planned_buffer)(w, o);
        else
            print_tokens(w, o->spelling, o->operands);
        for (int region = 0; region < 2 && o->regions[region]; region++) {
            fputs(region ? " else" : "", w->to);
            print_block(w, o->regions[region]);
        }
        fputc('\n', w->to);
    }
    fprintf(w->to, "%*s}", indent, "");
}

void emit_pto(const tr_pto *p, FILE *to) {
    const printer w = {p, to};
    for (int i = 0; i < p->alias_count; i++) {
        print_tokens(&w, p->aliases[i], NULL);
        fputc('\n', to);
    }
    fprintf(to, "module attributes {pto.target_arch = \"%s\"} {\n", p->chip->name);
    for (const function *f = p->functions; f; f = f->next) {
        fputs("  ", to);
        print_tokens(&w, f->heading, NULL);
        print_block(&w, f->body);
        fputc('\n', to);
    }
    fputs("}\n", to);
}
