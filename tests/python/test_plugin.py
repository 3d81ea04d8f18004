"""The pytest plugin, on projects of its own."""

import os
import subprocess
import sys

import pytest


@pytest.fixture
def project(tmp_path):
    def run(files, *args):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "pytest_tilerun", "-v", *args],
            cwd=tmp_path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout

    return run


def test_one_command_covers_platforms_seeds_and_profiles(project, lib, tmp_path):
    tests = f"""
import numpy as np, tilerun as tr
lib = tr.load({str(lib.path)!r})
def test_race(rt):
    x = np.ones((8, 64), np.float32)
    rt.submit(lib.kernel("twice", manual_sync=True), tr.In(x), tr.Out(x))
def test_ranks(run_ranks):
    assert run_ranks(lambda rt: rt.rank) == [0, 1]
"""
    flags = "--platform cpu,a2a3sim --platform=a5sim --device 0-1 --seed 5 --seeds 2 --output out"
    profiling = "--enable-pmu --enable-chip-swimlane 2 --dump-tensor test_k.py"
    output = project({"test_k.py": tests}, *flags.split(), *profiling.split())
    assert "test_race[cpu] PASSED" in output
    assert "test_race[a5sim-seed6] FAILED" in output
    assert "TILERUN_SEED=6" in output
    assert "4 failed, 6 passed in" in output
    assert len(list(tmp_path.glob("out/*test_race*/profile.bin"))) == 5


def test_another_project_keeps_its_options_and_fixtures(project):
    files = {
        "conftest.py": """
import pytest
def pytest_addoption(parser):
    parser.addoption("--platform")
    parser.addoption("--seed", type=float)
@pytest.fixture
def rt():
    return "theirs"
""",
        "inner/conftest.py": """
def pytest_addoption(parser):
    parser.addoption("--device", default=3)
""",
        "inner/test_theirs.py": """
import sys
def test_options(request, rt):
    option = request.config.option
    assert (option.platform, option.seed, option.device, rt) == ("moon", 0.5, 3, "theirs")
    assert not {"tilerun", "numpy"} & set(sys.modules)
""",
    }
    assert "1 passed" in project(files, "--platform", "moon", "--seed=0.5")
