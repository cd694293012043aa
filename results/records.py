"""A record is a run's scalar results, with the commit and the command that gave them."""

import json
import shlex
import subprocess
from pathlib import Path
from typing import Any

import yaml

from app.identity import short_hash
from app.report.runs import Run
from app.run_folder import RunFolder, write_json

FOLDER = Path(__file__).parent
GROUPS = ("paper", "fast", "brief", "pooling", "techniques")
LOCAL = ("data.root", "run_dir", "trainer.default_root_dir", "trainer.enable_progress_bar")
BULKY = ("confusion", "reliability", "worst_mistakes", "class_accuracy", "classes")
Record = dict[str, Any]


def options(words: list[str]) -> dict[str, str]:
    """A command's options, without those that only say where it ran."""
    found, rest = {}, iter(words[words.index("fit") + 1 :])
    for word in rest:
        name, equals, value = word.removeprefix("--").partition("=")
        found[name] = value if equals else next(rest)
    if sum(word.partition("=")[0] == "--config" for word in words) != 1:
        raise ValueError("a record's command has one --config, which names a shipped config")
    found["config"] = found["config"].rpartition("configs/")[2].removesuffix(".yaml")
    return {
        name: value for name, value in found.items() if name not in LOCAL and (name, value) != ("trainer.devices", "1")
    }


def recipe(text: bytes) -> str:
    """A hash of a config's settings."""
    return short_hash(yaml.safe_load(text))


def _config_at(commit: str, name: str) -> bytes:
    shown = subprocess.run(["git", "show", f"{commit}:configs/{name}.yaml"], cwd=FOLDER, capture_output=True)
    if shown.returncode:
        raise ValueError(f"cannot read the run's config: {shown.stderr.decode().strip()}")
    return shown.stdout


def _small(result: dict[str, Any]) -> Record:
    kept = {key: value for key, value in result.items() if key.rpartition("/")[2] not in BULKY}
    return {key: _small(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _check(group: str, given: dict[str, str], result: dict[str, Any]) -> None:
    """Refuse a run that the group's table would show wrongly."""
    needed = "best_validation" if group == "techniques" else "test/error"
    if needed not in result:
        raise ValueError(f"the {group} table needs {needed}, which the run's result lacks")
    if group in ("paper", "fast"):
        changes = sorted(given.keys() - {"config", "seed_everything"})
        if changes or result["data"]["partial"] or not given["config"].startswith(f"{group}/"):
            found = f"sets {', '.join(changes)}" if changes else "is not one"
            raise ValueError(f"the {group} table takes unchanged {group}/ configs on whole data, and this run {found}")


def path_of(group: str, record: Record) -> Path:
    """One file for each seed of an experiment."""
    given = _experiment(record)
    changes = f"-{short_hash(given)}" * (len(given) > 1)
    return FOLDER / group / f"{Path(given['config']).name}{changes}-seed{record['seed']}.json"


def _experiment(record: Record) -> dict[str, str]:
    return {name: value for name, value in options(shlex.split(record["command"])).items() if name != "seed_everything"}


def add(group: str, path: Path) -> Path:
    folder = RunFolder.at(path)
    (words, commit), result = folder.origin(), folder.read_result()
    if result is None:
        raise ValueError(f"{path} is unfinished")
    if not commit or commit.endswith("-dirty"):
        raise ValueError(f"{path} was not run from a clone whose changes were all committed")
    run, given = Run(folder, result), options(words)
    _check(group, given, result)
    if result["data"]["name"] == "folder":
        given["data.root"] = "FOLDER"
    command = shlex.join(["python", "-m", "app", "fit", *(f"--{name}={value}" for name, value in given.items())])
    settings = recipe(_config_at(commit, given["config"]))
    record = {"commit": commit, "command": command, "recipe": settings, **_small(result)}
    if group == "techniques":  # at the run's end, and not at its best
        record |= {f"val/{name}": run.curve(f"val/{name}")[-1][1] for name in ("error", "error_single_pass", "nll")}
    target = path_of(group, record)
    target.parent.mkdir(exist_ok=True)
    write_json(target, record)
    return target


def load(group: str) -> list[Record]:
    """In order of seed. Each gains its command's `options`, without the seed."""
    records = [json.loads(path.read_bytes()) for path in sorted((FOLDER / group).glob("*.json"))]
    return sorted((record | {"options": _experiment(record)} for record in records), key=lambda record: record["seed"])
