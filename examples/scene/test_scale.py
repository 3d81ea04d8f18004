"""A scene in simpler's style: y = x * factor * factor, in two tasks for each tile.

python -m tilerun.scene examples/scene
"""

import ctypes
from typing import Any, ClassVar

import numpy as np
from simpler.task_interface import ArgDirection
from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder, TensorArg, scene_test


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestScale(SceneTestCase):
    CALLABLE: ClassVar = {
        "orchestration": {
            "source": "scale_twice.cpp",
            "function_name": "scale_twice",
            "signature": [ArgDirection.IN, ArgDirection.OUT],
        },
        "incores": [{"func_id": 0, "source": "scale.cpp", "core_type": "aiv"}],
    }
    CASES: ClassVar = [
        {"name": "small", "platforms": ["a2a3sim", "a5sim"], "params": {"tiles": 4}},
        {"name": "large", "platforms": ["a2a3", "a5"], "params": {"tiles": 500}},
    ]

    def generate_args(self, params: dict[str, Any]) -> TaskArgsBuilder:
        x = np.arange(params["tiles"] * 16 * 64, dtype=np.float32).reshape(-1, 64)
        y = np.zeros_like(x)
        factor = ctypes.c_float(3)
        return TaskArgsBuilder(TensorArg("x", x), TensorArg("y", y), Scalar("factor", factor))

    def compute_golden(self, args: Any, _params: dict[str, Any]) -> None:  # noqa: ANN401
        args.y[:] = args.x * args.factor.value**2


if __name__ == "__main__":
    SceneTestCase.run_module(__name__)
