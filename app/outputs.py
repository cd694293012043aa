"""Files that a command writes for its user."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from app.errors import UserError
from datamodules.files import atomic_write, is_writable


def checked_output(name: str, suffixes: Collection[str]) -> Path:
    """Call this before the work."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UserError(f"--output must end in {' or '.join(suffixes)}, and {path} does not")
    if path.is_dir() or not is_writable(path.parent):
        raise UserError(f"cannot write {path}")
    return path


@contextmanager
def text_output(path: Path) -> Iterator[TextIO]:
    """The file appears whole, or not at all."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.writer(file)
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(map(_as_text, row))
        writer.writerow(map(_as_text, row.values()))
