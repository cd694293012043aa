"""Puts the tables between their markers in the docs, and each result in its config's header."""

import re
from pathlib import Path

import configs
from benchmarks.timing import markdown
from results.records import FOLDER
from results.tables import TABLES, result_lines

PAGES = [FOLDER.parent / "README.md", FOLDER.parent / "docs" / "results.md"]
BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _filled(block: re.Match[str]) -> str:
    return block[1] + "".join(f"{line}\n" for line in markdown(TABLES[block[2]]())) + block[3]


def expected() -> dict[Path, str]:
    """Each file as it should be."""
    texts, lines = {page: BLOCK.sub(_filled, page.read_text("utf-8")) for page in PAGES}, result_lines()
    for path in sorted((configs.FOLDER / "fast").glob("*.yaml")):
        line = f"# Result: {lines.get(f'fast/{path.stem}', 'not run.')}"
        texts[path] = re.sub(r"^# Result: .*", line, path.read_text("utf-8"), flags=re.MULTILINE)
    return texts
