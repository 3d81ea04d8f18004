/* Kernels on tensors of int32_t, with no tile instructions. */
#include "intrinsic.h"
#include "tensor.h"

namespace {

const ChipTensor &tensor(const int64_t *args, int index) {
    return *from_u64<const ChipTensor *>(args[index]);
}

/* The nth element in row-major order. */
int32_t &element(const ChipTensor &t, uint64_t n) {
    uint32_t at[MAX_TENSOR_DIMS];
    for (uint32_t d = t.ndims; d-- > 0; n /= t.shapes[d])
        at[d] = n % t.shapes[d];
    return t.data_as<int32_t>()[t.compute_flat_offset(at, t.ndims)];
}

} // namespace

extern "C" {

/* out = first, first + 1... */
void fill(int64_t *args) {
    for (uint64_t n = 0; n < tensor(args, 0).numel(); n++)
        element(tensor(args, 0), n) = int32_t(args[1] + n);
}

/* Appends a decimal digit, so that the result shows the order of the tasks. */
void append(int64_t *args) {
    for (uint64_t n = 0; n < tensor(args, 0).numel(); n++)
        element(tensor(args, 0), n) = 10 * element(tensor(args, 0), n) + int32_t(args[1]);
}

void copy(int64_t *args) {
    for (uint64_t n = 0; n < tensor(args, 0).numel(); n++)
        element(tensor(args, 1), n) = element(tensor(args, 0), n);
}

void describe(int64_t *args) {
    const ChipTensor &t = tensor(args, 0);
    const uint64_t facts[] = {t.start_offset,
                              t.buffer.size,
                              t.shapes[0],
                              t.strides[0],
                              uint64_t(t.dtype),
                              t.is_contiguous,
                              uint64_t(from_u64<float>(args[2]) * 2),
                              uint64_t(args[3]) >> 32};
    for (uint64_t n = 0; n < 8; n++)
        element(tensor(args, 1), n) = int32_t(facts[n]);
}

/* Blocks again and again, and then says which block the runtime takes it for. */
void meet(int64_t *args) {
    for (int round = 0; round < 20; round++)
        tr_barrier(tr_scene_ctx());
    auto *volatile running = tr_scene_running; /* or the compiler would ask only once */
    int32_t &mine = element(tensor(args, 0), get_block_idx(args));
    always_assert(running()->args == args && tr_scene_argument_at(running(), &mine) == 0);
    always_assert(tr_scene_argument_at(running(), args) == -1);
    mine = tr_block(running()->k);
}

void bad_view(int64_t *args) { tensor(args, 0).slice(0, 0, 1000); }

/* Each block has three elements: its cube's, and one for each lane. */
void place_cube(int64_t *args) {
    element(tensor(args, 0), 3 * uint64_t(get_block_idx(args))) = get_block_num(args);
}
void place_vector(int64_t *args) {
    element(tensor(args, 0), 3 * get_block_idx(args) + 1 + get_sub_block_id(args)) =
        10 * get_block_idx(args) + get_sub_block_id(args) + 1;
}
}
