"""What it costs to submit a task of three tensors from Python.

Each figure is the median of several rounds. It includes the Python loop and the wait at the end,
and every round's result is checked. Run it with PYTHONPATH=BUILD/python, or with tilerun installed.
"""

import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tilerun as tr
from tilerun import In, InOut

TASKS, ROUNDS, ROWS, TARGET_NS = 20_000, 9, 1000, 1000

LIBRARY = tr.compile_c("""
    #include <tilerun/kernel.h>
    void add_product(tr_ctx *k) {
        const float *a = tr_arg_tensor(k, 0)->data, *b = tr_arg_tensor(k, 1)->data;
        *(float *)tr_arg_tensor(k, 2)->data += *a * *b;
    }
""")

Arrays = list[Any]
Case = Callable[[tr.Runtime, Arrays], None]


def tagged(rt: tr.Runtime, arrays: Arrays) -> None:
    kernel, (a, b, c) = LIBRARY.add_product, arrays
    for _ in range(TASKS):
        rt.submit(kernel, In(a), In(b), InOut(c))


def declared(rt: tr.Runtime, arrays: Arrays) -> None:
    kernel, (a, b, c) = LIBRARY.kernel("add_product", In, In, InOut), arrays
    for _ in range(TASKS):
        rt.submit(kernel, a, b, c)


def sliced(rt: tr.Runtime, arrays: Arrays) -> None:
    kernel, (a, b, c) = LIBRARY.add_product, arrays
    for _ in range(TASKS // ROWS):
        for row in range(ROWS):
            rt.submit(kernel, In(a[row]), In(b[row]), InOut(c[row]))


def waited(rt: tr.Runtime, arrays: Arrays) -> None:
    kernel, (a, b, c) = LIBRARY.add_product, arrays
    for _ in range(TASKS):
        rt.submit(kernel, In(a), In(b), InOut(c))
        rt.wait()


def time_round(rt: tr.Runtime, case: Case, wrap: Callable[[Any], Any]) -> float:
    arrays = [np.full((ROWS, 16), value, np.float32) for value in (1, 2, 0)]
    wrapped = [wrap(array) for array in arrays]
    start = time.perf_counter_ns()
    case(rt, wrapped)
    rt.wait()
    elapsed = time.perf_counter_ns() - start
    if arrays[2].sum() != 2 * TASKS:
        raise SystemExit(f"{case.__name__}: wrong result")
    return elapsed / TASKS


def main() -> None:
    kinds: dict[str, Callable[[Any], Any]] = {"Tensor": tr.Tensor, "NumPy": np.asarray}
    if importlib.util.find_spec("torch"):
        kinds["PyTorch"] = importlib.import_module("torch").from_numpy
    cases = {
        "In(a), In(b), InOut(c)": tagged,
        "declared parameters": declared,
        "three new slices a task": sliced,
        "a wait after each task": waited,
    }
    with tr.Runtime("cpu") as rt:
        print(f"Python, ns a task on {rt.stats.threads} threads; a submit's target is {TARGET_NS}")
        print(f"{'':26}" + "".join(f"{kind:>9}" for kind in kinds))
        for name, case in cases.items():
            rounds = [
                [time_round(rt, case, wrap) for wrap in kinds.values()] for _ in range(ROUNDS)
            ]
            medians = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:26}" + "".join(f"{ns:9.0f}" for ns in medians))


if __name__ == "__main__":
    main()
