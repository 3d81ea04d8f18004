"""Checks that every include follows the order of the layers in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh", ".def", ".S"}
ROWS = re.findall(r"^\| `(\S+)/` \|(.*)", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
LAYERS = [ROOT / folder for folder, _ in ROWS]
PUBLIC = LAYERS[0]
ON_PUBLIC_ALONE = {ROOT / folder for folder, job in ROWS if "public API alone" in job}


def layer_of(path: Path) -> Path | None:
    return next((layer for layer in LAYERS if path.is_relative_to(layer)), None)


def may_include(layer: Path, other: Path | None) -> bool:
    if layer in ON_PUBLIC_ALONE:
        return other in (PUBLIC, layer)
    return other in LAYERS[: LAYERS.index(layer) + 1]


def faults_in(source: Path) -> Iterator[str]:
    name, layer = source.relative_to(ROOT), layer_of(source)
    if layer is None:
        yield f"{name}: its folder is not among the layers in docs/architecture.md"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if included := re.match(r'\s*#\s*include\s*["<](.*?)[">]', line):
            folders = (source.parent, ROOT / "include", ROOT / "src", ROOT)
            places = ((folder / included[1]).resolve() for folder in folders)
            header = next((place for place in places if place.is_file()), None)
            if header and not may_include(layer, layer_of(header)):
                yield f"{name}:{number}: this layer may not include {header.relative_to(ROOT)}"


def main() -> None:
    tops = {ROOT / layer.relative_to(ROOT).parts[0] for layer in LAYERS}
    sources = sorted(path for top in tops for path in top.rglob("*") if path.suffix in SOURCES)
    if faults := [fault for source in sources for fault in faults_in(source)]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
