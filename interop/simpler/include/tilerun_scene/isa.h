/* The parts of the instruction set that need more than one call of the library. */
#ifndef TILERUN_SCENE_ISA_H
#define TILERUN_SCENE_ISA_H

#include <tilerun/pto_kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/* dcci: for the cache line that holds the address, or with NULL for all. */
TR_API void tr_scene_flush(const void *address, const char *site);

#ifdef __cplusplus
}
#endif
#endif
