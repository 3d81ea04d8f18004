/* The two ends of the model. All that lies between is in <tilerun/ops.h>. */
#ifndef DECODE_KERNELS_H
#define DECODE_KERNELS_H

#include <tilerun/tilerun.h>

/* out [rows, hidden] in f32, embedding [vocabulary, hidden], tokens [rows] */
extern const tr_kernel embed_kernel;

/* tokens [rows], logits [rows, pieces, LOGIT_PIECE]. Each block takes a row. The first of equal
 * logits wins. */
extern const tr_kernel argmax_kernel;
enum { LOGIT_PIECE = 512 };

#endif
