"""The base class of scenes."""

import contextlib
import enum
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, TypeVar

from simpler import _absent, _arrays
from simpler.task_interface import Buffer, CallConfig, ChipCallable, Tensor
from simpler.worker import Worker

from tilerun.scene.results import explain
from tilerun.scene.session import MismatchError, UnsupportedError, session

from ._arguments import Scalar, TaskArgsBuilder, TensorArg, compare, task_args
from .kernel_compiler import compile_callables

__all__ = ["Scalar", "TaskArgsBuilder", "TensorArg"]
__getattr__ = _absent.names_of(__name__)

Spec = dict[str, Any]
_Decorated = TypeVar("_Decorated")


class SceneTestLevel(enum.IntEnum):
    CHIP = 2
    NODE = 3
    NETWORK1 = 4


def scene_level(level: int) -> Callable[[_Decorated], _Decorated]:
    def decorate(target: Any) -> Any:  # noqa: ANN401
        target._st_level = SceneTestLevel(level)
        return target

    return decorate


def _anchor(spec: Any, folder: Path) -> Any:  # noqa: ANN401
    """A copy of CALLABLE, or of a part of it, with absolute paths."""
    if isinstance(spec, list | tuple):
        return [_anchor(part, folder) for part in spec]
    if not isinstance(spec, dict):
        return spec
    anchored = {key: _anchor(part, folder) for key, part in spec.items()}
    if "source" in spec:
        anchored["source"] = str(folder / spec["source"])
    if folders := spec.get("extra_include_dirs"):
        anchored["extra_include_dirs"] = [str(folder / os.path.expandvars(f)) for f in folders]
    return anchored


def scene_test(level: int, runtime: str) -> Callable[[type], type]:
    def decorate(scene: Any) -> type:  # noqa: ANN401
        scene._st_runtime = runtime
        scene.CALLABLE = _anchor(scene.CALLABLE, Path(inspect.getfile(scene)).parent)
        return scene_level(level)(scene)  # type: ignore[no-any-return]

    return decorate


class CallableNamespace(SimpleNamespace):
    """A level-3 scene's callables by name, and their signatures as NAME_sig."""

    def keep(self, *objects: object) -> object:
        """Submitting a task keeps its arguments already."""
        return objects[0] if len(objects) == 1 else objects or None


class SceneTestCase:
    CALLABLE: ClassVar[Spec] = {}
    CASES: ClassVar[list[Spec]] = []
    RTOL = ATOL = 1e-5
    SKIP_GOLDEN = False
    RUNTIME_ENV: ClassVar[dict[str, object]] = {}

    _st_level: ClassVar[int] = SceneTestLevel.CHIP
    _st_runtime: ClassVar[str] = ""
    _st_chip_handles: ClassVar[Spec] = {}
    _st_sub_handles: ClassVar[Spec] = {}

    def generate_args(self, params: Spec) -> TaskArgsBuilder:
        raise NotImplementedError(f"{type(self).__name__} has no generate_args")

    def compute_golden(self, args: TaskArgsBuilder, params: Spec) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no compute_golden")

    def compare_outputs(
        self,
        test_args: TaskArgsBuilder,
        golden_args: TaskArgsBuilder,
        output_names: Sequence[str],
        params: Spec,  # noqa: ARG002
    ) -> None:
        compare(test_args, golden_args, output_names, self.RTOL, self.ATOL)

    @classmethod
    def compile_chip_callable(cls, platform: str) -> ChipCallable:
        return compile_callables([cls.CALLABLE], platform)[0]

    def build_callable(self, platform: str) -> ChipCallable | Spec:
        return (
            self.compile_chip_callable(platform) if self._st_level == 2 else self._st_chip_handles
        )

    @classmethod
    def _make_worker(cls, platform: str, chips: int) -> Worker:
        """The fixture st_worker."""
        if hooks := [name for name in dir(cls) if name.startswith("_run_and_validate")]:
            raise UnsupportedError(f"it replaces {hooks[0]}, a private step of simpler's runner")
        worker = Worker(cls._st_level, platform, range(chips))
        entries = cls.CALLABLE.get("callables", [])
        specs = [entry for entry in entries if "orchestration" in entry]
        cls._st_sub_handles = {
            entry["name"]: worker.register(entry["callable"])
            for entry in entries
            if "callable" in entry
        }
        cls._st_chip_handles = {}
        for spec, chip in zip(specs, compile_callables(specs, platform), strict=True):
            cls._st_chip_handles[spec["name"]] = worker.register(chip)
            cls._st_chip_handles[f"{spec['name']}_sig"] = list(chip.signature)
        return worker

    def _build_config(self, _config: Spec, *_args: object, **_keywords: object) -> CallConfig:
        return CallConfig()

    @contextlib.contextmanager
    def _environment(self) -> Iterator[None]:
        folder = Path(inspect.getfile(type(self))).parent
        hidden = {name: os.environ[name] for name in self.RUNTIME_ENV if name in os.environ}
        for name, value in self.RUNTIME_ENV.items():
            is_path = name.endswith(("_DIR", "_PATH"))
            os.environ[name] = str(folder / str(value) if is_path else value)
        try:
            yield
        finally:
            for name in self.RUNTIME_ENV:
                os.environ.pop(name, None)
            os.environ.update(hidden)

    def _prepare(
        self, worker: Worker, built: ChipCallable | Spec, args: TaskArgsBuilder, config: CallConfig
    ) -> tuple[Callable[[], None], list[str]]:
        """Returns what runs one round, and the names of the tensors to compare."""
        if isinstance(built, ChipCallable):
            tagged, outputs = task_args(args, built.signature)
            return functools.partial(worker.run, worker.register(built), tagged, config), outputs
        callables = CallableNamespace(**built, **self._st_sub_handles)

        def orchestrate(orch: object, *_: object) -> None:
            self.CALLABLE["orchestration"](orch, callables, args, config)

        return functools.partial(worker.run, orchestrate), args.tensor_names()

    def _run_case(self, worker: Worker, platform: str, case: Spec, flags: Any) -> None:  # noqa: ANN401
        built, params = self.build_callable(platform), case.get("params", {})
        args = self.generate_args(params)
        run, outputs = self._prepare(
            worker, built, args, self._build_config(case.get("config", {}))
        )
        golden = None
        if flags.getoption("--skip-golden") or case.get("skip_golden", self.SKIP_GOLDEN):
            session.tally.note("not compared: the golden is skipped")
        else:
            self.compute_golden(golden := args.clone(), params)
        has_outputs = bool(outputs) or type(self).compare_outputs != SceneTestCase.compare_outputs
        if golden and not has_outputs:
            session.tally.note("not compared: the orchestration's signature has no OUT or INOUT")
        rounds = flags.getoption("--rounds")
        # Inputs too: tasks may use one as scratch, since simpler gives each round a fresh copy.
        initial = args.clone() if rounds > 1 else args
        for done in range(rounds):
            for name in args.tensor_names() if done else ():
                _arrays.restore(getattr(args, name), getattr(initial, name))
            with self._environment():
                run()
            try:
                if golden:
                    self.compare_outputs(args, golden, outputs, params)
                    session.tally.has_compared = has_outputs
            except MismatchError:
                raise
            except AssertionError as error:  # of the scene's own compare_outputs
                raise MismatchError(explain(error)) from None

    def _matching_cases(self, _platform: str, request: Any) -> list[Spec]:  # noqa: ANN401
        return list(request.cases)

    @staticmethod
    def _effective_enable_dep_gen(_request: object) -> bool:
        """Whether a scene should check simpler's deps.json, which is never written."""
        return False

    def test_run(self, st_platform: str, st_worker: Worker, request: Any) -> None:  # noqa: ANN401
        for case in self._matching_cases(st_platform, request):
            self._run_case(st_worker, st_platform, case, request.config)

    @staticmethod
    def run_module(module_name: str) -> NoReturn:
        file = inspect.getfile(sys.modules[module_name])
        os.execv(sys.executable, [sys.executable, "-m", "tilerun.scene", file, *sys.argv[1:]])


# Private in simpler, but its own scenes import them. No tensor needs moving to shared memory here.

_build_l2_ref_args = _build_l3_task_args = task_args
_compare_outputs = compare


def _rehosted_ref_for(_args: TaskArgsBuilder, tensor: _arrays.Array) -> Tensor:
    return _arrays.view_of(tensor)


def _rehosted_ref(args: TaskArgsBuilder, name: str) -> Tensor:
    return _arrays.view_of(getattr(args, name))


def _rehosted_buffer_for(_args: TaskArgsBuilder, tensor: _arrays.Array) -> Buffer:
    return _arrays.buffer_of(tensor)


def _outputs_dir() -> Path:
    return Path(session.options.get("output", "outputs"))


def _sanitize_for_filename(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text)
