#include "factorisation.h"

#include "clock.h"
#include "examples/cholesky/problem.h"
#include "fatal.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { WARM_UP_SIZE = 1024 };

void step_run(const tiled_matrix *m, int i, int j, int k) {
    if (i == k)
        tile_potrf(tile_at(m, k, k));
    else if (j == k)
        tile_trsm(tile_at(m, k, k), tile_at(m, i, k));
    else if (i == j)
        tile_syrk(tile_at(m, j, k), tile_at(m, j, j));
    else
        tile_gemm(tile_at(m, i, k), tile_at(m, j, k), tile_at(m, i, j));
}

static double *allocate_matrix(int size) {
    const size_t bytes = sizeof(double) * size * size;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        fatal("no memory for the matrix");
    madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

/* Copies the lower tiles from a column-major matrix, or to one. */
static void copy_tiles(const tiled_matrix *m, double *plain, bool to_plain) {
    for (int col = 0; col < m->size; col++)
        for (int row = col / m->tile; row < m->size / m->tile; row++) {
            double *own =
                tile_at(m, row, col / m->tile).data + (int64_t)(col % m->tile) * m->leading;
            double *other = plain + (int64_t)col * m->size + (int64_t)row * m->tile;
            memcpy(to_plain ? other : own, to_plain ? own : other, m->tile * sizeof *own);
        }
}

static tiled_matrix matrix_make(int size, int tile, bool is_packed) {
    return (tiled_matrix){allocate_matrix(size),
                          size,
                          tile,
                          .leading = is_packed ? tile : size,
                          .tile_down = is_packed ? tile * tile : tile,
                          .tile_right = (int64_t)tile * size};
}

static int parse_size(const char *text) {
    const long size = strtol(text, NULL, 10);
    if (size < 1 || size > 40000)
        fatal("\"%s\" is not a number from 1 to 40,000", text);
    return (int)size;
}

/* Returns its ms. */
static double factorise_and_check(int size, int tile, bool is_packed) {
    const tiled_matrix m = matrix_make(size, tile, is_packed);
    double *plain = is_packed ? allocate_matrix(size) : m.data;
    for (int64_t col = 0; col < size; col++)
        for (int64_t row = col; row < size; row++)
            plain[col * size + row] = matrix_entry(size, row, col);
    if (is_packed)
        copy_tiles(&m, plain, false);
    const double started_ns = now_ns();
    runner_factorise(&m);
    const double ms = (now_ns() - started_ns) * 1e-6;
    if (is_packed)
        copy_tiles(&m, plain, true);
    const double error = factor_error(plain, size);
    if (!(error <= MOST_FACTOR_ERROR))
        fatal("the factor is off by %g", error);
    return ms;
}

int main(int argc, char **argv) {
    if (argc < 4 || (strcmp(argv[3], "packed") != 0 && strcmp(argv[3], "plain") != 0))
        fatal("usage: %s SIZE TILE packed|plain [VARIANT]", argv[0]);
    const int size = parse_size(argv[1]), tile = parse_size(argv[2]);
    const bool is_packed = strcmp(argv[3], "packed") == 0;
    if (size % tile != 0)
        fatal("the tile must divide the size");
    runner_open(argc > 4 ? argv[4] : "");
    factorise_and_check(tile * ((WARM_UP_SIZE + tile - 1) / tile), tile, is_packed);
    printf("%.2f\n", factorise_and_check(size, tile, is_packed));
    runner_close();
    return 0;
}
