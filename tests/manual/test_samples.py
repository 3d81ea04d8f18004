"""Builds and runs the manual's samples, and follows its links. run_commands.py has the shell's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import PAGES, ROOT, samples, samples_in

import tilerun as tr

COMMAND = Path(os.environ["TILERUN_BUILD"], "bin/tilerun")
PYTHON_PAGES = [ROOT / "docs/python.md", ROOT / "docs/decode.md"]
# The tests build these and run them.
PROGRAMS = [
    *(path for path in ROOT.glob("examples/**/*") if path.suffix in (".c", ".h", ".cu")),
    ROOT / "tests/test_manual.c",
    ROOT / "tests/mpi/manual.c",
]


def each(found):
    return [pytest.param(text, id=page.stem) for page, text in found]


def bare(code):
    return re.sub(r"/\*.*?\*/|\s", "", code, flags=re.DOTALL)


C_SAMPLES = [found for found in samples_in("c") if found[0] not in PYTHON_PAGES]
WHOLE = [found for found in C_SAMPLES if "int main(" in found[1]]


@pytest.mark.parametrize("text", each(WHOLE))
def test_a_whole_c_program_runs_everywhere(text, tmp_path):
    (tmp_path / "main.c").write_text(text)
    flags = ["-std=c11", "-Wall", "-Werror", f"-I{tr.INCLUDE_DIR}", f"-L{tr.LIB_DIR}"]
    libraries = ["-ltilerun", "-lm", f"-Wl,-rpath,{tr.LIB_DIR}"]
    subprocess.run(["cc", *flags, "main.c", *libraries], cwd=tmp_path, check=True)
    for platform in ("cpu", "a2a3sim", "a5sim"):
        subprocess.run([COMMAND, "run", "-p", platform, tmp_path / "a.out"], check=True)


@pytest.mark.parametrize("text", each(found for found in C_SAMPLES if found not in WHOLE))
def test_every_piece_of_c_is_part_of_a_tested_program(text):
    programs = [bare(path.read_text()) for path in PROGRAMS]
    for piece in re.split(r"\n\n|/\* \.\.\..*", text):
        assert any(bare(piece) in program for program in programs), (
            f"put this in tests/test_manual.c, as the manual has it:\n{piece}"
        )


@pytest.mark.parametrize("text", each(samples_in("mlir")))
def test_a_pto_kernel_passes_the_checker(text, tmp_path):
    (tmp_path / "k.pto").write_text(text)
    subprocess.run([COMMAND, "check", "--enable-insert-sync", tmp_path / "k.pto"], check=True)


def run_python(page, **names):
    for _, text in samples_in("python", [ROOT / page]):
        exec(text, names)
    return names


def test_the_python_page(tmp_path, monkeypatch, rt):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests/pto/axpy.pto", tmp_path)
    for _, text in samples_in("c", [ROOT / "docs/python.md"]):
        Path(re.match(r"/\* (\S+) \*/", text)[1]).write_text(text)
    run_python("docs/python.md")["test_scale"](rt)


def test_the_decoding_page(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/decode")
    from random_model import write_model

    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 99, "num_hidden_layers": 1}
    write_model(tmp_path, {"model_type": "llama", "num_attention_heads": 2, **sizes}, np.float32, 1)
    rows = []

    def sample(row):
        rows.append(row.copy())
        return int(row.argmin())

    run_python("docs/decode.md", name=tmp_path, sample=sample)
    assert np.shape(rows) == (20, 99)
    assert len(np.unique(rows, axis=0)) == 20


def test_no_sample_is_left_out():
    for page in PAGES:
        tested = {"", "mermaid", "sh", "c", "mlir"} | (
            {"python"} if page in PYTHON_PAGES else set()
        )
        assert {language for language, _ in samples(page)} <= tested, page


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
