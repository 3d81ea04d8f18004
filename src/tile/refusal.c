#include "tile/refusal.h"

#include <stdarg.h>
#include <stdio.h>

void refuse(tr_ctx *k, const tr_instruction *in, const char *format, ...) {
    char cause[256];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    tr_fail(k, "%s at %s: %s", rule_of(in->opcode)->name, in->site ? in->site : "?", cause);
}

REFUSES static void refuse_member(tr_ctx *k, const tr_instruction *in, const char *operand,
                                  unsigned allowed, int actual, const char *(*name)(int)) {
    char list[128] = "";
    for (int member = 0, length = 0; allowed >> member; member++)
        if (allowed & BIT(member))
            length += snprintf(list + length, sizeof list - (size_t)length, "%s%s",
                               length ? " or " : "", name(member));
    refuse(k, in, "%s is in %s, but must be in %s", operand, name(actual), list);
}

static const char *name_of_buffer(int buffer) { return buffer_name((tr_buffer)buffer); }
static const char *name_of_dtype(int dtype) { return tr_dtype_name((tr_dtype)dtype); }

void refuse_buffer(tr_ctx *k, const tr_instruction *in, const operand_rule *operand,
                   tr_buffer actual) {
    refuse_member(k, in, operand->name, operand->places, actual, name_of_buffer);
}

void refuse_dtype(tr_ctx *k, const tr_instruction *in, const operand_rule *operand,
                  tr_dtype actual) {
    refuse_member(k, in, operand->name, operand->dtypes & ANY_DTYPE, actual, name_of_dtype);
}

void refuse_unwritten(tr_ctx *k, const tr_instruction *in, const operand_rule *operand) {
    refuse(k, in, "%s is read, but nothing has written its valid region", operand->name);
}
