"""Finds run folders, and reads what a report needs from each."""

import csv
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from app.errors import UserError
from app.identity import Identity, flatten, without_seed
from app.run_folder import RunFolder


class Problem(NamedTuple):
    path: Path
    state: str
    detail: str


@dataclass
class Run:
    """A finished run. `split` is test, or val for a run that was not tested."""

    folder: RunFolder
    result: dict[str, Any]

    def __post_init__(self) -> None:
        result = self.result
        self.split = "test" if "test/error" in result else "val"
        self.error = float(self.figure("error") if self.figure("count") else result["best_validation"]["error"])
        self.single_pass = float(self.figure("error_single_pass")) if self.figure("count") else None
        self.name, self.seed, self.seconds = str(result["name"]), int(result["seed"]), float(result["train_seconds"])
        self.parameters, self.count = (
            int(result["parameters"]),
            int(self.figure("count") or result["data"]["sizes"]["val"]),
        )
        self.data = f"{result['data']['name']}{' (partial)' if result['data']['partial'] else ''}"
        self.published = (float(p["error"]), int(p["passes"])) if (p := result["published"]) else None
        if not 0 <= self.error <= 1:
            raise ValueError(f"an error of {self.error}")

    def figure(self, name: str) -> Any:
        return self.result.get(f"{self.split}/{name}")

    @property
    def experiment(self) -> Identity:
        """What its other seeds have in common."""
        identity = without_seed(self.folder.identity)
        identity.pop("checkpoint", None)  # in a folder of `test` or `validate`, where "weights" names their source
        return identity

    @property
    def group_key(self) -> tuple[str, str]:
        return json.dumps(self.experiment, sort_keys=True), self.split

    def settings(self) -> dict[str, Any]:
        """With the defaults, which the identity leaves out."""
        try:
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            return dict(flatten(yaml.load(self.folder.config.read_bytes(), loader))) | self.experiment
        except (OSError, yaml.YAMLError, AttributeError):
            return self.experiment

    def curve(self, name: str) -> list[tuple[float, float]]:
        """(step, value) pairs from metrics.csv."""
        with self.folder.metrics.open(newline="", encoding="utf-8") as file:
            return [(float(row["step"]), float(row[name])) for row in csv.DictReader(file) if row.get(name)]


def _folders(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        raise UserError(f"there is no folder {root}")
    seen = set()
    for folder, below, files in os.walk(root, followlinks=True):
        fresh, is_run = os.path.realpath(folder) not in seen, {"run.json", "result.json"} & set(files)
        seen.add(os.path.realpath(folder))
        below[:] = sorted(name for name in below if fresh and name[0] != "." and not (is_run and name == "wandb"))
        if is_run:
            yield Path(folder)


def _read(path: Path) -> Run | Problem:
    try:
        folder = RunFolder.at(path)
        if (result := folder.read_result()) is None:
            return Problem(path, "unfinished", "it has no result yet")
        if not {"test/error", "val/error", "best_validation"} & result.keys():
            return Problem(path, "not evaluated", "it was neither validated nor tested")
        return Run(folder, result)
    except (OSError, UserError) as error:
        return Problem(path, "damaged", str(error))
    except (ValueError, KeyError, TypeError) as error:
        return Problem(path, "damaged", f"its result is incomplete ({error!r})")


def load(roots: list[Path]) -> tuple[list[Run], list[Problem]]:
    paths = {path.resolve(): path for root in roots for path in _folders(root)}
    if not paths:
        raise UserError(f"there are no run folders in {', '.join(map(str, roots))}")
    runs, problems = dict[tuple[str, str, int], Run](), []
    for path in paths.values():
        if isinstance(run := _read(path), Problem):
            problems.append(run)
        elif (first := runs.setdefault((*run.group_key, run.seed), run)) is not run:
            problems.append(Problem(path, "repeat", f"the same settings and seed as {first.folder.path}"))
    return list(runs.values()), problems
