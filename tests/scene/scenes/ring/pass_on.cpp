// Writes this rank's tile into the next member's window, and tells it so.
#include <pto/pto-inst.hpp>

#include "platform_comm/comm_context.h"
#include "tensor.h"

using namespace pto;
using Memory = GlobalTensor<float, Shape<1, 1, 1, 16, 64>, Stride<1, 1, 1, 64, 1>>;

static float *elements(int64_t argument) {
    const auto *tensor = reinterpret_cast<ChipTensor *>(argument);
    return reinterpret_cast<float *>(tensor->buffer.addr) + tensor->start_offset;
}

template <typename T> static T *on_next(const CommContext *comm, T *mine) {
    const uint64_t offset = reinterpret_cast<uint64_t>(mine) - comm->windowsIn[comm->rankId];
    return reinterpret_cast<T *>(comm->windowsIn[(comm->rankId + 1) % comm->rankNum] + offset);
}

static void copy(Memory to, Memory from) {
    Tile<TileType::Vec, float, 16, 64> tile;
    TASSIGN(tile, 0);
    TLOAD(tile, from);
    pipe_barrier(PIPE_ALL);
    TSTORE(to, tile);
    pipe_barrier(PIPE_ALL);
}

extern "C" void kernel_entry(int64_t *args) {
    float *outbox = elements(args[0]), *inbox = elements(args[1]), *result = elements(args[2]);
    auto *flag = reinterpret_cast<int32_t *>(args[3]);
    const auto *context = reinterpret_cast<CommContext *>(args[4]);

    copy(Memory(on_next(context, inbox)), Memory(outbox));
    comm::Signal theirs(on_next(context, flag)), mine(flag);
    comm::TNOTIFY(theirs, 1, comm::NotifyOp::AtomicAdd);
    comm::TWAIT(mine, 1, comm::WaitCmp::GE);
    copy(Memory(result), Memory(inbox));
}
