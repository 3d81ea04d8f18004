"""Compiles one source, or all that a CALLABLE lists."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from simpler.task_interface import Binary, ChipCallable, CoreCallable

from tilerun.scene import sources
from tilerun.scene.session import INTEROP_DIR, session


class KernelCompiler:
    project_root = INTEROP_DIR

    def __init__(self, platform: str = "a2a3") -> None:
        self.platform = platform
        self._chip = sources.chip_of(platform)

    def get_orchestration_include_dirs(self, _runtime: str) -> list[str]:
        return []

    def compile_incore(
        self,
        source_path: str,
        core_type: str = "aiv",
        pto_isa_root: str | None = None,  # noqa: ARG002
        extra_include_dirs: Sequence[str] | None = None,
    ) -> Binary:
        folders = extra_include_dirs or ()
        library = sources.compile_kernel(source_path, self._chip, core_type, folders)
        return Binary(library, Path(source_path).stem, core_type)

    def compile_orchestration(
        self,
        runtime_name: str,  # noqa: ARG002
        source_path: str,
        extra_include_dirs: Sequence[str] | None = None,
    ) -> Binary:
        library = sources.compile_orchestration(source_path, self._chip, extra_include_dirs or ())
        return Binary(library, Path(source_path).stem)


def compile_callables(specs: Sequence[Mapping[str, Any]], platform: str) -> list[ChipCallable]:
    """Each spec has an "orchestration" and "incores"."""
    compiler = KernelCompiler(platform)

    def kernel(spec: Mapping[str, Any]) -> tuple[int, CoreCallable]:
        folders = spec.get("extra_include_dirs")
        binary = compiler.compile_incore(spec["source"], spec["core_type"], None, folders)
        binary = replace(binary, name=spec.get("name", binary.name))
        return spec["func_id"], CoreCallable.build(spec.get("signature", ()), binary)

    pool = ThreadPoolExecutor(session.compilers)
    try:
        entries = [spec["orchestration"] for spec in specs]
        binaries = pool.map(lambda e: compiler.compile_orchestration("", e["source"]), entries)
        kernels = [pool.map(kernel, spec.get("incores", ())) for spec in specs]
        return [
            ChipCallable.build(entry.get("signature", ()), entry["function_name"], binary, [*own])
            for entry, binary, own in zip(entries, binaries, kernels, strict=True)
        ]
    finally:
        pool.shutdown(cancel_futures=True)
