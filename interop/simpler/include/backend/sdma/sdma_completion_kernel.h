/* Requests for send_request_entry. The engine needs no scratch tile or workspace. */
#pragma once

#include "pto_async_kernel_api.h"

constexpr uint32_t SDMA_SCRATCH_ALIGNMENT = pto::comm::sdma::UB_ALIGN_SIZE;

inline tr_scene_request SdmaTget(pto::detail::Global dst, pto::detail::Global src, pto::detail::In,
                                 uint8_t *, uint32_t = 0) {
    return {TR_FETCH, dst, src};
}

inline tr_scene_request SdmaTput(pto::detail::Global dst, pto::detail::Global src, pto::detail::In,
                                 uint8_t *, uint32_t = 0) {
    return {TR_PUT, dst, src};
}
