/* Time to parse, verify, plan, insert sync and write C, as programs of several shapes grow. */
#include "bench.h"

#include "examples/example.h"

#define TILE                                                                                       \
    "!pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=64, v_row=1, v_col=64, blayout=row_major, "    \
    "slayout=none_box, fractal=512, pad=0>"
#define VIEW "memref<1x64xf32, #pto.address_space<gm>>"

enum { FEW_TILES = 16, LIVE_TILES = 700, DEPTH = 60 };

/* Three operations. */
static void add_work(FILE *to, int a, int b) {
    fprintf(to,
            "pto.tload ins(%%in : " VIEW ") outs(%%t%d : " TILE ")\n"
            "pto.tadd ins(%%t%d, %%t%d : " TILE ", " TILE ") outs(%%t%d : " TILE ")\n"
            "pto.tstore ins(%%t%d : " TILE ") outs(%%out : " VIEW ")\n",
            a, a, b, b, b);
}

/* Each adds its n-th piece, and returns how many operations that was. */
typedef int shape(FILE *to, int n);

static int straight_line(FILE *to, int n) {
    add_work(to, n % FEW_TILES, n * 7 % FEW_TILES);
    return 3;
}

static int many_tiles(FILE *to, int n) {
    fprintf(to, "%%t%d = pto.alloc_tile : " TILE "\n", FEW_TILES + n);
    add_work(to, FEW_TILES + n, n < LIVE_TILES ? 0 : FEW_TILES + n - LIVE_TILES);
    return 4;
}

static int deep_loops(FILE *to, int n) {
    for (int d = 0; d < DEPTH; d++) {
        fprintf(to, "scf.for %%i%d = %%c0 to %%n step %%c1 {\n%%t%d = pto.alloc_tile : " TILE "\n",
                d, FEW_TILES + d);
        add_work(to, FEW_TILES + d, (n + d) % FEW_TILES);
    }
    for (int d = 0; d < DEPTH; d++)
        fputs("}\n", to);
    return 5 * DEPTH;
}

static int many_branches(FILE *to, int n) {
    fputs("scf.if %flag {\n", to);
    add_work(to, n % FEW_TILES, n * 7 % FEW_TILES);
    fputs("} else {\n", to);
    add_work(to, n * 3 % FEW_TILES, n * 5 % FEW_TILES);
    fputs("}\n", to);
    return 7;
}

/* The best of a few, in seconds. */
static double time_of(const char *name, const char *text, size_t length) {
    FILE *sink = fopen("/dev/null", "w");
    double best = INFINITY;
    for (int round = 0; sink && round < 3; round++) {
        const double start = seconds();
        tr_pto *program = text ? assemble_or_exit(name, text, length) : open_or_exit(name);
        tr_pto_emit(program, TR_PTO_EMIT_C, sink);
        tr_pto_close(program);
        best = fmin(best, seconds() - start);
    }
    if (sink)
        fclose(sink);
    return best;
}

/* All of it lies in one loop, so that every hazard is also carried. */
static double time_per_operation(shape *add_piece, int wanted) {
    char *text;
    size_t length;
    FILE *to = open_memstream(&text, &length);
    if (!to)
        return NAN;
    fputs("func.func @f(%in: " VIEW ", %out: " VIEW ", %n: index, %flag: i1) {\n"
          "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n",
          to);
    for (int t = 0; t < FEW_TILES; t++)
        fprintf(to, "%%t%d = pto.alloc_tile : " TILE "\n", t);
    fputs("scf.for %i = %c0 to %n step %c1 {\n", to);
    int count = 0;
    for (int n = 0; count < wanted; n++)
        count += add_piece(to, n);
    fputs("}\nreturn\n}\n", to);
    fclose(to);
    const double time = time_of("generated", text, length);
    free(text);
    return time / count;
}

void time_assembling(void) {
    static const char *const kernels[] = {"polynomial", "gemm", "attention_update"};
    static const struct {
        const char *name;
        shape *add_piece;
    } shapes[] = {{"straight line", straight_line},
                  {"many tiles", many_tiles},
                  {"loops 60 deep", deep_loops},
                  {"many branches", many_branches}};
    puts("\nMilliseconds from .pto to C, with sync inserted");
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        printf("%-20s %8.3f\n", kernels[i], time_of(kernels[i], NULL, 0) * 1e3);
    printf("\nMicroseconds for each operation, in programs of so many\n%-20s %8s %8s %8s\n",
           "shape", "1,000", "10,000", "100,000");
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        printf("%-20s", shapes[i].name);
        for (int count = 1000; count <= 100000; count *= 10)
            printf(" %8.2f", time_per_operation(shapes[i].add_piece, count) * 1e6);
        putchar('\n');
    }
}
