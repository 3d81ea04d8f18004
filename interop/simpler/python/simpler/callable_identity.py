"""What Worker.register returns."""

from collections.abc import Callable

from . import _absent
from .task_interface import ChipCallable, TaskArgs

__getattr__ = _absent.names_of(__name__)


class CallableHandle:
    def __init__(self, target: ChipCallable | Callable[[TaskArgs], object]) -> None:
        self._target, self.is_live = target, True

    def _check(self) -> None:
        if not self.is_live:
            raise KeyError("the handle is not live: it was unregistered")

    @property
    def chip(self) -> ChipCallable:
        self._check()
        if not isinstance(self._target, ChipCallable):
            raise TypeError("a chip runs a ChipCallable, not a Python function")
        return self._target

    @property
    def function(self) -> Callable[[TaskArgs], object]:
        self._check()
        if isinstance(self._target, ChipCallable):
            raise TypeError("a sub-worker runs a Python function, not a ChipCallable")
        return self._target
