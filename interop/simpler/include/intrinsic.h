/* How a kernel learns its place in its task. */
#pragma once

#include <tilerun_scene/descriptor.h>

#ifndef __gm__
#define __gm__
#endif
#ifndef __aicore__
#define __aicore__
#endif

inline const tr_scene_place *tr_scene_place_of(const int64_t *args) {
    return reinterpret_cast<const tr_scene_place *>(args[TR_SCENE_PLACE_INDEX]);
}

inline int32_t get_block_idx(const int64_t *args) { return tr_scene_place_of(args)->block; }
inline int32_t get_block_num(const int64_t *args) { return tr_scene_place_of(args)->block_count; }
inline int32_t get_sub_block_id(const int64_t *args) { return tr_scene_place_of(args)->lane; }

enum DmaWorkspaceKind { DMA_WORKSPACE_SDMA, DMA_WORKSPACE_URMA, DMA_WORKSPACE_KIND_COUNT };

/* tilerun's DMA engine needs no workspace, but kernels take NULL to mean that there is no engine.
 */
inline uint8_t *get_dma_workspace(const int64_t *, int kind) {
    static uint8_t unused[64];
    return kind >= 0 && kind < DMA_WORKSPACE_KIND_COUNT ? unused : nullptr;
}
