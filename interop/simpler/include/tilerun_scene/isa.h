/* The parts of the instruction set that need more than one call of the library. */
#ifndef TILERUN_SCENE_ISA_H
#define TILERUN_SCENE_ISA_H

#include <tilerun/pto_kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/* dcci: for the cache line that holds the address, or with NULL for all. */
TR_API void tr_scene_flush(const void *address, const char *site);

/* What becomes of an index outside its table. A gather that skips it gives zeros. */
typedef enum tr_scene_outside {
    TR_SCENE_REFUSE,
    TR_SCENE_SKIP,
    TR_SCENE_CLAMP,
    TR_SCENE_WRAP
} tr_scene_outside;

typedef struct tr_scene_indexed {
    tr_opcode opcode; /* TR_TLOAD, TR_TSTORE, or by rows TR_TSTORE_ADD */
    bool by_rows;     /* an index for each row of the tile, or else for each element */
    tr_scene_outside outside;
    const tr_pto_view *table; /* with a base, and five dimensions */
    const tr_pto_tile *tile, *indices;
} tr_scene_indexed;

/* MGATHER or MSCATTER. Of two equal indices, the later wins. */
TR_API void tr_scene_move_indexed(const tr_scene_indexed *in, const char *site);

#ifdef __cplusplus
}
#endif
#endif
