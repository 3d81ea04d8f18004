"""Kernels that poll, signal and copy between ranks, and the checking of their plain accesses."""

from pathlib import Path

import pytest

POLLS = Path(__file__).with_name("scenes") / "polls"
COPIES = POLLS.with_name("copies")


def site(comment):
    lines = (POLLS / "meet.cpp").read_text().splitlines()
    return f"meet.cpp:{next(n for n, line in enumerate(lines, 1) if line.endswith(comment))}"


@pytest.mark.parametrize("platform", ["cpu", "a2a3sim"])
def test_polls_let_other_cores_run_or_end_in_a_hang(scenes, platform):
    done = scenes("-p", platform, POLLS)
    assert "6 passed, 1 hang" in done.stdout, done.stdout
    assert 'kernel "meet"' in done.stdout
    assert site("// the poll") in done.stdout


def test_plain_stores_are_checked_on_request(scenes):
    done = scenes("--check-pointers", "--case", "overlap", "--case", "volatile", POLLS)
    assert "1 passed" in done.stdout, done.stdout
    assert f"{site('// the race')}  a plain store writes" in done.stdout


@pytest.mark.parametrize("platform", ["cpu", "a5sim"])
def test_ranks_copy_in_every_way(scenes, platform):
    done = scenes("-p", platform, COPIES)
    assert done.returncode == 0, done.stdout
    assert "1 passed" in done.stdout
    assert "warning" not in done.stdout
