"""Reads a sweep file into the options of each of its runs."""

import itertools
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import yaml

import configs
from app.errors import UserError

MAX_RUNS = 10_000
KINDS = {"config": list, "settings": dict, "grid": dict, "cases": list, "seeds": list}


class Run(NamedTuple):
    shared: list[str]
    own: list[str]


def _flags(settings: dict[str, Any]) -> list[str]:
    """JSON is YAML. Text goes as it is, which is also how `1e-3` stays a number."""
    for name in {"run_dir", "ckpt_path", "seed_everything"} & settings.keys():
        raise UserError(f"a sweep cannot set {name}: each run has its own folder, and `seeds` lists the seeds")
    return [f"--{key}={v if isinstance(v, str) else json.dumps(v, default=str)}" for key, v in settings.items()]


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            plan = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(plan, dict) or not plan.get("config"):
        raise UserError(f"{path} is not a sweep: it needs `config`, the config that its runs start from")
    plan = {key: value for key, value in plan.items() if value is not None}
    plan["config"] = [plan["config"]] if isinstance(plan["config"], str) else plan["config"]
    for key, value in plan.items():
        if key not in KINDS:
            raise UserError(f"{path} has the key {key!r}, and a sweep has only {', '.join(KINDS)}")
        if not isinstance(value, KINDS[key]):
            raise UserError(f"`{key}` in {path} must be a {'list' if KINDS[key] is list else 'mapping'}, not {value!r}")
    for key, values in plan.get("grid", {}).items():
        if not isinstance(values, list) or not values:
            raise UserError(f"the grid's {key} in {path} must be a list of values, not {values!r}")
    if not all(isinstance(case, dict) for case in plan.get("cases", [])):
        raise UserError(f"each of the `cases` in {path} must be a mapping of settings")
    if not all(type(seed) is int for seed in plan.get("seeds", [])):
        raise UserError(f"`seeds` in {path} must be whole numbers")
    return plan


def plan_runs(path: Path) -> list[Run]:
    """Every case with every point of the grid, one seed after another."""
    plan = _read(path)
    grid, cases, seeds = plan.get("grid", {}), plan.get("cases") or [{}], plan.get("seeds") or [0]
    if (count := len(seeds) * len(cases) * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise UserError(f"{path} has {count:,} runs, and the limit is {MAX_RUNS:,}")
    names = (str(beside) if (beside := path.parent / str(name)).is_file() else str(name) for name in plan["config"])
    shared = [f"--config={configs.find(name)}" for name in names] + _flags(plan.get("settings", {}))
    runs = (
        (*_flags(case), *_flags(dict(zip(grid, point, strict=True))), f"--seed_everything={seed}")
        for seed, case, point in itertools.product(seeds, cases, itertools.product(*grid.values()))
    )
    return [Run(shared, list(own)) for own in dict.fromkeys(runs)]
