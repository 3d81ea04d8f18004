/* Requests for send_request_entry, on a5. They go to the same engine as SDMA's. */
#pragma once

#include "platform_comm/comm_context.h"
#include "pto_async_kernel_api.h"

inline tr_scene_request UrmaTget(pto::detail::Global dst, pto::detail::Global src, uint8_t *,
                                 uint32_t) {
    return {TR_FETCH, dst, src};
}

inline tr_scene_request UrmaTput(pto::detail::Global dst, pto::detail::Global src, uint8_t *,
                                 uint32_t) {
    return {TR_PUT, dst, src};
}

namespace pto2::urma_backend {

template <class T> T *peer_mr_ptr(uint8_t *workspace, uint32_t peer, uint64_t offset) {
    return reinterpret_cast<T *>(reinterpret_cast<CommContext *>(workspace)->windowsIn[peer] +
                                 offset);
}

} // namespace pto2::urma_backend
