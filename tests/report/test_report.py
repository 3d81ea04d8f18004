"""`tilerun report` and the exported files, on real runs."""

import base64
import csv
import json
import os
import random
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from browser import Browser

BUILD = Path(os.environ["TILERUN_BUILD"])
NAMES = ['a"b,c', "</script><b>&amp;", "=1+1\n\\", "größe\\xff"]
STORED = zlib.decompress(base64.b64decode(Path(__file__).with_name("version1.txt").read_text()))


def tilerun(*words):
    line = [BUILD / "bin/tilerun", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, errors="replace", check=False)


def profile(folder, platform, program, count, *flags):
    flags = ["-p", platform, "-t", 2, "-o", folder, "--enable-l2-swimlane=4", *flags]
    done = tilerun("run", *flags, "--", BUILD / "tests/report_programs", program, count)
    assert done.returncode == 0, done.stderr
    return tilerun("report", folder).stdout


@pytest.mark.parametrize("chip", ["cpu", "a2a3sim", "a5sim"])
@pytest.mark.parametrize("verdict", ["kernels", "dependencies", "scheduler", "submitter"])
def test_verdict(tmp_path, chip, verdict):
    if chip == "cpu" and verdict in ("kernels", "scheduler"):
        pytest.skip("on a loaded host these depend on when the workers get a core")
    count = 40 if chip == "cpu" or verdict in ("dependencies", "scheduler") else 400
    summary = profile(tmp_path, chip, verdict, count).replace("by the ", "by ")
    assert f"Verdict: limited by {verdict}" in summary


def test_names_stay_text_in_every_file(tmp_path):
    assert "4 tasks with" in profile(tmp_path, "a5sim", "names", 4, "--enable-pmu", "--dump-tensor")
    records = json.loads((tmp_path / "l2_perf_records.json").read_text())
    assert list(records["callable_id_to_name"].values()) == NAMES
    assert [task["fanout"] for task in records["tasks"]] == [[1], [2], [3], []]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {e["name"] for e in events if e.get("cat") == "kernel"} == set(NAMES)
    assert sum(e["ph"] == "s" for e in events) == sum(e["ph"] == "f" for e in events) == 3
    with (tmp_path / "pmu.csv").open(newline="") as file:
        cells = {row["kernel"] for row in csv.DictReader(file)}
    assert cells == {name.replace("=", "'=") for name in NAMES}
    drawn = subprocess.check_output(["dot", "-Tsvg", tmp_path / "graph.dot"], text=True)
    assert "&lt;/script&gt;&lt;b&gt;&amp;amp;" in drawn
    first = json.loads((tmp_path / "dump/manifest.json").read_text())["arguments"][0]
    assert (first["kernel"], first["dtype"]) == (NAMES[0], "bf16")
    assert np.load(tmp_path / "dump" / first["file"]).tolist() == [[0, 0], [1.5, 0], [0, 0]]


@pytest.mark.parametrize("chip", ["cpu", "a2a3sim"])
def test_blocked_kernels_on_two_ranks_never_overlap(tmp_path, chip):
    summary = profile(tmp_path, chip, "ranks", 1, "-d", "0-1")
    assert "2 ranks, level 4: 16 kernel calls" in summary
    assert "   blocked" in summary
    ends = {}
    for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
        if e["ph"] == "X":
            assert round(1000 * e["ts"]) >= ends.get((e["pid"], e["tid"]), 0)
            ends[e["pid"], e["tid"]] = round(1000 * (e["ts"] + e["dur"]))
    assert {process for process, _ in ends} == {1, 2}


def test_a_full_disk_is_an_error(tmp_path):
    (tmp_path / "profile.bin").write_bytes(STORED)
    (tmp_path / "trace.json.part").symlink_to("/dev/full")
    done = tilerun("report", tmp_path)
    assert done.returncode == 1
    assert "trace.json: No space left" in done.stderr
    assert not (tmp_path / "trace.json").exists()


def test_version_1_still_opens(tmp_path):
    (tmp_path / "profile.bin").write_bytes(STORED)
    assert "4 tasks on a5sim" in tilerun("report", tmp_path).stdout
    assert len(json.loads((tmp_path / "l2_perf_records.json").read_text())["tasks"]) == 4


def test_bad_files(tmp_path):
    newer = STORED[:8] + b"\2" + STORED[9:]
    cases = {STORED[:-16]: "killed", STORED[:99]: "truncated", b"{}": "not a", newer: "newer"}
    for data, words in cases.items():
        (tmp_path / "profile.bin").write_bytes(data)
        done = tilerun("report", tmp_path)
        assert done.returncode == 1
        assert words in done.stderr
    chance = random.Random(1)
    for _ in range(int(os.environ.get("TILERUN_TEST_ROUNDS", "100"))):
        data = bytearray(STORED)
        data[chance.randrange(len(data))] = chance.randrange(256)
        (tmp_path / "profile.bin").write_bytes(data)
        assert tilerun("report", tmp_path).returncode in (0, 1)


def test_page(tmp_path):
    profile(tmp_path, "a5sim", "names", 4)
    page = Browser(tmp_path / "chromium")
    try:
        page.open(tmp_path / "report.html")
        assert NAMES[1] in page.value("$('kernels').textContent")
        page.value("select(1)")
        place = """[xOf((tasks.start[1] + tasks.end[1]) / 2),
            $('lanes').getBoundingClientRect().top + topOf(rowOfLane[tasks.firstLane[1]]) + 7]"""
        x, y = page.value(place)
        page.mouse("mouseMoved", x, y)
        tip = page.value("$('tooltip').hidden ? '' : $('tooltip').textContent")
        assert tip.startswith(NAMES[1])
        assert f"1 producer{NAMES[0]}" in tip
        page.mouse("mouseWheel", x, y, deltaX=0, deltaY=-400)
        assert any(page.value("view.span < run.span / 2") for _ in range(600))
        assert page.value(place)[0] == pytest.approx(x, abs=4)
        page.press("]")
        assert page.value("$('selection').textContent").startswith(NAMES[2])
        page.press("c")
        assert page.value("$('matches').value") == "4 tasks"
        page.press("0")
        assert page.value("view.span === run.span")
    finally:
        page.close()
