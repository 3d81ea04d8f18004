"""A kernel under pytest: pytest --platform cpu,a2a3sim,a5sim --seeds 10 examples/test_kernel.py"""

import numpy as np

import tilerun as tr

SOURCE = """
    #include <tilerun/tile.h>

    void scale(tr_ctx *k) {
        const tr_tensor *x = tr_arg_tensor(k, 0);
        tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 8, 64);
        for (int64_t row = 0; row < x->shape[0]; row += 8) {
            tr_load(k, tile, x, row, 0);
            tr_mul_scalar(k, tile, tile, tr_arg_f64(k, 1));
            tr_store(k, x, row, 0, tile);
        }
    }
"""


def test_overlapping_rows_are_scaled_twice(rt: tr.Runtime) -> None:
    scale = tr.compile_c(SOURCE).kernel("scale", tr.InOut, float)
    x = np.ones((30, 64), np.float32)
    rt.submit(scale, x[:20], 2)
    rt.submit(scale, x[10:], 3)
    assert rt.read(x).tolist() == [[2] * 64] * 10 + [[6] * 64] * 10 + [[3] * 64] * 10
