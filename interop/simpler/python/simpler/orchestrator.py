"""Level 3: a Python function hands tasks to several chips, each a rank of tilerun.

Tasks are collected, and run together when the function returns. They run sooner only if the host
or another chip needs memory that one of them uses.
"""

import contextlib
import copy
import ctypes
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tilerun
from tilerun.scene.session import session

from . import _absent, _arrays, _host
from ._domain import Domain
from .callable_identity import CallableHandle
from .task_interface import (
    Buffer,
    CallConfig,
    ChipCallable,
    CommBufferSpec,
    DataType,
    TaskArgs,
    TensorArgType,
    get_element_size,
)

__getattr__ = _absent.names_of(__name__)


class _Task(NamedTuple):
    rank: int
    chip: ChipCallable
    args: TaskArgs
    config: CallConfig | None


def _conflict(a: TaskArgs, b: TaskArgs) -> bool:
    return any(
        x.address < y.end and y.address < x.end
        for x, x_tag in a.tensors
        for y, y_tag in b.tensors
        if TensorArgType.NO_DEP not in (x_tag, y_tag) and {x_tag, y_tag} != {TensorArgType.INPUT}
    )


class Memory:
    """What a Worker and its Orchestrator both offer."""

    _orchestrator: "Orchestrator | None" = None

    def malloc(self, size: int, worker_id: int = 0) -> Buffer:  # noqa: ARG002
        return Buffer.allocate(size)

    def alloc(self, shape: Sequence[int], dtype: int) -> Buffer:
        return Buffer.allocate(math.prod(shape) * get_element_size(dtype))

    def alloc_child_tensor(self, worker_id: int, shapes: Sequence[int], dtype: int) -> Buffer:  # noqa: ARG002
        return self.alloc(shapes, dtype)

    def free(self, handle: Buffer) -> None:
        handle.close()

    def _copy(self, to: Buffer, source: Buffer, nbytes: int) -> None:
        use = TaskArgs()  # which also refuses a copy that does not fit
        use.add_tensor(source.tensor([nbytes], DataType.UINT8), TensorArgType.INPUT)
        use.add_tensor(to.tensor([nbytes], DataType.UINT8), TensorArgType.OUTPUT_EXISTING)
        if self._orchestrator:
            self._orchestrator.wait_for(use)
        ctypes.memmove(to.base, source.base, nbytes)

    def copy_to(self, dst: Buffer, src: Buffer | _arrays.Array) -> None:
        host = _arrays.buffer_of(src)
        self._copy(dst, host, host.nbytes)

    def copy_from(self, dst: Buffer | _arrays.Array, src: Buffer) -> None:
        host = _arrays.buffer_of(dst)
        self._copy(host, src, host.nbytes)


class Orchestrator(Memory):
    def __init__(self, platform: str, chips: int) -> None:
        self._orchestrator = self
        self._platform, self._chips = platform, chips
        self._domains: list[Domain] = []
        self._tasks: list[_Task] = []

    def _check(self, workers: Sequence[int]) -> None:
        if not workers or len(set(workers) & set(range(self._chips))) < len(workers):
            raise ValueError(
                f"workers must be different ones of 0 to {self._chips - 1}, not {list(workers)}"
            )

    def allocate_domain(
        self,
        *,
        name: str,
        workers: Sequence[int],
        window_size: int,
        buffers: Sequence[CommBufferSpec] = (),
    ) -> Domain:
        self._check(workers)
        self._domains.append(Domain(name, workers, window_size, buffers))
        return self._domains[-1]

    def release_domain(self, handle: Domain) -> None:
        handle.release()

    @contextlib.contextmanager
    def scope(self) -> Iterator["Orchestrator"]:
        yield self

    def submit_next_level(
        self,
        handle: CallableHandle,
        args: TaskArgs,
        config: CallConfig | None = None,
        *,
        worker: int,
    ) -> None:
        self.submit_next_level_group(handle, [args], config, workers=[worker])

    def submit_next_level_group(
        self,
        handle: CallableHandle,
        args_list: Sequence[TaskArgs],
        config: CallConfig | None = None,
        *,
        workers: Sequence[int],
    ) -> None:
        self._check(workers)
        group = list(zip(workers, args_list, strict=True))
        for rank, args in group:
            self.wait_for(args, rank)
        self._tasks += [_Task(rank, handle.chip, copy.copy(args), config) for rank, args in group]

    def submit_sub(self, handle: CallableHandle, args: TaskArgs | None = None) -> None:
        self.wait_for(args := args or TaskArgs())
        handle.function(args)

    def submit_sub_group(self, handle: CallableHandle, args_list: Sequence[TaskArgs]) -> None:
        for args in args_list:
            self.submit_sub(handle, args)

    def wait_for(self, use: TaskArgs, rank: int | None = None) -> None:
        """A rank runs its own tasks one after another, so those are never in its way."""
        if any(task.rank != rank and _conflict(task.args, use) for task in self._tasks):
            self.drain()

    def drain(self) -> None:
        tasks, self._tasks = self._tasks, []

        def run_rank(rt: tilerun.Runtime) -> None:
            for domain in self._domains:
                domain.open_on(rt)
            for task in tasks:
                if task.rank == rt.rank:
                    _host.run(rt, task.chip, task.args)
            session.tally.count(rt)

        if tasks:
            options = _host.options_for(tasks[0].config)
            tilerun.run_ranks(run_rank, self._chips, self._platform, **options)
        self._domains = [domain for domain in self._domains if not domain.released]
