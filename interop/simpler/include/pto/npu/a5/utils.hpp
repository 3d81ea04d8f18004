/* Kernels include this for GetScaleAddr. */
#pragma once

#include <pto/npu/a5/mx.hpp>
