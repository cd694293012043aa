"""Each table of the docs, from the records."""

import operator
import statistics
from typing import Any

import yaml

import configs
from app.report.intervals import difference_interval, mean_interval
from benchmarks.timing import Table
from results.records import Record, load


def by_experiment(group: str) -> list[list[Record]]:
    """Each experiment's seeds."""
    seeds: dict[str, list[Record]] = {}
    for record in load(group):
        seeds.setdefault(str(record["options"]), []).append(record)
    return [seeds[key] for key in sorted(seeds, key=lambda key: key.removesuffix("}"))]


def _values(runs: list[Record], key: str) -> list[Any]:
    return [run[key] for run in runs]


def _mean(runs: list[Record], key: str) -> float:
    return statistics.fmean(_values(runs, key))


def _each(runs: list[Record], key: str) -> str:
    seeds = ", ".join(f"{100 * value:.2f}" for value in _values(runs, key))
    return f"{_mean(runs, key):.2%}" + f" ({seeds})" * (len(runs) > 1)


def _settings(config: str) -> dict[str, Any]:
    return dict(yaml.safe_load(configs.find(config).read_bytes()))


def _members(run: Record) -> str:
    counts = {name: run[f"test/{name}"] for name in ("passes", "views")}
    members = " x ".join(f"{count} {name}" for name, count in counts.items() if count > 1) or "1 pass"
    configured = _settings(run["options"]["config"])["model"]["init_args"].get("test_margin")
    return "up to " * bool(run.get("test/margin", configured)) + members


def _minutes(runs: list[Record]) -> str:
    threads = runs[0]["hardware"]["threads"]
    times = f"{_mean(runs, 'train_seconds') / 60:.1f}, {_mean(runs, 'total_seconds') / 60:.1f}"
    return f"{times} on {threads} core{'s' * (threads > 1)}"


def _published(config: str) -> str:
    published = _settings(config).get("published")
    if not published:
        return "None"
    return f"{published['error']:.2%}" + f" with {published.get('passes')} passes" * ("passes" in published)


def _changes(run: Record, base: Record) -> str:
    own = [item for item in run["options"].items() if item not in base["options"].items()]
    return " ".join(f"`--{name} {value}`" for name, value in own)


def headline() -> Table:
    for runs in by_experiment("fast"):
        config = runs[0]["options"]["config"]
        yield {
            "`--config`": f"`{config}`",
            "Published error": _published(config),
            "Ours": f"**{_mean(runs, 'test/error'):.2%}** with {_members(runs[0])}",
            "Single pass": f"{_mean(runs, 'test/error_single_pass'):.2%}",
            "Seeds": str(len(runs)),
            "Epochs": str(runs[0]["epochs"]),
            "Minutes: training, in all": _minutes(runs),
        }


def _runs(group: str) -> Table:
    for runs in by_experiment(group):
        run, sizes = runs[0], runs[0]["data"]["sizes"]
        options = " ".join(f"--{name} {value}" for name, value in run["options"].items())
        yield {
            "`--config`": f"`{options.removeprefix('--config ')}`",
            "Test error (each seed)": f"**{_each(runs, 'test/error')}**",
            "With": _members(run),
            "Single pass": _each(runs, "test/error_single_pass"),
            "Images": f"{sizes['train']:,} / {sizes['test']:,}" + ", **partial**" * run["data"]["partial"],
            "Parameters": f"{run['parameters']:,}",
            "Epochs": str(run["epochs"]),
            "Minutes: training, in all": _minutes(runs),
        }


def fast() -> Table:
    return _runs("fast")


def brief() -> Table:
    return _runs("brief")


def papers() -> Table:
    ours = {runs[0]["options"]["config"]: runs for runs in by_experiment("paper")}
    for config in (name for name in configs.names() if name.startswith("paper/")):
        cost = configs.find(config).read_text().splitlines()[2].removeprefix("# Cost: ").removesuffix(".")
        yield {
            "`--config`": f"`{config}`",
            "Published error": _published(config),
            "Ours (each seed)": f"**{_each(ours[config], 'test/error')}**" if config in ours else "Not run",
            "Cost": cost,
        }


def _difference(first: list[float], second: list[float], paired: bool = False) -> str:
    """The first mean less the second, in points, with its 95% interval."""
    gap = 100 * (statistics.fmean(first) - statistics.fmean(second))
    half = mean_interval(list(map(operator.sub, first, second))) if paired else difference_interval(first, second)
    if half is None:
        return f"{gap:+.2f}, too few seeds"
    noise = 100 * half
    return f"**{gap:+.2f} ± {noise:.2f}**" if abs(gap) > noise else f"{gap:+.2f} ± {noise:.2f}"


def pooling() -> Table:
    keys = "model.pooling", "model.sequence", "model.windows"
    nets = {" ".join(r[0]["options"][k] for k in keys if k in r[0]["options"]): r for r in by_experiment("pooling")}
    for name, runs in nets.items():
        errors, single = _values(runs, "test/error"), _values(runs, "test/error_single_pass")
        regular, disjoint = nets["max2x2"], nets[name.replace("overlapping", "disjoint")]
        yield {
            "Pooling": name,
            "12 passes (each seed)": _each(runs, "test/error"),
            "Single pass": _each(runs, "test/error_single_pass"),
            "Less max2x2": "" if runs is regular else _difference(errors, _values(regular, "test/error")),
            "Less disjoint": "" if runs is disjoint else _difference(errors, _values(disjoint, "test/error")),
            "Less single pass": "" if runs is regular else _difference(errors, single, paired=True),
        }


def techniques() -> Table:
    experiments = by_experiment("techniques")
    base = min(experiments, key=lambda runs: len(str(runs[0]["options"])), default=[])
    for runs in sorted(experiments, key=lambda runs: (runs is not base, _mean(runs, "val/error_single_pass"))):
        errors, usual = (_values(each, "val/error_single_pass") for each in (runs, base))
        yield {
            "Change": "None" if runs is base else _changes(runs[0], base[0]),
            "Single pass (each seed)": _each(runs, "val/error_single_pass"),
            "Less the first row": "" if runs is base else _difference(errors, usual),
            "Up to 6 views": f"{_mean(runs, 'val/error'):.2%}",
            "Training, s": f"{_mean(runs, 'train_seconds'):.0f}",
        }


def result_lines() -> dict[str, str]:
    """What each config's header says of its runs."""
    lines = {}
    for runs in by_experiment("brief") + by_experiment("fast"):
        run = runs[0]
        lines[run["options"]["config"]] = (
            f"{_mean(runs, 'test/error'):.2%} error with {_members(run)}, after {run['epochs']} epochs"
            f"{' on partial data' * run['data']['partial']}. See docs/results.md."
        )
    return lines


TABLES = {table.__name__: table for table in (headline, fast, brief, papers, pooling, techniques)}
