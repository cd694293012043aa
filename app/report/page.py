"""The report as one HTML page, with no script and nothing to fetch."""

import base64
import io
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from app import mistakes
from app.report import plots, tables
from app.report.groups import Group
from app.report.runs import Problem

PLOTTED = 10  # groups on each data set, one for each colour
DETAILED = 20
DAMAGE = (OSError, ValueError, KeyError, TypeError, IndexError)


def _address(picture: Figure | Image.Image) -> str:
    file = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(file, format="png", dpi=110)
    else:
        picture.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _or_none(make: Callable[..., Any], *args: Any) -> Any:
    """The page says where a damaged run costs it a picture."""
    try:
        made = make(*args)
        return _address(made) if isinstance(made, Figure) else made
    except DAMAGE:
        return None


def _mistakes(group: Group) -> list[dict[str, str]]:
    run = group.first
    worst, classes = run.figure("worst_mistakes"), run.result["data"]["classes"]
    images = mistakes.read(run.folder.mistakes, len(worst)) if worst else []
    return [
        {"image": _address(image), "label": classes[mistake["label"]], "answer": classes[mistake["answer"]]}
        | {"file": Path(mistake.get("file", "")).name}
        for image, mistake in zip(images, worst, strict=True)
    ]


def render(groups: list[Group], problems: list[Problem]) -> str:
    arenas = [list(same)[:PLOTTED] for _, same in itertools.groupby(groups, lambda group: group.arena)][:DETAILED]
    evaluated = [
        group for rank in itertools.zip_longest(*arenas) for group in rank if group and group.first.figure("count")
    ]
    detailed = sorted(evaluated[:DETAILED], key=lambda group: group.number)
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings(action="ignore"):  # such as a missing glyph
        content = {
            "overviews": [(same, _or_none(plots.overview, same)) for same in arenas],
            "details": [(group, _or_none(plots.details, group), _or_none(_mistakes, group)) for group in detailed],
        }
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    colours = [to_hex(f"C{n}") for n in range(PLOTTED)]
    return template.render(
        **content, groups=groups, table=tables.grid(groups), note=tables.NOTE, problems=problems, colours=colours
    )
