#include "tile/check/issued.h"

#include "tile/check/pipes.h"
#include "tile/check/shadow.h"

void check_instruction(tr_ctx *k, const issued *instruction) {
    pipes_notice_poll(k->local.pipes, k, instruction);
    if (k->local.shadow && !k->local.in_fifo)
        shadow_instruction(k->local.shadow, k, instruction);
    pipes_issue(k->local.pipes, k, instruction);
}
