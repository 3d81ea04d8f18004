// Two ranks swap rows in every way that a kernel can. Row i of `got` comes by way i.
#include <pto/pto-inst.hpp>

#include "backend/sdma/sdma_completion_kernel.h"
#include "backend/urma/urma_completion_kernel.h"
#include "tensor.h"

using namespace pto;
constexpr int64_t COLS = 64;
using Row = GlobalTensor<float, Shape<1, 1, 1, 1, COLS>, Stride<1, 1, 1, COLS, 1>>;

extern "C" void kernel_entry(int64_t *args) {
    auto *sent = reinterpret_cast<float *>(reinterpret_cast<ChipTensor *>(args[0])->buffer.addr);
    auto *got = reinterpret_cast<float *>(reinterpret_cast<ChipTensor *>(args[1])->buffer.addr);
    auto *flag = reinterpret_cast<int32_t *>(args[2]);
    const auto *context = reinterpret_cast<CommContext *>(args[3]);
    auto *workspace = reinterpret_cast<uint8_t *>(context->workSpace);
    const uint32_t peer = 1 - context->rankId;
    const auto far = [&](auto *mine) {
        const uint64_t offset = uint64_t(mine) - context->windowsIn[context->rankId];
        return pto2::urma_backend::peer_mr_ptr<std::decay_t<decltype(*mine)>>(workspace, peer,
                                                                              offset);
    };
    Tile<TileType::Vec, float, 1, 16> ping, pong;
    TASSIGN(ping, 0);
    TASSIGN(pong, 64);
    send_notification(far(flag), 1, comm::NotifyOp::AtomicAdd);
    comm::TWAIT(comm::Signal2D<1, 1>(flag), 1, comm::WaitCmp::GE);

    comm::TPUT(Row(far(got)), Row(sent), ping);
    pipe_barrier(PIPE_ALL);
    comm::TPUT<AtomicType::AtomicAdd>(Row(far(got + COLS)), Row(sent), ping, pong);
    pipe_barrier(PIPE_ALL);
    comm::TGET(Row(got + 2 * COLS), Row(far(sent)), ping);
    pipe_barrier(PIPE_ALL);

    comm::AsyncSession session;
    if (comm::BuildAsyncSession(ping, workspace, session))
        comm::TPUT_ASYNC(Row(far(got + 3 * COLS)), Row(sent), session).Wait(session);
    AsyncCtx async = get_async_ctx(args);
    send_notification(far(flag), 1, comm::NotifyOp::AtomicAdd);
    send_request_entry(async, SdmaTget(Row(got + 4 * COLS), Row(far(sent)), ping, workspace));
    send_request_entry(async, UrmaTget(Row(got + 5 * COLS), Row(far(sent)), workspace, peer));
    save_expected_notification_counter(async, flag, 2);
}
