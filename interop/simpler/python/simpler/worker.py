"""A Worker of level 2 runs what register() returned. One of level 3 runs a Python orchestration."""

from collections.abc import Callable, Sequence
from typing import Any

import tilerun
from tilerun.scene.session import UnsupportedError, session

from . import _absent, _arrays, _host
from .callable_identity import CallableHandle
from .orchestrator import Memory, Orchestrator
from .task_interface import Buffer, CallConfig, ChipCallable, TaskArgs, Tensor

__getattr__ = _absent.names_of(__name__)


class Worker(Memory):
    """Each run has runtimes of its own, so there is nothing to start or stop."""

    def __init__(
        self, level: int, platform: str = "cpu", device_ids: Sequence[int] = (), **_others: object
    ) -> None:
        if level not in (2, 3):
            raise UnsupportedError(f"it needs a Worker of level {level}, which spans machines")
        self.level = level
        self._platform = session.platform or platform
        self._chips = len(device_ids)

    def init(self, **_hints: object) -> None:
        pass

    def close(self) -> None:
        pass

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def register(self, target: ChipCallable | Callable[[TaskArgs], object]) -> CallableHandle:
        if isinstance(target, ChipCallable):
            _host.load(target)
        return CallableHandle(target)

    def unregister(self, handle: CallableHandle) -> None:
        handle.is_live = False

    def create_buffer(self, nbytes: int) -> Buffer:
        return Buffer.allocate(nbytes)

    def make_tensor_arg(
        self,
        tensor: _arrays.Array,
        shapes: Sequence[int],
        dtype: int,
        strides: Sequence[int] | None = None,
    ) -> Tensor:
        return _arrays.buffer_of(tensor).tensor(shapes, dtype, strides)

    def run(
        self,
        callable: CallableHandle | Callable[[Orchestrator, Any, Any], object],  # noqa: A002
        args: Any = None,  # noqa: ANN401
        config: CallConfig | None = None,
    ) -> None:
        if isinstance(callable, CallableHandle) != (self.level == 2):
            raise TypeError("level 2 runs what register() returned, and level 3 a Python function")
        with _host.timed():
            if isinstance(callable, CallableHandle):
                with tilerun.Runtime(self._platform, **_host.options_for(config)) as rt:
                    _host.run(rt, callable.chip, args or TaskArgs())
                    session.tally.count(rt)
            else:
                self._orchestrator = Orchestrator(self._platform, self._chips)
                try:
                    callable(self._orchestrator, args, config or CallConfig())
                    self._orchestrator.drain()
                finally:
                    self._orchestrator = None
