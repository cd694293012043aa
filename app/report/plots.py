"""The report's figures. A group has one colour and one number in all of them."""

import csv
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator, PercentFormatter

from app.report.groups import Group

CURVES_PER_GROUP = 5
MAX_NAMED_CLASSES = 25
STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def _learning_curves(axes: Axes, groups: list[Group], name: str, scale: float) -> None:
    for colour, group in enumerate(groups):
        for run in group.runs[:CURVES_PER_GROUP]:
            with suppress(OSError, ValueError, KeyError, TypeError, csv.Error):  # the result stands without its log
                if points := run.curve(name):
                    steps, values = np.array(points).T
                    axes.plot(steps, scale * values, color=f"C{colour}", linewidth=1, marker="." * (len(points) < 9))
    if not axes.lines:
        axes.text(0.5, 0.5, "not logged", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
    elif any(np.max(line.get_ydata()) > 0 for line in axes.lines):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(_Plain(minor_thresholds=(2, 0.6)))


class _Plain(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def overview(groups: list[Group]) -> Figure:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    (loss, validation), (passes, cost) = figure.subplots(2, 2)
    _learning_curves(loss, groups, "train/loss", 1)
    _learning_curves(validation, groups, "val/error", 100)
    for colour, group in enumerate(groups):
        if group.first.figure("error_by_passes"):
            errors = np.mean([run.figure("error_by_passes") for run in group.runs], axis=0)
            passes.plot(np.arange(len(errors)) + 1, errors, color=f"C{colour}", marker="." * (len(errors) < 30))
        cost.errorbar(
            group.seconds, group.mean, group.interval, color=f"C{colour}", marker="o", label=f"#{group.number}"
        )
    loss.set(title="Training loss, by seed", xlabel="step")
    validation.set(title="Validation error (%), by seed", xlabel="step")
    passes.set(title="Error by ensemble size", xlabel="passes")
    cost.set(
        title="Error against training time, with 95% intervals", xlabel="seconds", xlim=(0, 1.1 * cost.get_xlim()[1])
    )
    passes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for axes in passes, cost:
        axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=10, frameon=False)
    return figure


def details(group: Group) -> Figure:
    """For the first seed."""
    run, figure = group.first, Figure(figsize=(11, 4.6), layout="constrained")
    confusion, reliability = figure.subplots(1, 2)
    counts, classes = np.array(run.figure("confusion")), [str(name)[:18] for name in run.result["data"]["classes"]]
    wrong = counts - np.diag(np.diag(counts))
    most = max(1, wrong.max())
    confusion.imshow(wrong, cmap="Reds", vmin=0, vmax=most)
    confusion.set(title="Confusion matrix, with mistakes shaded", xlabel="answer", ylabel="true class")
    if len(classes) <= MAX_NAMED_CLASSES:
        confusion.set_xticks(range(len(classes)), classes, rotation=90 * (max(map(len, classes)) > 2))
        confusion.set_yticks(range(len(classes)), classes)
    for (i, j), count in np.ndenumerate(counts) if len(classes) <= 12 else ():
        if count:
            shade = "white" if wrong[i, j] > 0.6 * most else "black"
            confusion.text(j, i, str(count), ha="center", va="center", fontsize=7, color=shade)

    images, accuracy, confidence = np.array(
        [[entry[key] for key in ("count", "accuracy", "confidence")] for entry in run.figure("reliability")]
    ).T
    reliability.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    reliability.scatter(confidence, accuracy, 8 + 300 * np.sqrt(images / images.sum()), alpha=0.7)
    title = f"Reliability (calibration error {run.figure('calibration_error'):.3f})"
    reliability.set(title=title, xlabel="confidence; larger dots hold more images", ylabel="accuracy", aspect=1)
    return figure
