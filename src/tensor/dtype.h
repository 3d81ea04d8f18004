#ifndef TILERUN_TENSOR_DTYPE_H
#define TILERUN_TENSOR_DTYPE_H

#include <tilerun/tensor.h>

/* Exact for every dtype, the 64-bit integers included. */
long double element_value(tr_dtype dtype, const void *element);

#endif
