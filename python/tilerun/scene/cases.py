"""Imports a scene's file, lists its cases, and picks those that the command line asks for."""

import collections
import functools
import importlib.util
import inspect
import itertools
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from .session import NAMES_DIR

_SIMULATORS = ("a2a3sim", "a5sim")


@dataclass
class Case:
    """An entry of a class's CASES, or a test function that uses a Worker by itself."""

    name: str
    function: Callable[..., object]
    scene: Any = None  # the class that `function` is a method of
    entry: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, object] = field(default_factory=dict)
    runtime: str | None = None
    level: int | None = None
    simulator: str = ""  # that it is told it runs on

    @property
    def devices(self) -> int:
        return int(self.entry.get("config", {}).get("device_count", 1))


def _import(name: str, source: Path | None, folder: Path | None = None) -> ModuleType:
    spec = source and importlib.util.spec_from_file_location(name, source)
    module = sys.modules[name] = importlib.util.module_from_spec(spec) if spec else ModuleType(name)
    if folder:
        module.__path__ = [str(folder)]
    if spec and spec.loader:
        spec.loader.exec_module(module)
    return module


@functools.cache
def expose_names() -> None:
    """Makes simpler's names ours, for the rest of this process."""
    for name in list(sys.modules):  # of an installed simpler
        if name.partition(".")[0] in ("simpler", "simpler_setup"):
            del sys.modules[name]
    sys.path.insert(0, str(NAMES_DIR))
    importlib.import_module("simpler_setup")


def load(file: Path) -> ModuleType:
    """Imports a file so that it finds its neighbours, by relative or absolute name."""
    expose_names()
    projects = [folder for folder in file.parents if (folder / "pyproject.toml").exists()]
    sys.path[:0] = map(str, [file.parent, *projects[:1]])
    sys.dont_write_bytecode = True  # the scene's folder is not ours

    packages = list(itertools.takewhile(lambda p: (p / "__init__.py").exists(), file.parents))
    name = "scenes"
    for folder in reversed(file.parents):
        name += folder.name and "." + folder.name.replace(".", "_")
        _import(name, folder / "__init__.py" if folder in packages else None, folder)
    return _import(f"{name}.{file.stem.replace('.', '_')}", file)


def _marked(case: Case, *holders: object) -> Iterator[Case]:
    """The case as pytest's marks change it: once, or once for each set of parameters."""
    choices: list[list[dict[str, object]]] = []
    for holder in holders:
        marks = getattr(holder, "pytestmark", [])
        for mark in marks if isinstance(marks, list) else [marks]:
            first: Any = mark.args[0] if mark.args else True
            if mark.name in ("platforms", "manual"):
                case.entry = {**case.entry, mark.name: first}
            elif mark.name == "device_count":
                case.entry = {**case.entry, "config": {"device_count": first}}
            elif mark.name == "runtime":
                case.runtime = str(first)
            elif mark.name == "skip" or (mark.name == "skipif" and first):
                case.entry = {**case.entry, "skip": mark.kwargs.get("reason", "marked to skip")}
            elif mark.name == "parametrize":
                names = first.replace(",", " ").split() if isinstance(first, str) else first
                rows = [v.values if hasattr(v, "marks") else v if len(names) > 1 else [v]
                        for v in mark.args[1]]  # fmt: skip
                choices.append([dict(zip(names, row, strict=True)) for row in rows])
    for i, picked in enumerate(itertools.product(*choices)):
        parameters = {name: value for part in picked for name, value in part.items()}
        name = f"{case.name}[{i}]" if choices else case.name
        yield Case(**{**vars(case), "name": name, "parameters": parameters})


def _cases_of(scene: Any, module: ModuleType) -> Iterator[Case]:  # noqa: ANN401
    common = {"scene": scene, "runtime": scene._st_runtime, "level": scene._st_level}
    for name, method in inspect.getmembers(scene, inspect.isfunction):
        if name == "test_run":
            entries = scene.CASES
        elif name.startswith("test_"):
            platforms = [platform for entry in scene.CASES for platform in entry["platforms"]]
            entries = [{"name": name, "platforms": platforms or _SIMULATORS}]
        else:
            continue
        for entry in entries:
            case = Case(f"{scene.__name__}::{entry['name']}", method, entry=entry, **common)
            yield from _marked(case, module, scene, method)


def _plain(name: str, function: Callable[..., object], owner: type | None = None) -> Case:
    entry = {"name": name, "platforms": _SIMULATORS}
    return Case(name, function, owner, entry, level=getattr(function, "_st_level", None))


def find(module: ModuleType) -> Iterator[Case]:
    base = sys.modules["simpler_setup"].SceneTestCase
    for name, value in list(vars(module).items()):
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            continue
        if value.__module__ != module.__name__:
            continue
        if inspect.isclass(value) and issubclass(value, base):
            yield from _cases_of(value, module)
        elif inspect.isclass(value) and name.startswith("Test"):
            for own, method in inspect.getmembers(value, inspect.isfunction):
                if own.startswith("test_"):
                    yield from _marked(
                        _plain(f"{name}::{own}", method, value), module, value, method
                    )
        elif inspect.isfunction(value) and name.startswith("test_"):
            yield from _marked(_plain(name, value), module, value)


def name_apart(found: list[Case]) -> None:
    """Numbers the later cases of one name, since a process is told by name what to run."""
    seen: collections.Counter[str] = collections.Counter()
    for case in found:
        seen[case.name] += 1
        case.name += f"#{seen[case.name]}" if seen[case.name] > 1 else ""


def matches(selector: str, name: str) -> bool:
    """Whether `Case`, `Class::Case` or `Class::` selects a case of this name."""
    wanted, found = selector.rpartition("::")[::2], name.rpartition("::")[::2]
    return all(part in ("", own) for part, own in zip(wanted, found, strict=True))


def _filter(mode: str, is_marked: bool, kind: str) -> str | None:
    if is_marked and mode == "exclude":
        return f"{kind} (add --{kind} include)"
    return f"not {kind}" if mode == "only" and not is_marked else None


def why_left_out(case: Case, options: Namespace) -> str | None:
    """Returns None if the case is to run, and then sets its simulator."""
    selectors = [selector for selector in options.cases if matches(selector, case.name)]
    if options.cases and not selectors:
        return "not named by --case"
    if options.runtime not in (None, case.runtime) or options.level not in (None, case.level):
        return "of another runtime or level"

    if "platforms" not in case.entry:
        raise ValueError(f'{case.name} needs "platforms", such as {list(_SIMULATORS)}')
    listed = case.entry["platforms"]
    simulators = _SIMULATORS if options.platform == "cpu" else [options.platform]
    fitting = [name for name in simulators if name in listed]
    fitting += [name for name in simulators if name.removesuffix("sim") in listed]
    if not fitting:
        return "for another chip"
    case.simulator = fitting[0]
    is_hardware = case.simulator not in listed
    is_named = any(not selector.endswith("::") for selector in selectors)
    mode = "include" if is_named and options.hardware_only == "exclude" else options.hardware_only

    manual = case.entry.get("manual")
    if isinstance(manual, str | list | tuple | set | frozenset):
        platform = case.simulator.removesuffix("sim") if is_hardware else case.simulator
        manual = platform in ([manual] if isinstance(manual, str) else manual)
    if options.devices and case.devices > options.devices:
        return "for more chips than -d lists"
    return _filter(mode, is_hardware, "hardware-only") or _filter(
        options.manual, bool(manual), "manual"
    )
