"""Runs the samples of docs/python.md in order, and compares the stubs with the extension."""

import ast
import inspect
import re
import shutil
from pathlib import Path

import tilerun as tr

ROOT = Path(__file__).parents[2]


def test_the_samples(tmp_path, monkeypatch, rt):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests/pto/axpy.pto", tmp_path)
    manual = (ROOT / "docs/python.md").read_text()
    for text, name in re.findall(r"```c\n(/\* (\S+) \*/.*?)```", manual, re.DOTALL):
        Path(name).write_text(text)
    names = {}
    for sample in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(sample, names)
    names["test_scale"](rt)


def test_the_stubs_name_every_method_and_parameter():
    stubs = ast.parse(Path(tr.__file__).with_name("_native.pyi").read_text())
    base = next(node for node in stubs.body if getattr(node, "name", "") == "RuntimeBase")
    declared = {method.name: method.args for method in base.body}
    actual = {n: m for n, m in vars(tr._native.RuntimeBase).items() if not n.startswith("__")}
    assert declared.keys() == actual.keys()
    for name, method in actual.items():
        if getattr(method, "__text_signature__", None):
            parameters = {n.arg for n in ast.walk(declared[name]) if isinstance(n, ast.arg)}
            assert parameters == set(inspect.signature(method).parameters), name
