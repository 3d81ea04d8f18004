/* What the C and the C++ output share: names, numbers, arithmetic and control flow. */
#ifndef TILERUN_PTO_EMIT_CODE_H
#define TILERUN_PTO_EMIT_CODE_H

#include "pto/ir.h"

typedef struct writer writer;

typedef struct language {
    const char *helper; /* what starts the definition of a small function */
    const char *real;   /* the type that holds floats */
    void (*write_type)(writer *w, const type *t);
    void (*write_rounding)(writer *w, tr_dtype dtype); /* opens a bracket that rounds a float */
    void (*write_step)(writer *w, const op *loop);     /* of its index */
    void (*write_op)(writer *w, const op *o);          /* all that write_block leaves */
} language;

struct writer {
    const language *language;
    const tr_pto *program;
    const function *function;
    FILE *to;
    int indent;
};

/* As fprintf, with these in place of its conversions:
 *   $s a string   $d an int   $i an int64_t   $r a double   $v a value's name
 *   $t a value's type   $q a text as a string literal   $U a string in capitals */
void write_more(writer *w, const char *format, ...);

/* The same after the indentation; and that with a line end too. */
void begin_line(writer *w, const char *format, ...);
void write_line(writer *w, const char *format, ...);

/* "TYPE NAME = ", for the operation's result. */
void begin_result(writer *w, const op *o);

/* Around an expression, these cut or round it to the type. */
void open_cast(writer *w, const type *t);
void close_cast(writer *w, const type *t);

/* The functions of arith.def that the program uses. */
void write_arith_helpers(writer *w);

void write_block(writer *w, const block *b);

/* Letters, digits and underscores, starting with a letter. */
bool is_identifier(text name);

#endif
