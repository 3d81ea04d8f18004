/* The PTO instruction set, as simpler's kernels include it. Every instruction forwards to
 * <tilerun/pto_kernel.h> with its caller's file and line. */
#pragma once

#include <pto/comm/pto_comm_inst.hpp>
#include <pto/common/constants.hpp>
#include <pto/common/fifo.hpp>
#include <pto/common/lacking.hpp>
#include <pto/common/pto_instr.hpp>
#include <pto/common/scatter.hpp>
#include <pto/npu/builtins.hpp>
#ifdef PTO_NPU_ARCH_A5
#include <pto/npu/a5/mx.hpp>
#endif
#include <pto/npu/uncached.hpp>
