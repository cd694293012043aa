"""Groups the seeds of each experiment, and says which differences are larger than the noise."""

import json
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from app.report.intervals import difference_interval, mean_interval
from app.report.runs import Run

MAX_LABEL_SETTINGS = 6


@dataclass
class Group:
    runs: list[Run]
    number: int = 0
    label: str = ""
    verdict: str = ""

    def __post_init__(self) -> None:
        self.runs.sort(key=lambda run: run.seed)
        self.first, self.errors = self.runs[0], [run.error for run in self.runs]
        self.mean, self.seconds = statistics.fmean(self.errors), statistics.fmean(run.seconds for run in self.runs)
        single = [run.single_pass for run in self.runs if run.single_pass is not None]
        self.single_pass = statistics.fmean(single) if single else None
        self.interval = mean_interval(self.errors)

    @property
    def arena(self) -> tuple[str, str, int, str]:
        """Groups are compared only on the same images."""
        run = self.first
        held_out = [run.experiment.get(f"data.val_{key}") for key in ("split", "per_class")] * (run.split == "val")
        return run.data, run.split, run.count, f"{run.experiment.get('data content')} {held_out}"


def _verdict(group: Group, best: Group) -> str:
    if group is best:
        return "lowest error"
    gap, noise = group.mean - best.mean, difference_interval(group.errors, best.errors)
    if noise is None:
        return f"{gap:.2%} higher: too few seeds to tell"
    return f"{gap:.2%} ± {noise:.2%} higher: {'beyond' if gap > noise else 'within'} the noise"


def _label(groups: list[Group]) -> None:
    """Groups of one name are told apart by the settings in which they differ."""
    experiments = [group.first.experiment for group in groups]
    keys = sorted({key for experiment in experiments for key in experiment})
    differing = [key for key in keys if len({json.dumps(experiment.get(key)) for experiment in experiments}) > 1]
    for group, experiment in zip(groups, experiments, strict=True):
        shown = differing if len(differing) <= MAX_LABEL_SETTINGS else [key for key in differing if key in experiment]
        values: dict[str, Any] = experiment if experiment.keys() >= set(shown) else group.first.settings()
        pairs = (f"{key.removeprefix('model.')}={values.get(key, 'default')}" for key in shown)
        group.label = " ".join([group.first.name, *pairs])


def compare(runs: list[Run]) -> list[Group]:
    """In order of data, then of error."""
    seeds, namesakes = defaultdict(list), defaultdict(list)
    for run in runs:
        seeds[run.group_key].append(run)
    groups = sorted(map(Group, seeds.values()), key=lambda group: (group.arena, group.mean))
    best: dict[tuple[str, str, int, str], Group] = {}
    rivals = Counter(group.arena for group in groups)
    for number, group in enumerate(groups, start=1):
        verdict = _verdict(group, best.setdefault(group.arena, group))
        group.number, group.verdict = number, verdict if rivals[group.arena] > 1 else ""
        namesakes[group.first.name].append(group)
    for same_name in namesakes.values():
        _label(same_name)
    return groups
