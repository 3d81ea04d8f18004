/* Tokens, names, operands and attributes. */
#include "pto/parser.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tokens ---- */

text take_token(parser *p) {
    const text token = p->lexer.token;
    lexer_next(&p->lexer);
    return token;
}

bool take_if(parser *p, const char *token) {
    if (!is_at(p, token))
        return false;
    lexer_next(&p->lexer);
    return true;
}

void fail_expecting(parser *p, const char *what) {
    const char first = *here(p);
    if (p->lexer.kind == TOKEN_END)
        fail_at(p->program, here(p), "expected %s, but the file ends", what);
    if (p->lexer.kind != TOKEN_BAD)
        fail_at(p->program, here(p), "expected %s, but found `" TEXT_FORMAT "`", what,
                TEXT_VALUES(p->lexer.token));
    if (first == '"' || first == '@' || first == 'l')
        fail_at(p->program, here(p), "this %s does not end", first == 'l' ? "location" : "string");
    fail_at(p->program, here(p), "expected %s, but found byte 0x%02x; .pto is plain UTF-8 text",
            what, (unsigned char)first);
}

void expect(parser *p, const char *token) {
    if (!take_if(p, token))
        fail_expecting(p, text_format(p->program, "`%s`", token).start);
}

text expect_kind(parser *p, token_kind kind, const char *what) {
    if (p->lexer.kind != kind)
        fail_expecting(p, what);
    return take_token(p);
}

text text_since(const parser *p, const char *start) {
    return (text){start, (int)(p->lexer.previous_end - start)};
}

text unquoted(text t) {
    return t.length >= 2 && *t.start == '"' ? (text){t.start + 1, t.length - 2} : t;
}

int64_t integer_in(parser *p, text number) {
    const bool is_hex = memchr(number.start, 'x', (size_t)number.length);
    char *end;
    errno = 0;
    const int64_t result = *number.start == '-'
                               ? strtoll(number.start, &end, is_hex ? 16 : 10)
                               : (int64_t)strtoull(number.start, &end, is_hex ? 16 : 10);
    if (errno || end != number.start + number.length || number.length == 0)
        fail_at(p->program, number.start, "`" TEXT_FORMAT "` is no integer of at most 64 bits",
                TEXT_VALUES(number));
    return result;
}

int64_t parse_integer(parser *p) {
    return integer_in(p, expect_kind(p, TOKEN_NUMBER, "an integer"));
}

int choice_in(parser *p, text word, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (text_is(word, choices[i]))
            return i;
    message list = {0};
    for (int i = 0; choices[i]; i++)
        message_add(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    fail_at(p->program, word.start, "`" TEXT_FORMAT "` is not supported here; use %s",
            TEXT_VALUES(word), list.text);
}

/* ---- Names ---- */

static symbol **bucket_of(const parser *p, text name, int scope) {
    uint64_t hash = (uint64_t)scope;
    for (int i = 0; i < name.length; i++)
        hash = hash_word(hash ^ hash >> 32) + (unsigned char)name.start[i];
    return &p->buckets[hash_word(hash) >> (64 - p->bucket_bits)];
}

symbol *symbol_find(parser *p, text name, int scope) {
    symbol *s = *bucket_of(p, name, scope);
    while (s && (s->scope != scope || !text_equal(s->name, name)))
        s = s->next;
    return s;
}

symbol *symbol_add(parser *p, text name, int scope) {
    symbol **bucket = bucket_of(p, name, scope), *s = NEW(p->program, symbol, 1);
    *s = (symbol){.next = *bucket, .name = name, .scope = scope};
    return *bucket = s;
}

static bool is_in_scope(const symbol *s) { return s && s->block->is_open; }

/* Made names end in a dot and a number, so that number must be above any in the source. */
static void reserve_suffix(parser *p, text name) {
    enum { LONGEST = 17 };
    const char *dot = memrchr(name.start, '.', (size_t)name.length);
    if (dot && is_digit(dot[1]) && name.start + name.length - dot <= LONGEST)
        p->program->first_free_suffix =
            MAX(p->program->first_free_suffix, strtoll(dot + 1, NULL, 10) + 1);
}

void define_values(parser *p, text name, value **values, int count) {
    symbol *s = symbol_find(p, name, p->scope);
    if (name.length < 2 || memchr(name.start, '#', (size_t)name.length))
        fail_at(p->program, name.start, "`" TEXT_FORMAT "` is no name for a value",
                TEXT_VALUES(name));
    if (is_in_scope(s))
        fail_at(p->program, name.start, TEXT_FORMAT " is defined twice", TEXT_VALUES(name));
    s = s ? s : symbol_add(p, name, p->scope);
    s->values = values;
    s->count = count;
    s->block = p->block;
    reserve_suffix(p, name);
    for (int i = 0; i < count; i++) {
        if (values[i]->name.length) /* it comes from a function that was inlined */
            continue;
        values[i]->name = (text){name.start + 1, name.length - 1};
        values[i]->is_renamed = count > 1 || p->inlining;
    }
}

/* ---- Operands ---- */

/* operand = "%" name ("#" integer)? */
value *parse_operand(parser *p) {
    const text token = expect_kind(p, TOKEN_VALUE, "a value");
    const char *hash = memchr(token.start, '#', (size_t)token.length);
    const text name = {token.start, hash ? (int)(hash - token.start) : token.length};
    const uint64_t index = hash ? strtoull(hash + 1, NULL, 10) : 0;
    const symbol *s = symbol_find(p, name, p->scope);
    if (!is_in_scope(s))
        fail_at(p->program, token.start, TEXT_FORMAT " is not defined%s", TEXT_VALUES(name),
                s ? " here: its region has ended" : "");
    if (index >= (uint64_t)s->count)
        fail_at(p->program, token.start, TEXT_FORMAT " has only %d results", TEXT_VALUES(name),
                s->count);
    op_add_operand(p->program, p->op, s->values[index]);
    return s->values[index];
}

void require_kind(parser *p, const char *at, const value *v, type_kind kind) {
    static const char *const names[] = {"an integer", "a float",  "a pointer",       "a view",
                                        "a tile",     "an event", "an array of ids", "a session"};
    if (v->type->kind != kind)
        fail_at(p->program, at, "%%" TEXT_FORMAT " is %s, but must be %s", TEXT_VALUES(v->name),
                type_text(p, v->type), names[kind]);
}

value *parse_operand_of(parser *p, type_kind kind) {
    const char *at = here(p);
    value *v = parse_operand(p);
    require_kind(p, at, v, kind);
    return v;
}

/* operands = (operand ("," operand)* ("," attributes)?)? */
int parse_operands(parser *p) {
    int count = 0;
    for (bool more = p->lexer.kind == TOKEN_VALUE; more; count++) {
        parse_operand(p);
        more = take_if(p, ",") && !is_at(p, "{");
    }
    return count;
}

/* ---- Attributes ---- */

/* Takes a bracket and all up to its partner. Returns the last word or number, or else the first. */
static text parse_bracketed(parser *p) {
    text word = p->lexer.token;
    int depth = 0;
    do {
        if (p->lexer.kind == TOKEN_END || p->lexer.kind == TOKEN_BAD ||
            p->lexer.kind == TOKEN_VALUE)
            fail_expecting(p, "the rest of the attribute");
        if (p->lexer.kind == TOKEN_WORD || p->lexer.kind == TOKEN_NUMBER)
            word = p->lexer.token;
        depth += bracket_step(&p->lexer);
        take_token(p);
    } while (depth > 0);
    return word;
}

/* attribute-value = bracketed | (word | hash) bracketed? | number | string | symbol */
text parse_attribute_value(parser *p) {
    if (bracket_step(&p->lexer) > 0)
        return parse_bracketed(p);
    const token_kind kind = p->lexer.kind;
    if (kind == TOKEN_END || kind == TOKEN_BAD || kind == TOKEN_MARK || kind == TOKEN_VALUE)
        fail_expecting(p, "an attribute");
    const text word = take_token(p);
    return is_at(p, "<") ? parse_bracketed(p) : unquoted(word);
}

/* attribute = (word | string) ("=" attribute-value (":" type)?)? */
static void parse_attribute(parser *p) {
    if (p->attribute_count == MAX_ATTRIBUTES)
        fail_at(p->program, here(p), "the limit is %d attributes", MAX_ATTRIBUTES);
    const text name = p->lexer.kind == TOKEN_STRING
                          ? unquoted(take_token(p))
                          : expect_kind(p, TOKEN_WORD, "an attribute's name");
    text word = name;
    if (take_if(p, "=")) {
        word = parse_attribute_value(p);
        if (take_if(p, ":"))
            parse_attribute_value(p);
    }
    p->attributes[p->attribute_count++] = (attribute){name, word, false};
}

/* attributes = ("{" (attribute ("," attribute)*)? "}")? */
void parse_attributes(parser *p) {
    if (!take_if(p, "{") || take_if(p, "}"))
        return;
    do
        parse_attribute(p);
    while (take_if(p, ","));
    expect(p, "}");
}

text attribute_word(parser *p, const char *name) {
    for (attribute *a = p->attributes; a < p->attributes + p->attribute_count; a++) {
        if (text_is(a->name, name)) {
            a->is_used = true;
            return a->word;
        }
    }
    return (text){0};
}

int attribute_choice(parser *p, const char *name, const char *const *choices, int otherwise) {
    const text word = attribute_word(p, name);
    if (!word.start && otherwise < 0)
        FAIL_OP(p, "it needs the attribute `%s`", name);
    return word.start ? choice_in(p, word, choices) : otherwise;
}

int64_t attribute_integer(parser *p, const char *name) {
    const text word = attribute_word(p, name);
    if (!word.start)
        FAIL_OP(p, "it needs the attribute `%s`", name);
    return integer_in(p, word);
}

/* MLIR lets any tool drop an attribute whose name has a dialect in it. */
void finish_attributes(parser *p) {
    for (const attribute *a = p->attributes; a < p->attributes + p->attribute_count; a++)
        if (!a->is_used && !memchr(a->name.start, '.', (size_t)a->name.length))
            fail_at(p->program, a->name.start,
                    "the attribute `" TEXT_FORMAT "` is not supported here", TEXT_VALUES(a->name));
    p->attribute_count = 0;
}
