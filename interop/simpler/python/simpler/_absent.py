"""The rest of simpler's names. Importing one succeeds, and using it says that it is unsupported.

A file often imports an internal name for one test or one flag, and its other cases can still run.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from tilerun.scene.session import UnsupportedError

_PACKAGES = ("simpler", "simpler_setup", "_task_interface")


def _refuse(name: str) -> NoReturn:
    if name.endswith("__"):  # Python's own probes
        raise AttributeError(name)
    raise UnsupportedError.of(name)


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> NoReturn:
        _refuse(f"{self._name}.{attribute}")

    def __call__(self, *_args: object, **_keywords: object) -> NoReturn:
        _refuse(self._name)

    __bool__ = __index__ = __iter__ = __getitem__ = __eq__ = __lt__ = __gt__ = __call__
    __add__ = __sub__ = __mul__ = __floordiv__ = __radd__ = __rsub__ = __rmul__ = __call__
    __mro_entries__ = __call__


def names_of(module: str) -> Callable[[str], object]:
    """A module's __getattr__."""

    def find(name: str) -> object:
        # `from package import name` goes on to look for a module of that name.
        if name.endswith("__") or (module in _PACKAGES and name.islower()):
            raise AttributeError(name)
        return _Absent(f"{module}.{name}")

    return find


class _Importer:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_simplers = name.partition(".")[0] in _PACKAGES
        return ModuleSpec(name, self, is_package=True) if is_simplers else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = names_of(module.__name__)


def install() -> None:
    sys.meta_path.append(_Importer())
