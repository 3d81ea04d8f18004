"""What Worker.register returns: here, the callable itself."""

from collections.abc import Callable

from . import _absent
from .task_interface import ChipCallable, TaskArgs

__getattr__ = _absent.names_of(__name__)
CallableHandle = ChipCallable | Callable[[TaskArgs], object]
