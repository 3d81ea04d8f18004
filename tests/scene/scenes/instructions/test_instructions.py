"""The instructions of pto-inst.hpp against NumPy, in the order of the kernels beside this file."""

import ctypes

import ml_dtypes
import numpy as np
from simpler.task_interface import ArgDirection
from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder, TensorArg, scene_test

BOTH_CHIPS = [{"name": "all", "platforms": ["a2a3sim", "a5sim"], "params": {}}]
VECTOR, CUBE, MIX = range(3)


def one_task(source, *cores):
    signature = [ArgDirection.IN, ArgDirection.INOUT]
    return {
        "orchestration": {
            "source": "submit.cpp",
            "function_name": "submit",
            "signature": signature,
        },
        "incores": [{"func_id": i, "source": source, "core_type": c} for i, c in enumerate(cores)],
    }


def arguments(kind, x, *out_shape):
    out = np.zeros(out_shape, np.float32)
    return TaskArgsBuilder(
        TensorArg("x", x), TensorArg("out", out), Scalar("kind", ctypes.c_int64(kind))
    )


def uniform(low, high, *shape):
    return np.random.default_rng(1).uniform(low, high, shape).astype(np.float32)


def elementwise(a, b):
    yield from (a + b, a - b, a * b, a / b, np.maximum(a, b), np.minimum(a, b), a + b)
    yield from (-a, abs(a), np.maximum(a, 0), np.exp(a), np.log(b), b**0.5, b**-0.5, 1 / b)
    yield from (a + 2, a - 2, a * 1.5, a / 2, 2 / b, np.maximum(a, 0.5), np.minimum(a, 0.5))
    yield from (np.where(a < b, a, b), np.where(a >= 0, b, -1))


def reductions(a, b):
    column, row = b.sum(1, keepdims=True), b.max(0)
    yield from (a.max(1, keepdims=True), a.min(1, keepdims=True), column)
    yield from (0 * a + column, a + column, a - column, a * column, a / column)
    yield from (a.min(0), a.sum(0), row)
    yield from (0 * a + row, a + row, a - row, a * row, a / row, np.exp(a - row))


def repeating(a, b):
    blocks = np.tile(b[:, 8:16], 8)
    yield from (a * blocks, blocks - a, b.sum(1, keepdims=True) + a, b[0] * a)


def ragged(a, b):
    loaded, column, moved = b.copy(), b.sum(1, keepdims=True), a.copy()
    loaded[:5, :16] = np.pad(a[:5, :9], ((0, 0), (0, 7)), constant_values=-7)
    column[:8, 0] = np.pad(a[0, :3], (0, 5))
    moved[:5, :9] = abs(a[:5, :9])
    yield from (abs(loaded), column, moved)


def integers(a, _):
    large = np.ceil(a).astype(np.int32) * 30000
    yield from (np.floor(a), np.ceil(a), large.astype(np.int16), large.clip(-32768, 32767))
    yield a.ravel()[200:136:-1]


def arranging(a, b):
    yield np.pad(a[:5, :9], ((0, 11), (0, 55)), constant_values=-7)
    square = a[:, 24:40]
    yield from (square, square.T, np.hstack([square, square.T]), a[:, 1::2], a[:4].reshape(16, 16))
    filled = np.full_like(a, 4)
    filled[1, 1] = a[2, 2]
    yield filled + b


def sorting(a, _):
    yield from (-np.sort(-a[:2].ravel())[:32], -np.sort(-a[0])[:32])


def by_indices(a, _):
    yield from (np.roll(a, -3, 0), a[0, 3:])
    added = np.zeros_like(a)
    np.add.at(added, np.arange(3, 19).clip(0, 15), a)
    yield from (added, np.pad(a[0, :61], (3, 0)))


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestVector(SceneTestCase):
    CALLABLE = one_task("vector.cpp", "aiv")
    CASES = BOTH_CHIPS

    def generate_args(self, _):
        a = uniform(-3, 3, 16, 64)
        return arguments(VECTOR, np.stack([a, abs(a[::-1]) + 0.5]), 72, 16, 64)

    def compute_golden(self, args, _):
        parts = elementwise, reductions, repeating, ragged, integers, arranging, sorting, by_indices
        results = (np.atleast_2d(result) for part in parts for result in part(*args.x))
        for i, result in enumerate(results):
            args.out[i, : result.shape[0], : result.shape[1]] = result


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestCube(SceneTestCase):
    CALLABLE = one_task("cube.cpp", "aic")
    CASES = BOTH_CHIPS

    def generate_args(self, _):
        return arguments(CUBE, uniform(-1, 1, 2, 32, 32), 3, 32, 32)

    def compute_golden(self, args, _):
        a, b = args.x
        args.out[:] = a @ b, 2 * a @ b.T + b[0], a.T @ b


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestMixed(SceneTestCase):
    CALLABLE = one_task("mixed.cpp", "aic", "aiv")
    CASES = BOTH_CHIPS

    def generate_args(self, _):
        """Twice a permutation, which stays one."""
        shuffled = np.random.default_rng(1).permutation(np.eye(32, dtype=np.float32))
        return arguments(MIX, 2 * shuffled, 32, 32)

    def compute_golden(self, args, _):
        args.out[:] = 4 * np.linalg.matrix_power(args.x / 2, 64) + 1


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestScaled(SceneTestCase):
    CALLABLE = one_task("scaled.cpp", "aic")
    CASES = [{"name": "all", "platforms": ["a5sim"], "params": {}}]
    ATOL = 1e-3

    def generate_args(self, _):
        random = np.random.default_rng(1)
        elements = random.integers(0, 256, (2, 0x4000), np.uint8) & 0xBF  # all below 2
        scales = random.integers(125, 129, (2, 0x4000), np.uint8)
        return arguments(CUBE, np.vstack([elements, scales]), 2, 80, 128)

    def compute_golden(self, args, _):
        def scales(data, lines):
            boxes = data[: lines * 4].reshape(-1, 2, 16, 2).transpose(0, 2, 1, 3)
            return 2.0 ** (boxes.reshape(lines, 4).repeat(32, 1) - 127.0)

        def product(a, b):
            a = a[: 80 * 128].astype(float).reshape(80, 128) * scales(args.x[2], 80)
            return a @ (b[: 128 * 128].astype(float).reshape(128, 128) * scales(args.x[3], 128).T)

        a, b = args.x[:2]
        args.out[0] = product(a.view(ml_dtypes.float8_e4m3fn), b.view(ml_dtypes.float8_e5m2))
        halves = np.stack([args.x[:2] & 15, args.x[:2] >> 4], -1).reshape(2, -1)
        args.out[1] = product(*halves.view(ml_dtypes.float4_e2m1fn))
