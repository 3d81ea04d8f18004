// Each block stores a row, raises its flag, waits for the next block's, and copies that one's row.
#include <atomic>
#include <pto/pto-inst.hpp>

#include "intrinsic.h"
#include "tensor.h"

using namespace pto;
constexpr int64_t LINE = 16;
using Row = GlobalTensor<int32_t, Shape<1, 1, 1, 1, LINE>, Stride<1, 1, 1, LINE, 1>>;
enum Manner { VOLATILE, UNCACHED, TEST, ATOMIC, FLUSH, SILENT, OVERLAP };

static void raise_flag(int32_t *flag, Manner manner) {
    if (manner == UNCACHED)
        st_atomic<int32_t>(1, flag);
    else if (manner == TEST)
        comm::TNOTIFY(comm::Signal(flag), 1, comm::NotifyOp::Set);
    else if (manner == ATOMIC)
        reinterpret_cast<std::atomic<int32_t> *>(flag)->fetch_add(1);
    else if (manner != SILENT)
        *static_cast<volatile int32_t *>(flag) = 1;
}

static bool is_raised(int32_t *flag, Manner manner) {
    if (manner == UNCACHED)
        return ld_dev(flag, 0) != 0;
    if (manner == TEST)
        return comm::TTEST(comm::Signal(flag), 1, comm::WaitCmp::GE);
    if (manner == ATOMIC)
        return reinterpret_cast<std::atomic<int32_t> *>(flag)->load() != 0;
    if (manner == FLUSH) {
        dcci(flag, SINGLE_CACHE_LINE);
        if (*flag == 0)
            return false;
    }
    return *static_cast<volatile int32_t *>(flag) != 0; // the poll
}

static int32_t *line_of(int64_t argument, int block) {
    return reinterpret_cast<int32_t *>(reinterpret_cast<ChipTensor *>(argument)->buffer.addr) +
           block * LINE;
}

extern "C" void kernel_entry(int64_t *args) {
    const int me = get_block_idx(args), next = (me + 1) % get_block_num(args);
    const auto manner = Manner(args[3]);
    Tile<TileType::Vec, int32_t, 1, LINE> tile;
    TASSIGN(tile, 0);
    TEXPANDS(tile, me);
    pipe_barrier(PIPE_ALL);
    TSTORE(Row(line_of(args[1], me)), tile);
    pipe_barrier(PIPE_ALL);

    raise_flag(line_of(args[0], me), manner);
    while (!is_raised(line_of(args[0], next), manner)) {
    }
    TLOAD(tile, Row(line_of(args[1], next)));
    pipe_barrier(PIPE_ALL);
    TSTORE(Row(line_of(args[2], me)), tile);
    pipe_barrier(PIPE_ALL);
    if (manner == OVERLAP)
        *line_of(args[2], 0) = 1; // the race
    dcci(line_of(args[2], 0), SINGLE_CACHE_LINE);
}
