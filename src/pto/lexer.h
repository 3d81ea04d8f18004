/* Splits text into tokens, one at a time. It drops spaces, comments and loc(...). */
#ifndef TILERUN_PTO_LEXER_H
#define TILERUN_PTO_LEXER_H

#include "pto/ir.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_WORD,   /* pto.tadd */
    TOKEN_NUMBER, /* -1, 0x7f, 2.5e-3 */
    TOKEN_STRING, /* with its quotes */
    TOKEN_VALUE,  /* %x, %x#1 */
    TOKEN_SYMBOL, /* @f, @"f" */
    TOKEN_HASH,   /* #pto.layout */
    TOKEN_BANG,   /* !pto.ptr */
    TOKEN_MARK,   /* ->, or any other single character */
    TOKEN_BAD,    /* a string or a loc( that does not end, or a byte that starts nothing */
} token_kind;

typedef struct lexer {
    token_kind kind;
    text token;
    int line;
    bool follows_location;
    const char *previous_end, *end;
} lexer;

/* Reads the first token. */
lexer lexer_start(text source);
void lexer_next(lexer *l);

/* Leaves only so many characters of this token behind, as the x in 8x64xf32. */
void lexer_split(lexer *l, int length);

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

/* 1 for an opening bracket of any kind, -1 for a closing one, and otherwise 0. */
int bracket_step(const lexer *l);

#endif
