#include <tilerun_scene/call.h>
#include <tilerun_scene/isa.h>

/* A kernel that flushes again and again may be polling through a plain pointer. */
static void yield_if_polling(tr_scene_call *call, const char *address, const char *site) {
    enum { FLUSHES_UNTIL_POLL = 256 };
    static const int32_t unknown;
    if (++call->flushes < FLUSHES_UNTIL_POLL)
        return;
    const int32_t *word = &unknown;
    if (address && tr_scene_argument_at(call, address) >= 0)
        word = (const int32_t *)(address - (uintptr_t)address % sizeof *word);
    tr_yield_at(call->k, word, site);
}

/* Lines count from the start of an argument, as the checker's do. */
void tr_scene_flush(const void *address, const char *site) {
    tr_scene_call *call = tr_scene_running();
    yield_if_polling(call, address, site);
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
