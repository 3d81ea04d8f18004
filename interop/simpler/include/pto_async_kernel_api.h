/* Tasks that complete after their kernel has returned. */
#pragma once

#include "intrinsic.h"

#include <pto/comm/pto_comm_inst.hpp>

/* Any task may defer, and the runtime keeps its conditions. */
struct AsyncCtx {};

inline AsyncCtx get_async_ctx(const int64_t *) { return {}; }
inline bool async_ctx_is_deferred(const AsyncCtx &) { return true; }

inline void send_notification(volatile void *counter, int32_t value, pto::comm::NotifyOp op,
                              pto::detail::Site site = {}) {
    pto::comm::TNOTIFY(pto::comm::Signal((int32_t *)counter), value, op, site);
}

/* This and each send_request_entry end with a barrier, as on the device. */
inline void save_expected_notification_counter(AsyncCtx &, volatile void *counter, uint32_t value,
                                               pto::detail::Site site = {}) {
    tr_defer_at(tr_scene_ctx(), (const int32_t *)counter, int32_t(value), site.text());
    pipe_barrier(PIPE_ALL, site);
}

/* A DMA copy, as the headers in backend/ describe one. */
struct tr_scene_request {
    tr_transfer_kind kind;
    pto::detail::AnyGlobal to, from;
};

inline bool send_request_entry(AsyncCtx &, const tr_scene_request &request,
                               pto::detail::Site site = {}) {
    pto::detail::copy_async(request.kind, request.to, request.from, site);
    pipe_barrier(PIPE_ALL, site);
    return true;
}
