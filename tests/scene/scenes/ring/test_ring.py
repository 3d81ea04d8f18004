"""Level 3: three of four chips pass tiles round a ring, and the fourth scales one that arrived."""

import numpy as np
from simpler.task_interface import CommBufferSpec, DataType, TaskArgs, TensorArgType
from simpler_setup import SceneTestCase, TaskArgsBuilder, TensorArg, scene_test
from simpler_setup.scene_test import _rehosted_buffer_for, _rehosted_ref_for

SHAPE, BYTES = (16, 64), 4096
RING = [3, 0, 2]  # not in rising order
EXAMPLE = "../../../../examples/scene"


def orchestrate(orch, callables, args, config):
    sizes = {"outbox": BYTES, "inbox": BYTES, "flag": 4}
    buffers = [CommBufferSpec(name, "uint8", size, size) for name, size in sizes.items()]
    with orch.allocate_domain(name="ring", workers=RING, window_size=9000, buffers=buffers) as ring:
        group = []
        for i, worker in enumerate(RING):
            own, task = ring[worker].buffers, TaskArgs()
            orch.copy_to(own["outbox"], _rehosted_buffer_for(args, args.sent[i]))
            task.add_tensor(own["outbox"].tensor(SHAPE, DataType.FLOAT32), TensorArgType.INPUT)
            task.add_tensor(own["inbox"].tensor(SHAPE, DataType.FLOAT32), TensorArgType.INOUT)
            task.add_tensor(_rehosted_ref_for(args, args.got[i]), TensorArgType.OUTPUT_EXISTING)
            task.add_scalar(own["flag"].base)
            task.add_scalar(ring[worker].device_ctx)
            group.append(task)
        orch.submit_next_level_group(callables.pass_on, group, config, workers=RING)

        task = TaskArgs()
        task.add_tensor(_rehosted_ref_for(args, args.got[0]), TensorArgType.INPUT)
        task.add_tensor(_rehosted_ref_for(args, args.scaled), TensorArgType.OUTPUT_EXISTING)
        task.add_scalar(2.0)
        orch.submit_next_level(callables.scale, task, config, worker=1)
        orch.copy_from(args.kept, ring[RING[1]].buffers["inbox"])

        task = TaskArgs()
        task.add_tensor(_rehosted_ref_for(args, args.scaled), TensorArgType.INOUT)
        orch.submit_sub(callables.negate, task)


def negate(task):
    task.tensor(0).owner[:] *= -1


@scene_test(level=3, runtime="tensormap_and_ringbuffer")
class TestRing(SceneTestCase):
    CALLABLE = {
        "orchestration": orchestrate,
        "callables": [
            {
                "name": "pass_on",
                "orchestration": {"source": "orchestration.cpp", "function_name": "pass_on"},
                "incores": [{"func_id": 0, "source": "pass_on.cpp", "core_type": "aiv"}],
            },
            {
                "name": "scale",
                "orchestration": {
                    "source": f"{EXAMPLE}/scale_twice.cpp",
                    "function_name": "scale_twice",
                },
                "incores": [{"func_id": 0, "source": f"{EXAMPLE}/scale.cpp", "core_type": "aiv"}],
            },
            {"name": "negate", "callable": negate},
        ],
    }
    CASES = [{"name": "four", "platforms": ["a2a3sim", "a5sim"], "config": {"device_count": 4}}]

    def generate_args(self, _params):
        sent = np.random.rand(len(RING), *SHAPE).astype(np.float32)
        outputs = {"got": sent, "scaled": sent[0], "kept": sent[0]}
        zeroed = [TensorArg(name, np.zeros_like(like)) for name, like in outputs.items()]
        return TaskArgsBuilder(TensorArg("sent", sent), *zeroed)

    def compute_golden(self, args, _params):
        args.got[:] = np.roll(args.sent, 1, axis=0)
        args.scaled[:] = -4 * args.got[0]
        args.kept[:] = args.sent[0]
