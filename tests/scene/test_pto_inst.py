"""pto-inst.hpp: its instructions against NumPy, and what it says of a kernel that is wrong."""

import shutil
from pathlib import Path

import pytest

SCENE = Path(__file__).with_name("scenes") / "instructions"
SEVERAL = (
    "TLOAD(placed<Tile<TileType::Vec, float, 8, 8, BLayout::ColMajor>>(0x5000), "
    "GlobalTensor<float, Shape<1, 1, 2, 8, 4>, Stride<1, 1, 64, 1, 8>, Layout::DN>(x))"
)


@pytest.mark.parametrize(("platform", "count"), [("cpu", 4), ("a2a3sim", 3), ("a5sim", 4)])
def test_every_instruction_matches_numpy(scenes, platform, count):
    done = scenes(SCENE, "-p", platform)
    assert f"\n{count} passed on {platform}" in done.stdout, done.stdout
    assert "warning" not in done.stdout


@pytest.mark.parametrize(
    ("scene", "old", "new", "words"),
    [
        ("Cube", "STEP(TMATMUL(c,", "(TMATMUL(c,", ["race", "{line}", "PIPE_M, PIPE_FIX"]),
        ("Cube", "TMOV(left, a);", "TMOV(TileLeft<float, N, N>(), a);", ["{line}", "TASSIGN it"]),
        ("Cube", "TMOV(left, a);", "TPOW(left, a, a, a);", ["{line}", "TPOW", "UNSUPPORTED"]),
        ("Vector", "ADD, r, column, a", "SUB, r, column, a", ["{line}", "first source"]),
        ("Vector", "MUL, r, a, blocks", "MUL, r, a, b", ["{line}", "32 bytes a row"]),
        ("Vector", "TLOAD(by_columns, rows_at(x, 3, 1, 1))", SEVERAL, ["{line}", "several DN"]),
        ("Mixed", "order(PIPE_MTE2, PIPE_V);", "", ["race", "MTE2, writes UB bytes 4096"]),
        ("Mixed", "(FFTS_MODE_VAL, STORED)", "(FFTS_MODE_VAL, 7)", ["waits at", "mixed.cpp"]),
        ("Mixed", "sync(PIPE_FIX,", "sync(PIPE_MTE2,", ["race", "argument 1"]),
        ("Mixed", "BYTES, 2>", "BYTES / 2, 2>", ["overrun the slot's 2048 bytes"]),
    ],
)
def test_a_fault_is_named(scenes, tmp_path, scene, old, new, words):
    source = Path(shutil.copytree(SCENE, tmp_path / "scene"), f"{scene.lower()}.cpp")
    before, found, after = source.read_text().partition(old)
    assert found
    source.write_text(before + new + after)
    line = f"{source.name}:{len(before.splitlines())}"
    done = scenes(source.parent, "--case", f"Test{scene}::")
    assert done.returncode == 1
    for word in words:
        assert word.format(line=line) in done.stdout, done.stdout
