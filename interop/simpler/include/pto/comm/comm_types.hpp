/* Signals, and the events of DMA copies. */
#pragma once

#include <pto/common/pto_tile.hpp>

namespace pto::comm {

enum class NotifyOp : uint8_t { AtomicAdd, Set };
enum class WaitCmp : uint8_t { EQ, NE, GT, GE, LT, LE }; /* in the order of tr_compare */
enum class DmaEngine : uint8_t { SDMA, URMA };           /* one engine plays both */

template <class Element, class Shape_, class Stride_, Layout Layout_ = Layout::ND>
using GlobalSignal = GlobalTensor<Element, Shape_, Stride_, Layout_>;
using Signal = GlobalSignal<int32_t, Shape<1, 1, 1, 1, 1>, Stride<1, 1, 1, 1, 1>>;

template <int Rows, int Cols>
struct Signal2D : GlobalSignal<int32_t, Shape<1, 1, 1, Rows, Cols>, Stride<1, 1, 1, DYNAMIC, 1>> {
    Signal2D(int32_t *data, int pitch = Cols) : Signal2D::GlobalTensor(data, {}, {pitch}) {}
};

/* The engine keeps its own queues, so sessions and their settings choose nothing. */
namespace sdma {
constexpr uint32_t UB_ALIGN_SIZE = 256, kUbAlignSize = UB_ALIGN_SIZE;
constexpr uint32_t kAutoChannelGroupIdx = UINT32_MAX;
constexpr uint64_t kDefaultSdmaBlockBytes = 1 << 20;

struct SdmaBaseConfig {
    uint64_t block_bytes, comm_block_offset;
    uint32_t queue_num;
};
} // namespace sdma

struct AsyncSession {
    DmaEngine engine = DmaEngine::SDMA;
    bool valid = false;
};

struct AsyncEvent {
    uint64_t handle = 0; /* 0 if there is nothing to wait for */
    DmaEngine engine = DmaEngine::SDMA;

    bool valid() const { return handle != 0; }
    bool Wait(const AsyncSession &, pto::detail::Site site = {}) const {
        return !valid() || tr_pto_await_event(tr_scene_ctx(), {handle}, true, site.text());
    }
    bool Test(const AsyncSession &, pto::detail::Site site = {}) const {
        return !valid() || tr_pto_await_event(tr_scene_ctx(), {handle}, false, site.text());
    }
};

} // namespace pto::comm
