/* What the parts of the parser share. parser.c has modules, functions and control flow; syntax.c
 * tokens, names and attributes; types.c types; operations.h and instructions.c the rest. Each
 * verifies what it parses. */
#ifndef TILERUN_PTO_PARSER_H
#define TILERUN_PTO_PARSER_H

#include "pto/lexer.h"

enum { MAX_ATTRIBUTES = 32 };

/* Of a value such as #pto<round_mode ROUND> or 7 : i32, only the last word or number is kept. */
typedef struct attribute {
    text name, word;
    bool is_used;
} attribute;

/* What a name with its sigil stands for: values, a type, or a function. */
typedef struct symbol {
    struct symbol *next;
    text name;
    int scope; /* 0 for the file; each parse of a function has its own */
    value **values;
    int count;
    const block *block; /* that ends their scope */
    const type *type;
    lexer heading;
    function *function;
} symbol;

typedef struct parser {
    tr_pto *program;
    lexer lexer;
    symbol **buckets;
    int bucket_bits, scope, scope_count;
    bool knows_functions;
    int nesting, inlining;
    int64_t inlined_bytes;

    function *function;
    block *block;
    op *op; /* the one being parsed */
    attribute attributes[MAX_ATTRIBUTES];
    int attribute_count;
} parser;

/* Fills in the program's functions and its chip. */
void parse_program(tr_pto *program);

/* It may come later in the file, and is then empty for now. */
function *function_named(parser *p, text name);

/* ---- syntax.c ---- */

static inline const char *here(const parser *p) { return p->lexer.token.start; }
static inline bool is_at(const parser *p, const char *token) {
    return *here(p) == *token && text_is(p->lexer.token, token);
}

text take_token(parser *p);
bool take_if(parser *p, const char *token);
void expect(parser *p, const char *token);
text expect_kind(parser *p, token_kind kind, const char *what);
__attribute__((noreturn)) void fail_expecting(parser *p, const char *what);

/* From `start` to the end of the last token taken. */
text text_since(const parser *p, const char *start);
text unquoted(text t);

int64_t integer_in(parser *p, text number);
int64_t parse_integer(parser *p);

/* The word's index in a list that ends with NULL. */
int choice_in(parser *p, text word, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

symbol *symbol_find(parser *p, text name, int scope);
symbol *symbol_add(parser *p, text name, int scope);
void define_values(parser *p, text name, value **values, int count);

/* Each adds the value to the operation's operands. */
value *parse_operand(parser *p);
value *parse_operand_of(parser *p, type_kind kind);
int parse_operands(parser *p); /* none or more, with commas; returns how many */

void require_kind(parser *p, const char *at, const value *v, type_kind kind);

text parse_attribute_value(parser *p);
void parse_attributes(parser *p); /* if there are any */

/* Its start is NULL if the attribute is missing. */
text attribute_word(parser *p, const char *name);
int attribute_choice(parser *p, const char *name, const char *const *choices, int otherwise);
int64_t attribute_integer(parser *p, const char *name);

/* Refuses an attribute that nothing has looked at, and forgets them all. */
void finish_attributes(parser *p);

/* ---- types.c ---- */

const type *parse_type(parser *p);

/* A type that must be the value's. */
void parse_type_of(parser *p, const value *v);

/* ":" and the types of the operands from `first` on, if it has any. */
void parse_operand_types(parser *p, int first);

void require_type(parser *p, const char *at, const value *v, const type *t);
const char *type_text(parser *p, const type *t);
tr_buffer buffer_in(parser *p, text word);

/* ---- arith.c and instructions.c ----
 * Each parses the rest of p->op, or returns false if it knows none of that name. */

bool parse_arith(parser *p);
bool parse_instruction(parser *p);

/* Adds a result that is a new tile, and returns its type. */
const type *parse_tile_result(parser *p);

static inline value *add_result(parser *p, const type *t) {
    return op_add_result(p->program, p->function, p->op, t);
}

#define FAIL_OP(p, ...) fail_at((p)->program, (p)->op->at, __VA_ARGS__)

#endif
