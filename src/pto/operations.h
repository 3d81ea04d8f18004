/* The pto operations that are no tile instructions. The comment over each of their functions gives
 * what follows the operation's name. */
#ifndef TILERUN_PTO_OPERATIONS_H
#define TILERUN_PTO_OPERATIONS_H

#include "pto/parser.h"

typedef struct operation_rule {
    const char *name;
    void (*parse)(parser *);
    op_kind kind;
    int code;
} operation_rule;

/* Each ends with a rule that has no name. */
extern const operation_rule memory_operations[], sync_operations[], comm_operations[];

void parse_result_of(parser *p, type_kind kind);
int parse_indices(parser *p);
const type *parse_bracketed_tile(parser *p);
void check_address(parser *p, tr_buffer buffer, int64_t address, int64_t bytes);

#endif
