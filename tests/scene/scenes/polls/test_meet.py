"""Blocks that wait for each other in loops of their own. The last two cases are faulty."""

import ctypes

import numpy as np
from simpler.task_interface import ArgDirection
from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder, TensorArg, scene_test

BLOCKS = 20
MANNERS = ["volatile", "uncached", "test", "atomic", "flush", "silent", "overlap"]


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestMeet(SceneTestCase):
    CALLABLE = {
        "orchestration": {
            "source": "orchestration.cpp",
            "function_name": "meet",
            "signature": [ArgDirection.INOUT] * 3,
        },
        "incores": [{"func_id": 0, "source": "meet.cpp", "core_type": "aiv"}],
    }
    CASES = [
        {"name": name, "platforms": ["a2a3sim"], "params": {"manner": manner}}
        for manner, name in enumerate(MANNERS)
    ]

    def generate_args(self, params):
        shape = (2 if MANNERS[params["manner"]] == "silent" else BLOCKS, 16)
        tensors = [TensorArg(name, np.zeros(shape, np.int32)) for name in ("flags", "rows", "got")]
        return TaskArgsBuilder(*tensors, Scalar("manner", ctypes.c_int64(params["manner"])))

    def compute_golden(self, args, _params):
        args.flags[:, 0] = 1
        args.rows[:] = np.arange(len(args.rows))[:, None]
        args.got[:] = np.roll(args.rows, -1, axis=0)
