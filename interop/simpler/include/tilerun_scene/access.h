/* A kernel's own loads and stores, as instrument.hpp reports them. */
#ifndef TILERUN_SCENE_ACCESS_H
#define TILERUN_SCENE_ACCESS_H

#include <tilerun/kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A loaded kernel library. Its own constants and statics are no global memory. */
typedef struct tr_scene_image {
    const char *start, *end;
    const char *path; /* filled in on first use */
} tr_scene_image;

enum { TR_SCENE_READS = 1, TR_SCENE_WRITES = 2, TR_SCENE_VOLATILE = 4 };

/* Just before the access. `code` is where the hook will return to. Reports give that as
 * "library:offset", with the offset in decimal, for addr2line. */
TR_API void tr_scene_access(tr_scene_image *image, const void *code, const volatile void *address,
                            size_t bytes, int manner);

#ifdef __cplusplus
}
#endif
#endif
