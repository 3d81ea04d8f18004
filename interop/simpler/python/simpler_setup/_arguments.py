"""A scene's named arguments, and their comparison with the golden."""

import copy
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from simpler import _arrays
from simpler.task_interface import ArgDirection, TaskArgs, TensorArgType

from tilerun.scene.session import MismatchError

_TAGS = {ArgDirection.OUT: TensorArgType.OUTPUT_EXISTING, ArgDirection.INOUT: TensorArgType.INOUT}


class TensorArg(NamedTuple):
    name: str
    value: _arrays.Array


class Scalar(NamedTuple):
    name: str
    value: Any


class TaskArgsBuilder:
    """Tensors and then scalars, in order. Each is also an attribute."""

    def __init__(self, *specs: TensorArg | Scalar) -> None:
        self.specs: list[TensorArg | Scalar] = []
        for spec in specs:
            self._add(spec)

    def _add(self, spec: TensorArg | Scalar) -> None:
        if hasattr(self, spec.name):
            raise ValueError(f"the argument name {spec.name!r} is taken")
        if isinstance(spec, TensorArg) and self.specs and isinstance(self.specs[-1], Scalar):
            raise ValueError(f"the tensor {spec.name!r} comes after a scalar")
        self.specs.append(spec)
        setattr(self, spec.name, spec.value)

    def add_tensor(self, name: str, value: _arrays.Array) -> None:
        self._add(TensorArg(name, value))

    def add_scalar(self, name: str, value: object) -> None:
        self._add(Scalar(name, value))

    def tensor_names(self) -> list[str]:
        return [spec.name for spec in self.specs if isinstance(spec, TensorArg)]

    def clone(self) -> "TaskArgsBuilder":
        twin = TaskArgsBuilder()
        for spec in self.specs:
            is_scalar = isinstance(spec, Scalar)
            value = copy.copy(spec.value) if is_scalar else _arrays.clone(spec.value)
            twin._add(spec._replace(value=value))
        return twin


def task_args(
    arguments: TaskArgsBuilder,
    signature: Sequence[ArgDirection],
    worker: object = None,  # noqa: ARG001
) -> tuple[TaskArgs, list[str]]:
    """Tags the tensors by the signature. Also returns the names of the outputs."""
    args, outputs = TaskArgs(), []
    for i, spec in enumerate(arguments.specs):
        if isinstance(spec, Scalar):
            args.add_scalar(spec.value)
            continue
        if i >= len(signature):
            raise ValueError(f"the orchestration's signature has no entry {i}, for {spec.name!r}")
        args.add_tensor(_arrays.view_of(spec.value), _TAGS.get(signature[i], TensorArgType.INPUT))
        if signature[i] in _TAGS:
            outputs.append(spec.name)
    return args, outputs


def compare(
    actual: TaskArgsBuilder, golden: TaskArgsBuilder, names: Iterable[str], rtol: float, atol: float
) -> None:
    """Raises for the first tensor that is not all close. NaN is close to nothing."""
    for name in names:
        got, expected = getattr(actual, name), getattr(golden, name)
        library = np if isinstance(got, np.ndarray) else sys.modules["torch"]
        wrong = ~np.asarray(library.isclose(got, expected, rtol=rtol, atol=atol))
        if wrong.any():
            index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            raise MismatchError(
                f"{name}{list(index)} is {got[index].item()}, and should be "
                f"{expected[index].item()}\n{wrong.sum():,} of {wrong.size:,} elements are wrong "
                f"at rtol {rtol} and atol {atol}"
            )
