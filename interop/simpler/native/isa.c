#include <tilerun_scene/call.h>
#include <tilerun_scene/isa.h>

/* Lines count from the start of an argument, as the checker's do. */
void tr_scene_flush(const void *address, const char *site) {
    const tr_scene_call *call = tr_scene_running();
    if (!address) {
        tr_pto_flush(call->k, NULL, site);
        return;
    }
    const int argument = tr_scene_argument_at(call, address);
    char *start = argument < 0 ? (char *)address - (uintptr_t)address % 64
                               : tr_arg_tensor(call->k, argument)->data;
    const tr_pto_view byte = {
        .offset = (const char *)address - start, .base = start, .dtype = TR_U8};
    tr_pto_flush(call->k, &byte, site);
}
