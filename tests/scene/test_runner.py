"""python -m tilerun.scene, on the example scene and on variants of it."""

import re
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "scene"
RING = Path(__file__).with_name("scenes") / "ring"
HEAD = f"""
import ctypes, os, sys, time
from simpler_setup import scene_test
sys.path.append({str(EXAMPLE)!r})
import test_scale
Scale = test_scale.TestScale
def cases(*names, **more):
    return [{{"name": n, "platforms": ["a2a3sim"], "params": {{"tiles": 1, "name": n}}, **more}}
            for n in names]
"""


@pytest.fixture
def write(tmp_path):
    """Writes a file that can derive scenes from the example's."""

    def write_scene(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(HEAD + text)

    return write_scene


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(EXAMPLE, tmp_path / "my scene v1.2"))


def edit(file, pattern, replacement):
    text, count = re.subn(pattern, replacement, file.read_text())
    assert count
    file.write_text(text)


def verdicts(done):
    """The table's result for each case."""
    table = done.stdout.partition("modelled us\n")[2].partition("\n\n")[0]
    rows = [re.split(r"\s{2,}", line)[1:3] for line in table.splitlines()]
    return {case.rpartition(":")[2]: verdict for case, verdict in rows}


@pytest.mark.parametrize("platform", ["cpu", "a2a3sim", "a5sim"])
def test_levels_2_and_3_pass(scenes, platform):
    done = scenes(EXAMPLE, "-p", platform, RING, "--rounds", 2, "--seeds", 2)
    assert verdicts(done) == {"small": "passed", "four": "passed"}, done.stdout
    assert done.returncode == 0
    assert "left out: 1 hardware-only (add --hardware-only include)" in done.stdout


def test_a_mismatch_shows_the_first_wrong_element(scenes, write):
    write("test_wrong.py", """
class TestWrong(Scale):
    CASES = cases("wrong", "nan") + cases("unchecked", skip_golden=True)
    def compute_golden(self, args, params):
        super().compute_golden(args, params)
        args.y[2, 5] = args.y[7, 1] = -1 if params["name"] == "wrong" else float("nan")
""")  # fmt: skip
    done = scenes(".")
    assert verdicts(done) == {"wrong": "MISMATCH", "nan": "MISMATCH", "unchecked": "passed"}
    assert "y[2, 5] is 1197.0, and should be -1.0\n    2 of 1,024 elements" in done.stdout
    assert done.returncode == 1
    assert scenes(".", "--skip-golden").returncode == 0
    assert verdicts(scenes(".", "-x")) == {"wrong": "MISMATCH"}


def test_a_pass_that_compared_nothing_says_so(scenes, write):
    write("test_inputs.py", """
class TestInputs(Scale):
    CASES = cases("inputs")
    CALLABLE = Scale.CALLABLE | {
        "orchestration": Scale.CALLABLE["orchestration"] | {"signature": [1, 1]}}
""")  # fmt: skip
    done = scenes(".", EXAMPLE)
    assert re.search(r"::inputs +passed .* not compared\n.*::small +passed [ \d.,]*\n", done.stdout)
    assert "no OUT or INOUT" in done.stdout


def test_each_round_starts_from_the_same_inputs(scenes, copy):
    edit(copy / "scale_twice.cpp", r"first.add_output\(between\)", "first.add_output(from)")
    edit(copy / "scale_twice.cpp", r"made.get_ref\(0\)", "from")
    assert verdicts(scenes(copy, "--rounds", 3)) == {"small": "passed"}


def test_no_test_is_passed_over_in_silence(scenes, write):
    write("a/test_empty.py", "class TestEmpty(Scale): CASES = []")
    done = scenes(".")
    assert "no SceneTestCase with CASES" in done.stdout
    assert done.returncode == 2
    write("b/test_plain.py", """
from simpler import Worker
class TestPlain:
    def test_method(self, st_platform): assert not st_platform
def test_output(capsys, level=2):
    print(Worker(level).level)
    assert capsys.readouterr().out == "2\\n" and not capsys.readouterr().out
""")  # fmt: skip
    assert verdicts(scenes("b")) == {"test_method": "FAILED", "test_output": "passed"}


def test_a_kernel_without_its_flags_is_a_race(scenes, copy):
    edit(copy / "scale.cpp", r"(set|wait)_flag\(PIPE_MTE2.*", "")
    done = scenes(copy, "--seed", 7)
    assert verdicts(done) == {"small": "RACE"}
    assert done.returncode == 1
    assert re.search(r"scale.cpp:23 .*\n.*scale.cpp:20 ", done.stdout)
    assert "add set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0)" in done.stdout
    assert "--seed 7" in done.stdout
    assert re.search("RACE +unchecked: values match", done.stdout)
    assert scenes(copy, "--check", 0).returncode == 0


def test_a_crash_in_the_unchecked_run_keeps_the_report(scenes, copy):
    edit(
        copy / "scale.cpp", r"from\(elements\(args\[0\]\)\)", "from(reinterpret_cast<float *>(64))"
    )
    done = scenes(copy, "--hardware-only", "include")
    assert verdicts(done) == {"small": "CHECKER", "large": "CHECKER"}
    assert "scale.cpp:20 " in done.stdout
    assert "unchecked: crashed" in done.stdout


def test_the_cache_follows_headers(scenes, copy, tmp_path):
    compiler, log = tmp_path / "c++", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\necho >>{log}\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    edit(copy / "scale.cpp", r"from_u64<float>\(args\[2\]\)", '\n#include "factor.h"\n')

    def run(factor, *flags):
        (copy / "factor.h").write_text(factor)
        done = scenes(copy, *flags, CXX=str(compiler), TILERUN_CACHE=str(tmp_path / "cache"))
        return verdicts(done)["small"], len(log.read_text())

    assert run("3.0f") == run("3.0f") == ("passed", 2)
    assert run("4.0f") == ("MISMATCH", 3)
    assert run("4.0f", "--build") == ("MISMATCH", 5)
    assert run("nonsense") == ("COMPILE ERROR", 6)
    assert not list(copy.rglob("__pycache__"))


def test_no_failure_reaches_the_next_case(scenes, write):
    write("a/test_ends.py", """
class TestEnds(Scale):
    CASES = cases("first", "segfault", "exit", "_exit", "raises", "last", "segfault")
    def generate_args(self, params):
        print("now", params["name"])
        {"segfault": lambda: ctypes.string_at(8), "exit": sys.exit, "_exit": lambda: os._exit(0),
         "raises": lambda: 1 / 0}.get(params["name"], int)()
        return super().generate_args(params)
""")  # fmt: skip
    write("b/test_broken.py", "import nothing_of_this_name")
    write("c/test_dies.py", "os.abort()")
    write("d/test_ends.py", "class TestOther(Scale): CASES = cases('other')")
    done = scenes(".", "--max-parallel", 2)
    assert verdicts(done).items() >= {
        "first": "passed", "segfault": "CRASHED", "exit": "FAILED", "_exit": "CRASHED",
        "raises": "FAILED", "last": "passed", "other": "passed", "segfault#2": "CRASHED",
    }.items()  # fmt: skip
    assert "now segfault\n    its process got signal 11" in done.stdout
    assert "ZeroDivisionError" in done.stdout
    assert re.search(r"\nb +FAILED +ModuleNotFoundError.*\nc +CRASHED", done.stdout)
    assert done.returncode == 1


def test_a_case_that_never_ends_times_out(scenes, write):
    write("test_slow.py", "def test_forever(): time.sleep(1000)")
    done = scenes("test_slow.py", "--timeout", 1)
    assert re.search(r"TIMEOUT +it had not ended after 1 s", done.stdout)
    assert done.returncode == 1


def test_what_is_unsupported_is_named(scenes, write, tmp_path):
    (tmp_path / "inner.cpp").write_text('#include "aicpu/inner.h"\n')
    write("test_inner.py", """
from simpler.worker import RemoteWorkerSpec, Worker
from simpler_setup.tools.swimlane_converter import read_perf_data
@scene_test(level=2, runtime="host_build_graph")
class TestHeader(Scale):
    CALLABLE = {"orchestration": {"source": "inner.cpp", "function_name": "entry"}}
    CASES = cases("header")
class TestHook(Scale):
    CASES = cases("hook")
    def _run_and_validate_l2(self): pass
def test_name(): RemoteWorkerSpec()
def test_module(): read_perf_data()
def test_attribute(): Worker(level=2).pipeline_depth
def test_level(): Worker(level=4)
def test_fixture(capfd): pass
""")  # fmt: skip
    done = scenes(".")
    assert list(verdicts(done).values()) == ["UNSUPPORTED"] * 7
    for name in ["aicpu/inner.h", "_run_and_validate_l2", "simpler.worker.RemoteWorkerSpec",
                 "read_perf_data", "Worker.pipeline_depth", "level 4", "capfd"]:  # fmt: skip
        assert name in done.stdout
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "plain chips test_marked[0] test_marked[1]"),
        ("--manual only", "manual"),
        ("--manual only -p a5sim", ""),
        ("--hardware-only only", "board"),
        ("--case board --case TestSome::plain", "plain board"),
        ("--case TestSome:: -d 0 --manual include", "plain manual"),
        ("--runtime host_build_graph", "test_marked[0] test_marked[1]"),
    ],
)
def test_flags_pick_cases(scenes, write, flags, expected):
    write("test_some.py", """
import pytest
class TestSome(Scale):
    CASES = (cases("plain") + cases("manual", manual=["a2a3sim"], platforms=["a2a3sim", "a5sim"])
             + cases("board", platforms=["a2a3"]) + cases("chips", config={"device_count": 2}))
@pytest.mark.parametrize("n", [3, 4])
@pytest.mark.runtime("host_build_graph")
def test_marked(st_platform, n):
    assert (st_platform, n) in [("a2a3sim", 3), ("a2a3sim", 4)]
""")  # fmt: skip
    done = scenes(".", *flags.split())
    assert verdicts(done) == dict.fromkeys(expected.split(), "passed")
    assert done.returncode == (0 if expected else 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "no file or folder nowhere"),
        (["."], "no test_*.py there"),
        ([EXAMPLE, "-p", "a2a3"], "use -p a2a3sim"),
        ([EXAMPLE, "-d", "3-1"], "not a list such as"),
        ([EXAMPLE, "--case", "small", "--case", "smal"], "no case is named smal"),
    ],
)
def test_bad_command_lines(scenes, words, message):
    done = scenes(*words)
    assert message in done.stdout
    assert done.returncode == 2


def test_logs_and_profiles(scenes, tmp_path):
    assert "scaling" not in scenes(EXAMPLE).stdout
    assert not list(tmp_path.iterdir())
    flags = ["--log-level", "info", "--enable-pmu", "--dump-args", "--enable-chip-swimlane"]
    done = scenes(*flags, EXAMPLE)
    assert "scaling 64 rows" in done.stdout
    (folder,) = tmp_path.glob("outputs/TestScale_small_*")
    assert f"profile: outputs/{folder.name}" in done.stdout
    assert {"profile.bin", "pmu.csv"} <= {file.name for file in folder.iterdir()}


def test_an_installed_simpler_is_neither_shadowed_nor_used(python, tmp_path):
    (tmp_path / "simpler").mkdir()
    (tmp_path / "simpler" / "__init__.py").write_text("print('installed')")
    assert python("-c", "import tilerun.scene.__main__, simpler").stdout == "installed\n"
    done = python("-m", "tilerun.scene", EXAMPLE)
    assert done.returncode == 0
    assert "installed" not in done.stdout


def test_a_scene_runs_as_a_script(python, scenes, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", scenes("--python-path").stdout.strip(), prepend=":")
    done = python(EXAMPLE / "test_scale.py", "-p", "a5sim", PYTHONDONTWRITEBYTECODE="1")
    assert "1 passed on a5sim" in done.stdout
    assert done.returncode == 0


def test_pytest_runs_scenes_when_asked(python, write, tmp_path):
    (tmp_path / "conftest.py").write_text("from simpler_setup import everything")
    (tmp_path / "test_plain.py").write_text(
        "import importlib.util\ndef test_plain(): assert not importlib.util.find_spec('simpler')"
    )
    write("test_broken.py", "1 / 0")
    write("test_all.py", """
class TestAll(Scale):
    CASES = cases("dies") + cases("lives", manual=True) + cases("board", platforms=["a2a3"])
    def test_run(self, st_platform, st_worker, request):
        if request.cases[0]["name"] == "dies":
            os.abort()
        super().test_run(st_platform, st_worker, request)
""")  # fmt: skip
    flags = ["--tilerun-scenes", "--platform", "cpu,a2a3sim", "--manual", "include", "-v"]
    done = python(
        "-m", "pytest", "-p", "pytest_tilerun", *flags, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
    assert "TestAll::lives[a2a3sim] PASSED" in done.stdout
    assert "CRASHED: " in done.stdout
    assert "4 failed, 3 passed, 2 skipped" in done.stdout
