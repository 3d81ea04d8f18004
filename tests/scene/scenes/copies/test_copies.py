"""Level 3: puts, fetches, DMA requests and a deferred counter between two ranks."""

import numpy as np
from simpler.task_interface import CommBufferSpec, DataType, TaskArgs, TensorArgType
from simpler_setup import SceneTestCase, TaskArgsBuilder, TensorArg, scene_test
from simpler_setup.scene_test import _rehosted_buffer_for

WAYS, COLS, RANKS = 6, 64, [0, 1]


def orchestrate(orch, callables, args, config):
    sizes = {"sent": 4 * COLS, "got": 4 * WAYS * COLS, "flag": 4}
    buffers = [CommBufferSpec(name, "uint8", size, size) for name, size in sizes.items()]
    with orch.allocate_domain(name="two", workers=RANKS, window_size=4096, buffers=buffers) as two:
        group = [TaskArgs() for _ in RANKS]
        for rank, task in enumerate(group):
            own = two[rank].buffers
            orch.copy_to(own["sent"], _rehosted_buffer_for(args, args.sent[rank]))
            task.add_tensor(own["sent"].tensor((COLS,), DataType.FLOAT32), TensorArgType.INPUT)
            task.add_tensor(own["got"].tensor((WAYS, COLS), DataType.FLOAT32), TensorArgType.INOUT)
            task.add_scalar(own["flag"].base)
            task.add_scalar(two[rank].device_ctx)
        orch.submit_next_level_group(callables.swap, group, config, workers=RANKS)
        for rank in RANKS:
            orch.copy_from(args.got[rank], two[rank].buffers["got"])


@scene_test(level=3, runtime="tensormap_and_ringbuffer")
class TestCopies(SceneTestCase):
    CALLABLE = {
        "orchestration": orchestrate,
        "callables": [
            {
                "name": "swap",
                "orchestration": {"source": "orchestration.cpp", "function_name": "swap_rows"},
                "incores": [{"func_id": 0, "source": "copy.cpp", "core_type": "aiv"}],
            }
        ],
    }
    CASES = [{"name": "two", "platforms": ["a2a3sim", "a5sim"], "config": {"device_count": 2}}]

    def generate_args(self, _params):
        sent = np.random.rand(2, COLS).astype(np.float32)
        got = np.zeros((2, WAYS, COLS), np.float32)
        return TaskArgsBuilder(TensorArg("sent", sent), TensorArg("got", got))

    def compute_golden(self, args, _params):
        args.got[:] = args.sent[::-1, None]
