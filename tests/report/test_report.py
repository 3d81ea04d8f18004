"""`tilerun report` and the exported files, on real runs."""

import base64
import csv
import json
import os
import random
import struct
import subprocess
import sys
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


@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.parametrize("verdict", ["kernels", "dependencies", "scheduler", "submitter"])
def test_lower_levels_say_what_they_guess(tmp_path, level, verdict):
    count = 40 if verdict in ("dependencies", "scheduler") else 400
    summary = profile(tmp_path, "a2a3sim", verdict, count, f"--enable-l2-swimlane={level}")
    line = next(line for line in summary.splitlines() if line.startswith("Verdict"))
    assert verdict in line or (verdict, level) == ("submitter", 1)  # which looks like a chain
    is_known = verdict == "kernels" or (verdict == "dependencies" and level >= 2)
    assert ("a guess" not in line) == is_known


@pytest.mark.parametrize("chip", ["cpu", "a5sim"])
def test_the_critical_path_runs_through_waits(tmp_path, chip):
    assert "  5 tasks with" in profile(tmp_path, chip, "waits", 20)
    assert (tmp_path / "graph.dot").read_text().count("color=red") == 5
    assert "  1 task with" in profile(tmp_path, chip, "waits", 20, "--enable-l2-swimlane=3")


def test_each_runtime_is_reported_and_the_folder_may_have_any_name(tmp_path):
    folder = tmp_path / "a 'b' \"%s\" [*]\né"
    twice = ["sh", "-c", '"$0" names 3 && "$0" names 5', BUILD / "tests/report_programs"]
    done = tilerun("run", "-o", folder, "--enable-l2-swimlane", "--", *twice)
    first, second = done.stdout.split("\nRun 2\n")
    assert "Profile of 3 tasks" in first
    assert "Profile of 5 tasks" in second
    assert (folder / "run2/report.html").exists()
    assert "Run 2" not in profile(folder, "cpu", "names", 1)


def test_a_dump_behind_a_link_is_replaced_too(tmp_path):
    folder, elsewhere = tmp_path / "profile", tmp_path / "elsewhere"
    profile(folder, "cpu", "names", 1, "--dump-tensor")
    (folder / "dump").rename(elsewhere)
    (folder / "dump").symlink_to(elsewhere)
    written = {file: file.read_bytes() for file in elsewhere.glob("*.npy")}
    for file in elsewhere.iterdir():
        file.write_text("stale")
    profile(folder, "cpu", "names", 1, "--dump-tensor")
    assert written
    assert all(file.read_bytes() != b"stale" for file in elsewhere.iterdir())


def test_seeds_leave_the_last_profile(tmp_path):
    assert "with seed 2," in profile(tmp_path, "a5sim", "names", 4, "--seeds", 3)
    assert not (tmp_path / "run2").exists()


def test_every_seed_can_be_interrupted():
    shows_mask = ["grep", "-h", "SigBlk", "/proc/self/status"]
    script = (
        f"import os; os.system('{BUILD}/tests/report_programs'); os.execvp('grep', {shows_mask})"
    )
    done = tilerun("run", "-p", "a5sim", "--seeds", 2, "--", sys.executable, "-Sc", script)
    first, second = done.stdout.splitlines()
    assert first == second


def test_a_program_without_a_profile_keeps_its_status(tmp_path):
    done = tilerun("run", "-o", tmp_path, "--enable-l2-swimlane", "--", "true")
    assert done.returncode == 0
    assert "no profile was written" in done.stderr


def test_a_run_that_is_killed_is_reported(tmp_path):
    program = [BUILD / "tests/report_programs", "spins", 14]
    done = tilerun("run", "-o", tmp_path, "--enable-l2-swimlane", "--", *program)
    assert done.returncode == 128 + 15
    assert "14 kernel calls" in done.stdout
    assert "a signal ended the program: Terminated" in done.stdout
    assert "task 14  spin  " in done.stdout
    assert "only the kernels that finished" in done.stdout


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ((4, 3, 0, 7), "3 of 7 records of blocks were dropped"),
        ((4, 0, 2, 6), "dispatch-before-completion invariant: 2 slots of blocks"),
        ((4, 0, 0, 5), "counts of blocks do not add up"),
    ],
)
def test_drops_and_mismatches_are_told_apart(tmp_path, counts, words):
    full_blocks = 9
    sound = struct.pack("<5Q", full_blocks, 4, 0, 0, 4)
    unsound = struct.pack("<5Q", full_blocks, *counts)
    (tmp_path / "profile.bin").write_bytes(STORED.replace(sound, unsound))
    assert words in tilerun("report", tmp_path).stdout
    notes = json.loads((tmp_path / "l2_perf_records.json").read_text())["notes"]
    assert len(notes) == 2
    assert words in notes[1]
    assert '"incomplete":1' in (tmp_path / "report.html").read_text()


def test_arrows_join_the_slices_of_their_tasks(tmp_path):
    profile(tmp_path, "a2a3sim", "names", 50)
    text = (tmp_path / "trace.json").read_text()
    assert '\\\\"' not in text  # Perfetto would refuse the whole file
    assert "<b>" in text  # and would show \u003c as it is
    events = json.loads(text)["traceEvents"]
    kernels = [e for e in events if e.get("cat") == "kernel"]

    def task_at(end):
        on_track = (e for e in kernels if e["tid"] == end["tid"])
        (task,) = (e["args"]["task"] for e in on_track if 0 <= end["ts"] - e["ts"] < e["dur"])
        return task

    starts = {e["id"]: task_at(e) for e in events if e["ph"] == "s"}
    arrows = [(starts[e["id"]], task_at(e)) for e in events if e["ph"] == "f"]
    assert arrows == [(task, task + 1) for task in range(49)]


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


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


def test_page(tmp_path, page):
    profile(tmp_path, "a5sim", "names", 4)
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


def test_search(tmp_path, page):
    profile(tmp_path, "a5sim", "names", 12)
    page.open(tmp_path / "report.html")
    for query, found in {"programs.c:": 12, "zzz": 0, "#7": 1, "</SCRIPT>": 3}.items():
        page.press("Escape")
        page.press("/")
        page.call("Input.insertText", text=query)
        assert page.value("$('matches').value").startswith(f"{found} task")
    for task in (1, 5, 9, 1):
        page.press("Enter")
        assert page.value("picked.selected") == task


# A clock would measure the machine's load, so this counts the slices that a frame looks at.
LOOKS_PER_PIXEL = """[1, 30, 1e3, 1e5].map((factor) => {
    let looks = 0;
    const counted = (array) => new Proxy(array, {get: (a, key) => (looks++, a[key])});
    const own = lanes.flatMap((lane) => [lane.slices, lane.marked]).filter(Boolean);
    const plain = own.map((slices) => ({...slices}));
    for (const s of own) Object.assign(s, {start: counted(s.start), end: counted(s.end)});
    show(run.span / 3, run.span / factor);
    draw();
    own.forEach((slices, i) => Object.assign(slices, plain[i]));
    return looks / plotWidth() / lanes.filter((lane) => lane.slices.count).length;
})"""


def test_a_frame_of_100000_tasks_costs_by_its_pixels(tmp_path, page):
    profile(tmp_path, "cpu", "names", 100_000, "-t", 1)
    page.open(tmp_path / "report.html")
    assert page.value("$('about').textContent").startswith("100,000 tasks")
    for key in ("Escape", "n", "c"):
        page.press(key)
        assert 0 < max(page.value(LOOKS_PER_PIXEL)) < 40  # each slice once would be over 200
    assert page.value("$('matches').value") == "100,000 tasks"
