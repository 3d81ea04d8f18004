/* pipe_sync(): what a kernel calls last, to wait for its stores. */
#pragma once

#include <pto/npu/builtins.hpp>

static inline void pipe_sync(pto::detail::Site site = {}) {
#ifdef __DAV_CUBE__
    const pipe_t stores = PIPE_FIX;
#else
    const pipe_t stores = PIPE_MTE3;
#endif
    set_flag(stores, PIPE_S, EVENT_ID7, site);
    wait_flag(stores, PIPE_S, EVENT_ID7, site);
}
