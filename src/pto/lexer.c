#include "pto/lexer.h"

#include <string.h>

static char peek(const lexer *l, const char *c) { return c < l->end ? *c : '\0'; }

static bool is_in_word(char c) {
    return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '$';
}
static bool is_in_name(char c) { return is_in_word(c) || c == '-'; }
static bool is_in_line(char c) { return c != '\n' && c != '\r'; }

static inline const char *past(const lexer *l, const char *c, bool (*belongs)(char)) {
    while (c < l->end && belongs(*c))
        c++;
    return c;
}

static const char *past_space(lexer *l, const char *c) {
    while (c < l->end) {
        if (*c == '/' && peek(l, c + 1) == '/') {
            c = past(l, c, is_in_line);
        } else if (*c == ' ' || (*c >= '\t' && *c <= '\r')) {
            l->line += *c == '\n' || (*c == '\r' && peek(l, c + 1) != '\n');
            c++;
        } else {
            break;
        }
    }
    return c;
}

/* NULL if it does not end on its line. */
static const char *past_string(const lexer *l, const char *c) {
    for (c++; c < l->end && is_in_line(*c); c++) {
        if (*c == '"')
            return c + 1;
        c += *c == '\\' && c + 1 < l->end && is_in_line(c[1]);
    }
    return NULL;
}

/* number = "-"? ("0x" hex-digits | digits ("." digits?)? (("e" | "E") ("+" | "-")? digits)?) */
static const char *past_number(const lexer *l, const char *c) {
    c += *c == '-';
    if (*c == '0' && peek(l, c + 1) == 'x')
        return past(l, c, is_in_word);
    c = past(l, c, is_digit);
    if (peek(l, c) == '.')
        c = past(l, c + 1, is_digit);
    if ((peek(l, c) | 32) != 'e')
        return c;
    const char *exponent = c + 1 + (peek(l, c + 1) == '+' || peek(l, c + 1) == '-');
    return is_digit(peek(l, exponent)) ? past(l, exponent, is_digit) : c;
}

/* Sets the kind of the token at c, and returns its end or NULL. */
static const char *past_token(lexer *l, const char *c) {
    const char after = peek(l, c + 1);
    switch (*c) {
    case '"':
        l->kind = TOKEN_STRING;
        return past_string(l, c);
    case '%':
        l->kind = TOKEN_VALUE;
        c = past(l, c + 1, is_in_name);
        c -= c[-1] == '-' && peek(l, c) == '>';
        return peek(l, c) == '#' && is_digit(peek(l, c + 1)) ? past(l, c + 1, is_digit) : c;
    case '@':
        l->kind = TOKEN_SYMBOL;
        return after == '"' ? past_string(l, c + 1) : past(l, c + 1, is_in_name);
    case '#':
    case '!':
        l->kind = *c == '#' ? TOKEN_HASH : TOKEN_BANG;
        return past(l, c + 1, is_in_word);
    default:
        break;
    }
    if (is_digit(*c) || (*c == '-' && is_digit(after))) {
        l->kind = TOKEN_NUMBER;
        return past_number(l, c);
    }
    if (is_letter(*c) || *c == '_') {
        l->kind = TOKEN_WORD;
        return past(l, c, is_in_word);
    }
    l->kind = TOKEN_MARK;
    if (*c == '-' && after == '>')
        return c + 2;
    return *c > ' ' && *c < 0x7f ? c + 1 : NULL;
}

static void read_token(lexer *l) {
    const char *start = past_space(l, l->token.start + l->token.length);
    const char *end = start < l->end ? past_token(l, start) : start;
    if (start == l->end || !end)
        l->kind = end ? TOKEN_END : TOKEN_BAD;
    l->token = (text){start, end ? (int)(end - start) : 1};
}

/* If the token starts a location, moves to that location's last. */
static bool skip_location(lexer *l) {
    if (l->token.length != 3 || memcmp(l->token.start, "loc", 3))
        return false;
    lexer ahead = *l;
    read_token(&ahead);
    if (!text_is(ahead.token, "("))
        return false;
    for (int depth = 1; depth > 0;) {
        read_token(&ahead);
        if (ahead.kind == TOKEN_END || ahead.kind == TOKEN_BAD) {
            l->kind = TOKEN_BAD;
            return false;
        }
        depth += text_is(ahead.token, "(") - text_is(ahead.token, ")");
    }
    *l = ahead;
    return true;
}

void lexer_next(lexer *l) {
    l->previous_end = l->token.start + l->token.length;
    l->follows_location = false;
    for (read_token(l); skip_location(l); read_token(l))
        l->follows_location = true;
}

lexer lexer_start(text source) {
    lexer l = {.token = {source.start, 0}, .line = 1, .end = source.start + source.length};
    lexer_next(&l);
    return l;
}

void lexer_split(lexer *l, int length) {
    l->token.length = length;
    lexer_next(l);
}

int bracket_step(const lexer *l) {
    if (l->kind != TOKEN_MARK)
        return 0;
    return (strchr("([{<", *l->token.start) != NULL) - (strchr(")]}>", *l->token.start) != NULL);
}
