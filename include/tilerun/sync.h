/* Flags and barriers between a core's pipes, for kernels that declare .manual_sync. */
#ifndef TILERUN_SYNC_H
#define TILERUN_SYNC_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tr_pipe {
    TR_PIPE_S,
    TR_PIPE_V,
    TR_PIPE_M,
    TR_PIPE_MTE1,
    TR_PIPE_MTE2,
    TR_PIPE_MTE3,
    TR_PIPE_FIX,
    TR_PIPE_ALL, /* only for tr_pipe_barrier */
} tr_pipe;

#ifdef __cplusplus
}
#endif
#endif
