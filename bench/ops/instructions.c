/* Times every row of the instruction table, in every dtype that it takes, on one core of `cpu`.
 * Usage: instructions [NAME...]. TILERUN_MAX_ISA picks the vector instructions. */
#include "bench/ops/runner.h"
#include "bench/tasks/clock.h"
#include "tile/operands.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const instruction_rule table[TR_OPCODE_COUNT] = {
#define INSTRUCTION(opcode, name, math, pipe, cost, fit, operands)                                 \
    [TR_##opcode] = {#name, pipe, cost, NULL, {operands}},
#include "tile/instructions.def"
};

typedef struct shape {
    int64_t m, n;
} shape;

enum { SMALL, LARGE, RAGGED, SHAPE_COUNT, ROOM = 64 * 256, BATCHES = 5 };
static const shape shapes[SHAPE_COUNT] = {{8, 32}, {64, 64}, {37, 53}};
static const tr_dtype dtypes[] = {TR_F32, TR_F16, TR_BF16, TR_I32, TR_I16, TR_I8};
enum { DTYPE_COUNT = sizeof dtypes / sizeof *dtypes };

/* What the kernel is to time, and what it finds. */
static struct {
    tr_opcode opcode;
    tr_dtype dtype, converted;
    shape shape;
    double ns, floor_ns;
} trial;

static alignas(64) char memory[2][ROOM * 4];
static double ns_per_operation;

static bool is_merge(void) {
    return trial.opcode == TR_TMRGSORT || trial.opcode == TR_TMRGSORT_LISTS;
}

static bool is_mx(void) {
    return trial.opcode == TR_TMATMUL_MX || trial.opcode == TR_TMATMUL_MX_ACC;
}

static tr_dtype dtype_of(const operand_rule *operand) {
    if (trial.opcode == TR_TCVT && operand->own_dtype)
        return trial.converted;
    if (is_mx())
        return operand->own_dtype ? TR_F32 : TR_U8;
    if (operand->dtypes == SUMS)
        return trial.dtype == TR_I8 ? TR_I32 : TR_F32;
    if (operand->dtypes == INDICES)
        return TR_I32;
    return operand->dtypes == BIT(TR_U8) ? TR_U8 : trial.dtype;
}

static shape region_of(const operand_rule *operand) {
    const int64_t m = trial.shape.m, n = trial.shape.n;
    const int64_t sides[] = {[ONE] = 1, [M] = m, [N] = n, [K] = n};
    shape region = {operand->rows > K ? m : sides[operand->rows],
                    operand->cols > K ? n : sides[operand->cols]};
    if (is_merge()) /* four runs */
        region.n = m * n / 256 * (trial.opcode == TR_TMRGSORT ? 256 : 64);
    if (is_mx()) /* b has a line for each of n, and one group of scales spans 64 of k */
        return (shape){operand->places & SCALES
                           ? count_of(operand->places == BIT(TR_SCALE_A) ? m : n, 16)
                       : operand->places == BIT(TR_L0B) ? n
                                                        : m,
                       operand->places & SCALES ? 32 : n};
    if (operand->dtypes == BIT(TR_U8))
        region.n = count_of(n, 8);
    if (operand->access == WRITES && operand->cols == FREE && operand->rows != FREE &&
        operand->dtypes != BIT(TR_U8))
        region.n *= 4; /* room to spare */
    return region;
}

/* Numbers from 1 to 25, in no order. They serve as indices too. Scales that low would be subnormal.
 */
static tr_tensor some_numbers(tr_dtype dtype, shape size) {
    static uint32_t state;
    for (int64_t i = 0; i < size.m * size.n; i++) {
        state = state * 1664525 + 1013904223;
        tr_from_double(dtype, memory[0] + i * tr_dtype_size(dtype),
                       (is_mx() ? 100 : 1) + (state >> 16) % 25);
    }
    return tr_wrap(memory[0], dtype, TR_SHAPE(size.m, size.n));
}

static tr_tile *make_tile(tr_ctx *k, const operand_rule *operand) {
    const tr_buffer buffer = (tr_buffer)__builtin_ctz(operand->places);
    const tr_dtype dtype = dtype_of(operand);
    const shape region = region_of(operand);
    const int64_t rows = region.m == 1 && !is_mx() ? 1 : count_of(region.m, 32) * 32;
    const int64_t cols = region.n == 1 ? 1 : count_of(region.n, 32) * 32;
    tr_tile *tile = tr_tile_new(k, buffer, dtype, rows, cols);
    tr_set_valid(k, tile, region.m, region.n);
    if (operand->access == READS) {
        const tr_tensor numbers = some_numbers(dtype, region);
        tr_tile *first = buffer <= TR_L1 ? tile : tr_tile_new(k, TR_L1, dtype, rows, cols);
        tr_load(k, first, &numbers, 0, 0);
        tr_instruction move = {.opcode = TR_TMOV, .tiles = {tile, first}};
        if (first != tile)
            tr_execute(k, &move);
    }
    return tile;
}

static int mode_of(tr_opcode opcode) {
    if (opcode == TR_TMRGSORT)
        return 64;
    return opcode == TR_TGATHER_MASK ? 2 : opcode == TR_TCI || opcode == TR_TCI_VECTOR;
}

/* The best of a few batches, of about 20 us each. */
#define TIME(ns, statement)                                                                        \
    for (int64_t batch = 0, calls = 2; batch < BATCHES; batch++) {                                 \
        const double start = now_ns();                                                             \
        for (int64_t call = 0; call < calls; call++) {                                             \
            statement;                                                                             \
            __asm__ volatile("" ::: "memory");                                                     \
        }                                                                                          \
        const double each = (now_ns() - start) / (double)calls;                                    \
        (ns) = batch && (ns) < each ? (ns) : each;                                                 \
        calls = 1 + (int64_t)(20e3 / (ns));                                                        \
    }

static void time_instruction(tr_ctx *k) {
    const instruction_rule *rule = &table[trial.opcode];
    const shape size = trial.shape;
    tr_instruction in = {.opcode = trial.opcode, .mode = mode_of(trial.opcode), .scalar = 3};
    int64_t tile_count = 0, bytes = 0;
    for (int i = 0; i < TR_MAX_OPERANDS && rule->operands[i].name; i++) {
        const operand_rule *operand = &rule->operands[i];
        if (operand->places & ANY_BUFFER)
            in.tiles[tile_count++] = make_tile(k, operand);
    }
    const tr_tensor tensor = some_numbers(trial.dtype, size);
    in.tensor = &tensor;
    if (trial.opcode == TR_TMATMUL_ACC)
        tr_matmul(k, in.tiles[0], in.tiles[1], in.tiles[2]);
    if (trial.opcode == TR_TMATMUL_MX_ACC)
        tr_matmul_mx(k, in.tiles[0], in.tiles[1], in.tiles[2], in.tiles[3], in.tiles[4], 0);
    TIME(trial.ns, tr_execute(k, &in))

    for (int i = 0, tile = 0; i < TR_MAX_OPERANDS && rule->operands[i].name; i++) {
        const operand_rule *operand = &rule->operands[i];
        const tr_tile *t = operand->places & ANY_BUFFER ? in.tiles[tile++] : NULL;
        const shape region = t ? (shape){tr_tile_rows(t), tr_tile_cols(t)} : region_of(operand);
        bytes += region.m * region.n * tr_dtype_size(dtype_of(operand));
    }
    TIME(trial.floor_ns, memcpy(memory[1], memory[0], (size_t)bytes / 2))
    if (rule->pipe == TR_PIPE_M)
        trial.floor_ns = 2 * (double)(size.m * size.n * size.n) * ns_per_operation;
}

static bool takes_dtype(const instruction_rule *rule) {
    if (is_mx())
        return trial.dtype == TR_I8;
    const bool first_is_own = rule->operands[0].own_dtype;
    return rule->operands[first_is_own].dtypes & BIT(trial.dtype);
}

static bool print_row(tr_runtime *rt) {
    static const tr_kernel on_vector = {.name = "time", .fn = time_instruction, .core = TR_VECTOR};
    static const tr_kernel on_cube = {.name = "time", .fn = time_instruction, .core = TR_CUBE};
    const instruction_rule *rule = &table[trial.opcode];
    const bool in_cube = rule->pipe == TR_PIPE_M || trial.opcode == TR_TMOV_TRANS;
    const bool converts = trial.opcode == TR_TCVT;
    printf("| %s%s%s |", rule->name, converts ? " to " : "",
           converts ? tr_dtype_name(trial.converted) : "");
    for (int d = 0; d < DTYPE_COUNT; d++) {
        trial.dtype = dtypes[d];
        for (int s = 0; s < SHAPE_COUNT && takes_dtype(rule); s++) {
            trial.shape = shapes[s];
            tr_submit(rt, &(tr_task){.kernel = in_cube ? &on_cube : &on_vector});
            if (tr_wait(rt) != TR_OK)
                return false;
            if (s == SMALL)
                printf(" %.0f", trial.ns);
            else if (rule->pipe != TR_PIPE_S || trial.opcode == TR_TCI)
                printf(" / %.1f", trial.ns / trial.floor_ns);
        }
        printf(" |");
    }
    printf("\n");
    return true;
}

int main(int argc, char **argv) {
    tr_runtime *rt;
    if (tr_open(&(tr_options){.platform = "cpu", .threads = 1}, &rt) != TR_OK)
        return 1;
    ns_per_operation = INFINITY;
    for (int batch = 0; batch < BATCHES; batch++)
        ns_per_operation = fmin(ns_per_operation, time_arithmetic(1, 100000000) * 10);
    printf("\n### Tile instructions\n\nEach cell has ns at 8x32, then multiples of the floor at "
           "64x64 and at 37x53. The floor is a memcpy that\ntouches as many bytes, or for products "
           "the peak rate in f32.\n\n| | f32 | f16 | bf16 | i32 | i16 | i8 |\n"
           "|---|---|---|---|---|---|---|\n");
    bool ok = true;
    for (trial.opcode = 0; trial.opcode < TR_OPCODE_COUNT && ok; trial.opcode++) {
        bool is_wanted = argc == 1;
        for (int i = 1; i < argc; i++)
            is_wanted |= strcmp(argv[i], table[trial.opcode].name) == 0;
        for (int d = 0; d < (trial.opcode == TR_TCVT ? DTYPE_COUNT : 1) && is_wanted && ok; d++) {
            trial.converted = dtypes[d];
            ok = print_row(rt);
        }
    }
    if (!ok)
        fprintf(stderr, "%s\n", tr_error(rt));
    tr_close(rt);
    return !ok;
}
