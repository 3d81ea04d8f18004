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

static bool is_on(const char *platform) {
    const char *name = getenv("TILERUN_PLATFORM");
    return name && strcmp(name, platform) == 0;
}

#define UB(rows, cols) ones(k, TR_UB, TR_F32, rows, cols)
#define NEW(buffer, rows, cols) tr_tile_new(k, buffer, TR_F32, rows, cols)
#define OF(dtype, rows, cols) ones(k, TR_UB, dtype, rows, cols)
#define PLACE(buffer, rows, cols, layout, address)                                                 \
    tr_tile_place(k, buffer, TR_F32, rows, cols, layout, address)
#define BYTES(buffer, rows, cols) ones(k, buffer, TR_U8, rows, cols)
#define MX(depth, scale_cols, formats)                                                             \
    tr_matmul_mx(k, NEW(TR_L0C, 32, 32), BYTES(TR_L0A, 32, depth), BYTES(TR_L0B, depth, 32),       \
                 BYTES(TR_SCALE_A, 2, scale_cols), BYTES(TR_SCALE_B, 2, scale_cols), formats)
#define IN tr_arg_tensor(k, 0)
#define OUT tr_arg_tensor(k, 1)
#define VIEW(tensor) ((const tr_tensor[]){tensor})

/* Each line is a kernel of one statement: name, core, instruction, words of the cause, statement.
 */
/* clang-format off */
#define MISUSES(X) \
    X(overflow, TR_VECTOR, "tr_tile_new", is_on("a5sim") ? "UB overflows: 193x256 f32 needs 197632 bytes at address 65536, and the limit is 262144" : "at address 65536, and the limit is 196608", (NEW(TR_UB, 128, 128), NEW(TR_UB, 193, 256))) \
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
    X(unwritten, TR_VECTOR, "tr_exp", "has written", tr_exp(k, UB(8, 8), NEW(TR_UB, 8, 8))) \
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
    X(store_input, TR_VECTOR, "tr_store", "declares with tr_in", tr_store(k, IN, 0, 0, UB(8, 8))) \
    X(load_l0, TR_CUBE, "tr_load", "is in L0A, but must be in UB or L1", tr_load(k, NEW(TR_L0A, 16, 16), IN, 0, 0)) \
    X(add_in_l1, TR_CUBE, "tr_add", "is in L1, but must be in UB", tr_tile *t = ones(k, TR_L1, TR_F32, 8, 8); tr_add(k, t, t, t)) \
    X(inner_sides, TR_CUBE, "tr_matmul", "b is 32x16, but must be 16x16", tr_matmul(k, NEW(TR_L0C, 16, 16), ones(k, TR_L0A, TR_F32, 16, 16), ones(k, TR_L0B, TR_F32, 32, 16))) \
    X(nothing_to_add_to, TR_CUBE, "tr_matmul_acc", "has written", tr_matmul_acc(k, NEW(TR_L0C, 16, 16), ones(k, TR_L0A, TR_F32, 16, 16), ones(k, TR_L0B, TR_F32, 16, 16))) \
    X(misaligned, TR_VECTOR, "tr_tile_place", "address 48 of UB is misaligned", PLACE(TR_UB, 8, 8, TR_ROW_MAJOR, 48)) \
    X(negative, TR_VECTOR, "tr_assign", "address -32 of UB is misaligned or negative", tr_assign(k, UB(8, 8), -32)) \
    X(past_the_end, TR_CUBE, "tr_assign", "1024 bytes at address 64544, and the limit is 65536", tr_tile *t = PLACE(TR_L0A, 16, 16, TR_ROW_MAJOR, 64512); tr_assign(k, t, 64544)) \
    X(far_past_the_end, TR_VECTOR, "tr_assign", "UB overflows", tr_assign(k, UB(8, 8), INT64_MAX - 31)) \
    X(assign_null, TR_VECTOR, "tr_assign", "did not make the tile", tr_assign(k, NULL, 0)) \
    X(no_layout, TR_VECTOR, "tr_tile_place", "7 is no layout", PLACE(TR_UB, 8, 8, (tr_layout)7, 0)) \
    X(short_columns, TR_VECTOR, "tr_tile_place", "a column a multiple of 32 bytes", PLACE(TR_UB, 7, 8, TR_COLUMN_MAJOR, 0)) \
    X(turned_sums, TR_CUBE, "tr_tile_place", "cannot be column-major", PLACE(TR_L0C, 16, 16, TR_COLUMN_MAJOR, 0)) \
    X(turned_vector, TR_VECTOR, "tr_exp", "the result is column-major", tr_exp(k, PLACE(TR_UB, 8, 8, TR_COLUMN_MAJOR, 0), UB(8, 8))) \
    X(other_size, TR_VECTOR, "tr_reinterpret", "is 512 bytes of UB, but the source is 256", tr_reinterpret(k, UB(8, 16), UB(8, 8))) \
    X(no_path, TR_CUBE, "tr_move", "no path from L1 to L1", tr_move(k, NEW(TR_L1, 8, 8), ones(k, TR_L1, TR_F32, 8, 8))) \
    X(extract_outside, TR_VECTOR, "tr_extract", "the 4x8 part at (5, 0) is outside the 8x8 valid region", tr_extract(k, UB(4, 8), UB(8, 8), 5, 0)) \
    X(get_outside, TR_VECTOR, "tr_get", "part at (0, -1) is outside", tr_get(k, UB(8, 8), 0, -1)) \
    X(set_outside, TR_VECTOR, "tr_set", "part at (8, 0) is outside the 8x8 tile", tr_set(k, PLACE(TR_UB, 8, 8, TR_ROW_MAJOR, 0), 8, 0, 1)) \
    X(scalar_outside, TR_CUBE, "tr_load_scalar", "(0, 16) is outside", tr_load_scalar(k, IN, 0, 16)) \
    X(scalar_to_input, TR_VECTOR, "tr_store_scalar", "declares with tr_in", tr_store_scalar(k, IN, 0, 0, 1)) \
    X(add_misaligned, TR_VECTOR, "tr_store_add", "misaligned", tr_store_add(k, VIEW(tr_wrap((char *)OUT->data + 1, TR_F32, TR_SHAPE(8, 8))), 0, 0, UB(8, 8))) \
    X(float_sums, TR_CUBE, "tr_matmul", "c is f32, but a product of i8 sums in i32", tr_matmul(k, NEW(TR_L0C, 32, 32), ones(k, TR_L0A, TR_I8, 32, 32), ones(k, TR_L0B, TR_I8, 32, 32))) \
    X(no_formats, TR_CUBE, "tr_matmul_mx", "3 is no pair of formats", MX(64, 32, 3)) \
    X(packed_depth, TR_CUBE, "tr_matmul_mx", "a has 128 columns, but b has 64 rows", MX(64, 32, TR_MX_FORMATS(TR_E2M1, TR_E4M3))) \
    X(few_scales, TR_CUBE, "tr_matmul_mx", "region of 2x32, but needs 2x64", MX(128, 32, 0)) \
    X(no_rounding, TR_VECTOR, "tr_convert", "7 is no rounding", tr_convert_rounded(k, UB(8, 8), UB(8, 8), 7)) \
    X(no_comparison, TR_VECTOR, "tr_compare_scalar", "6 is no comparison", tr_compare_scalar(k, OF(TR_U8, 8, 32), UB(8, 8), 6, 0)) \
    X(wide_mask, TR_VECTOR, "tr_where", "has 32 valid columns, but 8 bits need 1", tr_where(k, UB(8, 8), OF(TR_U8, 8, 32), UB(8, 8), UB(8, 8))) \
    X(pad_smaller, TR_VECTOR, "tr_fill_pad", "8x16 source does not fit", tr_fill_pad(k, UB(8, 8), UB(8, 16), 0)) \
    X(pad_across_l1, TR_CUBE, "tr_fill_pad", "only be padded in place", tr_fill_pad(k, NEW(TR_L1, 8, 8), ones(k, TR_L1, TR_F32, 8, 8), 0)) \
    X(long_step, TR_VECTOR, "tr_sequence", "the step is 2", tr_sequence(k, OF(TR_I32, 1, 8), 0, 2)) \
    X(long_concat, TR_VECTOR, "tr_concat", "8x16 result does not fit", tr_concat(k, UB(8, 8), UB(8, 8), UB(8, 8))) \
    X(index_past, TR_VECTOR, "tr_gather", "index 64, at (0, 4), is outside", tr_tile *i = OF(TR_I32, 1, 8); tr_sequence(k, i, 60, 1); tr_gather(k, UB(1, 8), UB(8, 8), i)) \
    X(index_negative, TR_VECTOR, "tr_gather", "index -1, at (0, 1)", tr_tile *i = OF(TR_I32, 1, 8); tr_sequence(k, i, 0, -1); tr_gather(k, UB(1, 8), UB(8, 8), i)) \
    X(index_in_padding, TR_VECTOR, "tr_gather", "index 5, at (0, 5)", tr_tile *i = OF(TR_I32, 1, 8); tr_tile *t = UB(8, 8); tr_set_valid(k, t, 8, 5); tr_sequence(k, i, 0, 1); tr_gather(k, UB(1, 8), t, i)) \
    X(every_third, TR_VECTOR, "tr_gather_every", "must be 1, 2 or 4", tr_gather_every(k, UB(8, 8), UB(8, 8), 0, 3)) \
    X(late_first, TR_VECTOR, "tr_gather_every", "must be 0 to 1", tr_gather_every(k, UB(8, 8), UB(8, 8), 2, 2)) \
    X(gather_narrows, TR_VECTOR, "tr_gather_every", "cannot turn f32 into f16", tr_gather_every(k, OF(TR_F16, 8, 16), UB(8, 8), 0, 2)) \
    X(index_rows, TR_VECTOR, "tr_sort32", "has 2 valid rows, but must have 1 or 4", tr_sort32(k, UB(4, 64), UB(4, 32), OF(TR_U32, 2, 32))) \
    X(short_run, TR_VECTOR, "tr_merge_runs", "multiple of 64", tr_merge_runs(k, UB(1, 256), UB(1, 256), 32)) \
    X(three_runs, TR_VECTOR, "tr_merge_runs", "groups of four runs", tr_merge_runs(k, UB(1, 192), UB(1, 192), 64)) \
    X(half_a_pair, TR_VECTOR, "tr_merge", "7 columns of f32 are not whole pairs", tr_tile *t = UB(1, 8); tr_set_valid(k, t, 1, 7); tr_merge(k, UB(1, 16), t, t, NULL, NULL)) \
    X(no_opcode, TR_VECTOR, "tr_execute", "is no opcode", tr_execute(k, &(tr_instruction){.opcode = TR_OPCODE_COUNT, .site = TR_HERE}))
/* clang-format on */

#define DEFINE_KERNEL(name, core, instruction, cause, ...)                                         \
    static void name(tr_ctx *k) { __VA_ARGS__; }
MISUSES(DEFINE_KERNEL)

/* A simulator's checker finds some of them first, and puts the line before the instruction. */
static void expect_misuse(const char *instruction, const char *cause) {
    const tr_status status = tr_wait(rt);
    char words[64];
    snprintf(words, sizeof words, status == TR_ERR_CHECK ? "  %s" : "%s at " __FILE__ ":",
             instruction);
    if (!(status == TR_ERR_KERNEL || (status == TR_ERR_CHECK && is_simulated())) ||
        !strstr(tr_error(rt), words) || !strstr(tr_error(rt), cause))
        fail_msg("wanted \"%s\" and \"%s\", but got status %d: %s", words, cause, status,
                 tr_error(rt));
}

static void misuse_is_explained(void **state) {
    (void)state;
    const tr_tensor in = random_tensor(TR_F32, TR_SHAPE(16, 16));
    const tr_tensor out = random_tensor(TR_F32, TR_SHAPE(16, 16));
#define CHECK_KERNEL(name, core, instruction, cause, ...)                                          \
    RUN(name, core, tr_in(&in), tr_out(&out));                                                     \
    expect_misuse(instruction, cause);
    MISUSES(CHECK_KERNEL)
}

static void add_bf16(tr_ctx *k) {
    tr_add(k, OF(TR_BF16, 1, 16), OF(TR_BF16, 1, 16), OF(TR_BF16, 1, 16));
}
static void order_i32(tr_ctx *k) {
    tr_compare_scalar(k, OF(TR_U8, 1, 32), OF(TR_I32, 1, 8), TR_LT, 0);
}
static void i32_to_f16(tr_ctx *k) { tr_convert(k, OF(TR_F16, 1, 16), OF(TR_I32, 1, 16)); }

static void a_chip_refuses_only_what_it_lacks(void **state) {
    (void)state;
    static const struct {
        void (*kernel)(tr_ctx *);
        const char *platform, *cause;
    } limits[] = {{add_bf16, "a2a3sim", "a2a3 lacks it in bf16"},
                  {order_i32, "a2a3sim", "every comparison of i32 but TR_EQ"},
                  {i32_to_f16, "a5sim", "a5 lacks a conversion from i32 to f16"}};
    const tr_tensor in = random_tensor(TR_F32, TR_SHAPE(16, 16));
    for (int i = 0; i < COUNT_OF(limits); i++) {
        RUN(limits[i].kernel, TR_VECTOR, tr_in(&in));
        if (is_on(limits[i].platform))
            expect_error(TR_ERR_KERNEL, limits[i].cause);
        else
            expect_success();
    }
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
        cmocka_unit_test(a_chip_refuses_only_what_it_lacks),
        cmocka_unit_test(each_call_starts_with_empty_buffers),
    };
    return RUN_EVERYWHERE(tests);
}
