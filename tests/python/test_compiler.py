"""Compiling, the cache, and finding kernels."""

import platform
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilerun as tr

SOURCE = """#include <tilerun/kernel.h>
#include "value.h"
void write(tr_ctx *k) { *(double *)tr_arg_tensor(k, 0)->data = VALUE + EXTRA; }
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds kernel.c, a cache, and a compiler that counts its builds in `log`."""
    folder = tmp_path / "a b $c #d é"
    folder.mkdir()
    (folder / "kernel.c").write_bytes(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    (folder / "value.h").write_text("#define VALUE 1\n")
    compiler = tmp_path / "cc"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *-shared*) echo >>\'{folder}/log\';; esac\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    monkeypatch.setenv("TILERUN_CACHE", str(folder / "cache"))
    return folder


def test_the_cache_follows_all_that_matters(cpu, folder):
    def value_and_builds(extra=0):
        out = np.zeros(1)
        cpu.submit(tr.load(folder / "kernel.c", flags=[f"-DEXTRA={extra}"]).write, tr.Out(out))
        return cpu.read(out)[0], len((folder / "log").read_text())

    assert value_and_builds() == value_and_builds() == (1, 1)
    assert value_and_builds(extra=10) == (11, 2)
    (folder / "value.h").write_text("#define VALUE 2\n")
    assert value_and_builds() == (2, 3)
    (folder / "kernel.c").write_text(SOURCE.replace("VALUE +", "-VALUE +"))
    assert value_and_builds() == (-2, 4)
    with (folder.parent / "cc").open("a") as compiler:
        compiler.write("# a new release\n")
    assert value_and_builds() == (-2, 5)
    for library in (folder / "cache").glob("*/*.so"):
        start = library.read_bytes()[:1000]
        library.unlink()
        library.write_bytes(start)
    assert value_and_builds() == (-2, 6)


def test_concurrent_processes_compile_once(python, folder):
    program = f"print(tr.load({str(folder / 'kernel.c')!r}, flags=['-DEXTRA=0']).write)"
    with ThreadPoolExecutor() as pool:
        outputs = [done.stdout + done.stderr for done in pool.map(python, [program] * 3)]
    assert outputs == ["<tilerun.Kernel write>\n"] * 3
    assert (folder / "log").read_text() == "\n"


@pytest.mark.usefixtures("folder")
def test_the_compiler_is_quoted_whole(monkeypatch):
    with pytest.raises(tr.CompileError, match=r"(?s)source\.c:1:.*bad_0.*source\.c:15:.*bad_14"):
        tr.compile_c("".join(f"int f{i}(void) {{ return bad_{i}; }}\n" for i in range(15)))
    with pytest.raises(tr.CompileError, match=r"absent\.h"):
        tr.compile_c('#include "absent.h"')
    with pytest.raises(tr.CompileError, match=r"undefined.*absent"):
        tr.compile_c("void absent(void); void f(void) { absent(); }")
    with pytest.warns(UserWarning, match="take care"):
        tr.compile_c("#warning take care\nint x;")
    with pytest.raises(FileNotFoundError):
        tr.load("absent.c")
    monkeypatch.setenv("CC", "absent-cc")
    with pytest.raises(tr.CompileError, match="absent-cc is missing"):
        tr.compile_c("int y;")


def test_only_kernels_are_found(lib, tmp_path):
    built = tr.load(shutil.copy(lib.path, tmp_path / "libkernels.so.1"))
    assert (built.scale.name, built.cube_kernel.name) == ("scale", "cube")
    for name in ("absent", "mark_cube", "not_a_kernel", "poll", "tr_wait"):
        with pytest.raises(AttributeError, match=name):
            built.kernel(name)
    with pytest.raises(TypeError, match="str"):
        built.kernel("scale", str)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the clones are x86's")
def test_a_kernel_may_have_clones(cpu):
    lib = tr.compile_c("""#include <tilerun/kernel.h>
        __attribute__((target_clones("avx2", "default")))
        void answer(tr_ctx *k) { *(double *)tr_arg_tensor(k, 0)->data = 42; }""")
    out = np.zeros(1)
    cpu.submit(lib.answer, tr.Out(out))
    assert cpu.read(out) == 42


def test_a_kernel_that_c_calls_brief_may_run_on_the_waiting_thread():
    lib = tr.compile_c("""#include <pthread.h>
        #include <tilerun/kernel.h>
        static void sign(tr_ctx *k) { *(uint64_t *)tr_arg_tensor(k, 0)->data = pthread_self(); }
        const tr_kernel signer = {.name = "sign", .fn = sign, .is_brief = true};""")
    kernels = [lib.signer, lib.kernel("signer", brief=False)]
    threads = np.zeros((2, 50), np.uint64)
    with tr.Runtime("cpu", threads=1) as rt:
        for row, kernel in zip(threads, kernels, strict=True):
            for i in range(len(row)):
                rt.submit(kernel, tr.Out(row[i : i + 1]))
                rt.wait()
    assert (threads == threading.get_ident()).any(axis=1).tolist() == [True, False]
