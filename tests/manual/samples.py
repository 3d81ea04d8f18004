"""The fenced samples of the README and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def samples(page):
    """Pairs of a language and a text. Printed output has no language."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def samples_in(language, pages=PAGES):
    return [(page, text) for page in pages for kind, text in samples(page) if kind == language]
