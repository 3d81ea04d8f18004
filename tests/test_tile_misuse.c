/* Misuse fails the task, with the instruction, the caller's line and the cause. */
#include "test_tile.h"

static tr_tile *ones(tr_ctx *k, tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols) {
    const tr_tensor all =
        tr_wrap_strided(tr_arg_tensor(k, 0)->data, dtype, TR_SHAPE(rows, cols), TR_SHAPE(0, 0));
    tr_tile *tile = tr_tile_new(k, buffer == TR_UB ? TR_UB : TR_L1, dtype, rows, cols);
    tr_load(k, tile, &all, 0, 0);
    if (buffer == TR_UB || buffer == TR_L1)
        return tile;
    tr_tile *moved = tr_tile_new(k, buffer, dtype, rows, cols);
    tr_move(k, moved, tile);
    return moved;
}

#define UB(rows, cols) ones(k, TR_UB, TR_F32, rows, cols)
#define NEW(buffer, rows, cols) tr_tile_new(k, buffer, TR_F32, rows, cols)
#define IN tr_arg_tensor(k, 0)
#define OUT tr_arg_tensor(k, 1)
#define VIEW(tensor) ((const tr_tensor[]){tensor})

/* Each line is a kernel of one statement: name, core, instruction, words of the cause, statement.
 */
/* clang-format off */
#define MISUSES(X) \
    X(overflow, TR_VECTOR, "tr_tile_new", "UB overflows: 129x256 f32 needs 132096 bytes at address 65536, and the limit is 196608", (NEW(TR_UB, 128, 128), NEW(TR_UB, 129, 256))) \
    X(l0_overflow, TR_CUBE, "tr_tile_new", "L0B overflows", NEW(TR_L0B, 128, 144)) \
    X(huge, TR_VECTOR, "tr_tile_new", "fit the buffer", NEW(TR_UB, INT64_MAX, INT64_MAX)) \
    X(empty, TR_VECTOR, "tr_tile_new", "positive", NEW(TR_UB, 0, 8)) \
    X(short_row, TR_VECTOR, "tr_tile_new", "a row must be a multiple of 32 bytes", NEW(TR_UB, 8, 7)) \
    X(short_column, TR_VECTOR, "tr_tile_new", "a column must be", NEW(TR_UB, 7, 1)) \
    X(part_fractal, TR_CUBE, "tr_tile_new", "whole fractals", NEW(TR_L0A, 8, 16)) \
    X(narrow_accumulator, TR_CUBE, "tr_tile_new", "columns must be a multiple of 16", NEW(TR_L0C, 16, 8)) \
    X(cube_in_vector, TR_VECTOR, "tr_tile_new", ".core = TR_CUBE can use L1", NEW(TR_L1, 16, 16)) \
    X(vector_in_cube, TR_CUBE, "tr_tile_new", ".core = TR_VECTOR can use UB", NEW(TR_UB, 8, 8)) \
    X(no_buffer, TR_CUBE, "tr_tile_new", "99 is no buffer", NEW((tr_buffer)99, 8, 8)) \
    X(no_dtype, TR_VECTOR, "tr_tile_new", "0 is no dtype", tr_tile_new(k, TR_UB, (tr_dtype)0, 8, 8)) \
    X(endless_tiles, TR_VECTOR, "tr_tile_new", "outside its loops", while (NEW(TR_UB, 1, 8)) {}) \
    X(wide_valid, TR_VECTOR, "tr_set_valid", "8x9 is no region of a 8x8 tile", tr_set_valid(k, UB(8, 8), 8, 9)) \
    X(null_tile, TR_VECTOR, "tr_fill", "the result is not a tile", tr_fill(k, NULL, 0)) \
    X(unwritten, TR_VECTOR, "tr_exp", "nothing has written", tr_exp(k, UB(8, 8), NEW(TR_UB, 8, 8))) \
    X(grown, TR_VECTOR, "tr_exp", "nothing has written", tr_tile *t = UB(8, 8); tr_set_valid(k, t, 4, 4); tr_set_valid(k, t, 4, 5); tr_exp(k, t, t)) \
    X(shapes, TR_VECTOR, "tr_add", "b is 4x8, but must be 8x8", tr_add(k, UB(8, 8), UB(8, 8), UB(4, 8))) \
    X(small_result, TR_VECTOR, "tr_exp", "the 8x16 result does not fit its 8x8 tile", tr_exp(k, UB(8, 8), UB(8, 16))) \
    X(no_column, TR_VECTOR, "tr_row_expand_mul", "the column is 8x8, but must be 8x1", tr_row_expand_mul(k, UB(8, 8), UB(8, 8), UB(8, 8))) \
    X(mixed, TR_VECTOR, "tr_mul", "the result is f32, but b is f16", tr_mul(k, UB(8, 16), UB(8, 16), ones(k, TR_UB, TR_F16, 8, 16))) \
    X(integers, TR_VECTOR, "tr_exp", "is in i32, but must be in f32 or f16", tr_exp(k, UB(8, 8), ones(k, TR_UB, TR_I32, 8, 8))) \
    X(load_converts, TR_VECTOR, "tr_load", "cannot turn f32 into f16", tr_load(k, ones(k, TR_UB, TR_F16, 8, 16), IN, 0, 0)) \
    X(load_outside, TR_VECTOR, "tr_load", "(16, 0) is outside the 16x16 tensor", tr_load(k, UB(8, 8), IN, 16, 0)) \
    X(load_before, TR_VECTOR, "tr_load", "(0, -1) is outside", tr_load(k, UB(8, 8), IN, 0, -1)) \
    X(load_null, TR_VECTOR, "tr_load", "the tensor is NULL", tr_load(k, UB(8, 8), NULL, 0, 0)) \
    X(load_invalid, TR_VECTOR, "tr_load", "invalid view", tr_load(k, UB(8, 8), VIEW(tr_slice(*IN, 0, 0, 17)), 0, 0)) \
    X(load_cube, TR_VECTOR, "tr_load", "3 dimensions", tr_load(k, UB(8, 8), VIEW(tr_reshape(*IN, TR_SHAPE(4, 4, 16))), 0, 0)) \
    X(store_overrun, TR_VECTOR, "tr_store", "8x8 elements at (0, 9) overrun", tr_store(k, OUT, 0, 9, UB(8, 8))) \
    X(store_input, TR_VECTOR, "tr_store", "writes to argument 0", tr_store(k, IN, 0, 0, UB(8, 8))) \
    X(load_l0, TR_CUBE, "tr_load", "is in L0A, but must be in UB or L1", tr_load(k, NEW(TR_L0A, 16, 16), IN, 0, 0)) \
    X(add_in_l1, TR_CUBE, "tr_add", "is in L1, but must be in UB", tr_tile *t = ones(k, TR_L1, TR_F32, 8, 8); tr_add(k, t, t, t)) \
    X(inner_sides, TR_CUBE, "tr_matmul", "b is 32x16, but must be 16x16", tr_matmul(k, NEW(TR_L0C, 16, 16), ones(k, TR_L0A, TR_F32, 16, 16), ones(k, TR_L0B, TR_F32, 32, 16))) \
    X(nothing_to_add_to, TR_CUBE, "tr_matmul_acc", "c is read, but nothing", tr_matmul_acc(k, NEW(TR_L0C, 16, 16), NULL, NULL)) \
    X(no_opcode, TR_VECTOR, "tr_execute", "is no opcode", tr_execute(k, &(tr_instruction){.opcode = TR_OPCODE_COUNT, .site = TR_HERE}))
/* clang-format on */

#define DEFINE_KERNEL(name, core, instruction, cause, ...)                                         \
    static void name(tr_ctx *k) { __VA_ARGS__; }
MISUSES(DEFINE_KERNEL)

static void misuse_is_explained(void **state) {
    (void)state;
    const tr_tensor in = random_tensor(TR_F32, TR_SHAPE(16, 16));
    const tr_tensor out = random_tensor(TR_F32, TR_SHAPE(16, 16));
#define CHECK_KERNEL(name, core, instruction, cause, ...)                                          \
    RUN(name, core, tr_in(&in), tr_out(&out));                                                     \
    expect_error(TR_ERR_KERNEL, cause);                                                            \
    assert_non_null(strstr(tr_error(rt), instruction " at " __FILE__ ":"));
    MISUSES(CHECK_KERNEL)
}

static void fill_every_buffer(tr_ctx *k) {
    NEW(TR_L1, 512, 256);
    NEW(TR_L0A, 128, 128);
    NEW(TR_L0B, 128, 128);
    NEW(TR_L0C, 128, 256);
    NEW(TR_BIAS, 1, 256);
}

static void each_call_starts_with_empty_buffers(void **state) {
    (void)state;
    for (int i = 0; i < 10; i++)
        RUN(fill_every_buffer, TR_CUBE, tr_i64(i));
    expect_success();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(misuse_is_explained),
        cmocka_unit_test(each_call_starts_with_empty_buffers),
    };
    return cmocka_run_group_tests(tests, open_runtime, close_runtime);
}
