"""Runtimes and what they open: scopes, graphs, domains and ranks."""

from __future__ import annotations

import atexit
import contextlib
import operator
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar

from . import _native
from .errors import ArgumentError, CancelledError, Error, PeerError, StateError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Result = TypeVar("Result")

_GRACE_SECONDS = 0.2  # for running kernels to end, after Ctrl-C
_unclosed: weakref.WeakSet[Runtime] = weakref.WeakSet()


class Options(TypedDict, total=False):
    """The fields of tr_options and its profile. Unset ones come from the environment."""

    threads: int
    task_window: int
    heap_bytes: int
    memory_limit: int
    stack_bytes: int
    timeout_ms: int
    seed: int
    clusters: int
    unchecked: bool
    swimlane: int
    counters: int
    dump: str | Sequence[str] | bool
    output: str | os.PathLike[str]
    buffer_records: int
    may_drop: bool
    device_table: int  # from Library.device_table
    device_limit_ms: int


def _native_options(options: Options) -> dict[str, Any]:
    native: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if "output" in native:
        native["output"] = os.fsencode(native["output"])
    if (dump := native.pop("dump", None)) is True:
        native["dump"] = "*"
    elif dump:
        native["dump"] = dump if isinstance(dump, str) else ",".join(dump)
    return native


class Stats(NamedTuple):
    """The fields of tr_stats."""

    platform: str
    threads: int
    task_window: int
    tasks: int
    heap_bytes: int
    modelled_ns: int


class Runtime(_native.RuntimeBase):
    """Runs tasks in parallel, with the result of running them one at a time in order."""

    def __init__(self, platform: str | None = None, **options: Unpack[Options]) -> None:
        self._open(platform, **_native_options(options))
        _unclosed.add(self)

    @property
    def stats(self) -> Stats:
        return Stats(*self._stats)

    def scope(self, *, manual: bool = False) -> _native.Block[None]:
        """A `with` block whose new() tensors are reused once its tasks have finished.

        In a manual scope, tasks are ordered among themselves by `after` alone.
        """
        return _native.Block(self, manual)

    def record(self, *params: object) -> _native.Block[Graph]:
        """A `with` block whose tasks are recorded and do not run. A replay may change `params`."""
        return _native.Block(self, False, Graph(self), params)

    def domain(
        self,
        buffers: Mapping[str, tuple[int | Sequence[int], object]],
        ranks: Iterable[int] | None = None,
    ) -> Domain:
        """Opens a window on each of `ranks`, with buffers given as {name: (shape, dtype)}."""
        members = () if ranks is None else tuple(ranks)
        if ranks is not None and not members:
            raise ArgumentError("a domain needs a rank")
        described = tuple((name, shape, dtype) for name, (shape, dtype) in buffers.items())
        return Domain(self, self._domain_open(described, members), list(buffers))

    def close(self) -> None:
        """Waits for all tasks, frees the runtime, and raises any error that is left."""
        if self.closed:
            return
        try:
            self.wait()
            if not self._is_rank:
                self.finish_profile()
        finally:
            if self._gave_up:
                self._abandon()
            else:
                self._close()

    def _abandon(self) -> None:
        """Closes without waiting for kernels that are running. They keep their arrays."""
        self.cancel()
        if self._is_rank:
            return
        closer = threading.Thread(target=self._close, name="tilerun-close", daemon=True)
        _unclosed.discard(self)
        with contextlib.suppress(RuntimeError):  # no thread starts once Python is exiting
            closer.start()
            closer.join(_GRACE_SECONDS)

    def _leave(self, is_interrupted: bool = False) -> None:
        """Closes a runtime that its program has given up."""
        if not self.closed and (is_interrupted or self._gave_up):
            self._abandon()
        else:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
            return
        with contextlib.suppress(Error):  # which would hide the cause
            self._leave(isinstance(error, KeyboardInterrupt))

    def __del__(self) -> None:
        if not self.closed and not self._is_rank and not sys.is_finalizing():
            self._leave()


@atexit.register
def _close_all() -> None:
    for rt in list(_unclosed):
        try:
            rt._leave(isinstance(getattr(sys, "last_value", None), KeyboardInterrupt))
        except Error as error:
            if not rt.closed or not isinstance(error, StateError):
                print(f"tilerun: a runtime that was never closed failed: {error}", file=sys.stderr)


class Graph:
    """Recorded tasks. It keeps their arrays alive, and is freed when nothing refers to it."""

    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._signature = b""  # the recording's block sets these two
        self._handle: _native.Handle | None = None

    def replay(self, *params: object) -> None:
        """Submits the tasks. Tensors need no tags, and keep their dtypes, shapes and strides."""
        if self._handle is None:
            raise StateError("the graph's recording has not ended, or it failed")
        self._rt._replay(self._handle, self._signature, params)

    def close(self) -> None:
        """Waits for its replays, and frees it now."""
        if self._handle is not None and not self._rt.closed:
            self._rt._graph_free(self._handle)


class Domain:
    """Some ranks, each with a window of the same buffers. `domain[name]` is this rank's."""

    def __init__(self, rt: Runtime, handle: _native.Handle, names: list[str]) -> None:
        self._rt, self._handle, self._is_open = rt, handle, True
        self._buffers = {name: rt._domain_buffer(handle, name) for name in names}

    def __getitem__(self, name: str) -> _native.Tensor:
        return self._buffers[name]

    def _handle_in(self, rt: Runtime) -> _native.Handle:
        if rt is not self._rt:
            raise ArgumentError("the domain belongs to another runtime")
        return self._handle

    def close(self) -> None:
        """Waits for this rank's tasks. Every member calls it, or leaves it to the run's end."""
        if self._is_open and not self._rt.closed:
            self._rt.wait()
            self._is_open = False
            self._rt._domain_close(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None:  # otherwise peers must first hear of the failure
            self.close()


def run_ranks(
    function: Callable[[Runtime], Result],
    ranks: int = 0,
    platform: str | None = None,
    *,
    communicator: int = 0,
    **options: Unpack[Options],
) -> list[Result]:
    """Calls the function once for each rank, on threads, or once in each process under mpirun.

    Returns the results of this process's ranks in order, or raises the failure that came first.
    """
    runtimes: list[Runtime] = []  # they keep the arrays of tasks that outlast a failed rank
    results: list[tuple[int, Result]] = []
    failures: list[BaseException] = []

    def run(rt: Runtime) -> tuple[bool, bytes] | None:
        runtimes.append(rt)
        try:
            results.append((rt.rank, function(rt)))
            if not rt.closed:
                rt.wait()
        except BaseException as error:
            failures.append(error)
            text = f"{type(error).__name__}: {error}".replace("\0", " ")
            return not isinstance(error, Exception), text.encode(errors="backslashreplace")
        return None

    native = {**_native_options(options), "ranks": ranks, "communicator": communicator}
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    listener = threading.main_thread().ident if is_default else 0
    try:
        _native.run_ranks(Runtime, run, (platform,), native, listener or 0)
    except Error:
        if not failures:
            raise
    if failures:
        raise min(failures, key=lambda error: isinstance(error, PeerError | CancelledError))
    return [result for _, result in sorted(results, key=operator.itemgetter(0))]
