"""The report's table, for people and for programs."""

import re
from collections.abc import Iterator
from typing import Any

from app.report.groups import Group
from app.report.runs import Problem

FIELDS = (
    *("experiment", "state", "data", "split", "images", "seeds", "error", "interval_95", "error_single_pass"),
    *("passes", "published_error", "published_passes", "parameters", "train_seconds", "comparison"),
)
LONG_LABEL = 60
NOTE = "Errors are means over seeds, ± a 95% interval. Each is compared with the lowest on the same images."


def cells(group: Group) -> dict[str, str]:
    run = group.first
    return {
        "#": str(group.number),
        "Experiment": group.label,
        "Data": f"{run.data} {run.split}",
        "Seeds": str(len(group.runs)),
        "Error": f"{group.mean:.2%}" + ("" if group.interval is None else f" ± {group.interval:.2%}"),
        "Passes": str(run.figure("passes") or ""),
        "Single pass": "" if group.single_pass is None else f"{group.single_pass:.2%}",
        "Published": "{:.2%} ({}-pass)".format(*run.published) if run.published else "",
        "Parameters": f"{run.parameters:,}",
        "Training": f"{group.seconds:,.0f} s",
        "Comparison": group.verdict,
    }


def grid(groups: list[Group]) -> list[list[str]]:
    """The header and the rows, without empty columns."""
    rows = [cells(group) for group in groups]
    header = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    return [header, *([row[name] for name in header] for row in rows)] if rows else []


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _problem(problem: Problem) -> str:
    return _printable(f"{problem.state}: {problem.path}: {problem.detail}")


def terminal(groups: list[Group], problems: list[Problem]) -> str:
    rows = [list(map(_printable, row)) for row in grid(groups)]
    if any(len(group.label) > LONG_LABEL for group in groups):  # or the figures would be off the screen
        rows = [[number, *figures, label] for number, label, *figures in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, NOTE if groups else "No run has a result.", *map(_problem, problems)])


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$!@])", r"\\\1", _printable(text))


def markdown(groups: list[Group], problems: list[Problem]) -> str:
    rows = grid(groups)
    lines = [f"| {' | '.join(map(_escaped, row))} |" for row in rows]
    if lines:
        lines[1:] = ["|---" * len(rows[0]) + "|", *lines[1:], "", NOTE, ""]
    return "\n".join([*lines, *(f"- {_escaped(_problem(problem))}" for problem in problems), ""])


def records(groups: list[Group], problems: list[Problem]) -> Iterator[dict[str, Any]]:
    """Errors are from 0 to 1 here."""
    for group in groups:
        run = group.first
        values = (
            *(group.label, "finished", run.data, run.split, run.count, len(group.runs), group.mean, group.interval),
            *(group.single_pass, run.figure("passes"), *(run.published or (None, None)), run.parameters),
            *(group.seconds, group.verdict),
        )
        yield dict(zip(FIELDS, values, strict=True))
    for problem in problems:
        yield dict.fromkeys(FIELDS) | {"experiment": str(problem.path), "state": problem.state}
