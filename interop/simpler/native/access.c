/* Hands an instrumented kernel's loads and stores to the library. A volatile one is taken for a
 * signal, since that is how kernels poll. */
#include <tilerun/sync.h>
#include <tilerun_scene/access.h>
#include <tilerun_scene/call.h>

#include <dlfcn.h>

static bool lies_between(const volatile void *address, const void *start, const void *end) {
    return (uintptr_t)address - (uintptr_t)start < (uintptr_t)end - (uintptr_t)start;
}

/* Relaxed: every thread finds the same path, which the loader wrote long before. */
static const char *site_of(tr_scene_image *image, const void *code) {
    const char *path = __atomic_load_n(&image->path, __ATOMIC_RELAXED);
    if (!path) {
        Dl_info info;
        path = dladdr(image->start, &info) ? info.dli_fname : "?";
        __atomic_store_n(&image->path, path, __ATOMIC_RELAXED);
    }
    return tr_scene_site(path, (int)((const char *)code - 1 - image->start));
}

void tr_scene_access(tr_scene_image *image, const void *code, const volatile void *address,
                     size_t bytes, int manner) {
    const tr_scene_call *call = tr_scene_running();
    if (!call || lies_between(address, __builtin_frame_address(0), call))
        return;
    if (!(manner & TR_SCENE_VOLATILE)) {
        if (!lies_between(address, image->start, image->end))
            tr_note_access_at(call->k, (const void *)address, bytes, manner & TR_SCENE_WRITES,
                              site_of(image, code));
        return;
    }
    int32_t *word = (int32_t *)((char *)address - (uintptr_t)address % sizeof *word);
    if (manner & TR_SCENE_WRITES) /* the kernel then stores the value itself */
        tr_poke_at(call->k, word, TR_ADD, 0, site_of(image, code));
    if (manner & TR_SCENE_READS)
        tr_peek_at(call->k, word, site_of(image, code));
}
