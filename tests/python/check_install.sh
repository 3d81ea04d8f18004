#!/usr/bin/env bash
# Installs the package into a fresh environment, and uses it from outside the checkout.
# usage: check_install.sh [wheel|source|git]      (`git` installs the last commit)
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export TILERUN_CACHE=$scratch/cache PIP_DISABLE_PIP_VERSION_CHECK=1
python3 -m venv "new env"
PATH="$scratch/new env/bin:$PATH"

case ${1:-wheel} in
wheel)
    pip wheel --quiet --no-deps "$checkout"
    pip install --quiet pytest tilerun-*.whl
    ;;
source) pip install --quiet pytest "$checkout" ;;
git) pip install --quiet pytest "git+file://$checkout" ;;
*)
    echo "usage: $0 [wheel|source|git]" >&2
    exit 2
    ;;
esac

cat >test_installed.py <<'PYTHON'
import re
from pathlib import Path

import numpy as np
import tilerun as tr

def test_a_kernel(rt):
    kernels = tr.compile_c("""#include <tilerun/tile.h>
        void answer(tr_ctx *k) { *(double *)tr_arg_tensor(k, 0)->data = 42; }""")
    out = np.zeros(1)
    rt.submit(kernels.answer, tr.Out(out))
    assert rt.read(out) == 42

def test_the_libraries_are_the_bundled_ones():
    loaded = re.findall(r"/.*/lib(?:sleef|tilerun).*", Path("/proc/self/maps").read_text())
    assert {Path(path).parent for path in loaded} == {tr.LIB_DIR.resolve()}
    assert len(set(loaded)) == 2
    assert (tr.LIB_DIR.parent / "py.typed").exists()
PYTHON

pytest -q --platform cpu,a2a3sim,a5sim
python -m tilerun.scene "$checkout/examples/scene"
tilerun run --enable-l2-swimlane -o profile -- python -m tilerun.demo
tilerun report profile | grep attention_qk
