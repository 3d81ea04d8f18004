"""Compares the stubs with the extension."""

import ast
import inspect
from pathlib import Path

import tilerun as tr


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
