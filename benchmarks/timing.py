"""Rivals take turns, so that a machine's changing speed falls on all of them."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

Table = Iterator[dict[str, str]]


@dataclass
class Setup:
    device: torch.device
    root: Path
    rounds: int
    only: str
    compiles: bool

    def chosen(self, configs: Sequence[str]) -> list[str]:
        return [config for config in configs if self.only in config]

    def flags(self, config: str) -> list[str]:
        return [f"--config=paper/{config}", f"--data.root={self.root}"]


def markdown(table: Table) -> Iterator[str]:
    for number, row in enumerate(table):
        if number == 0:
            yield f"| {' | '.join(row)} |\n{'|---' * len(row)}|"
        yield f"| {' | '.join(row.values())} |"


def ratio_cell(ratios: Sequence[float]) -> str:
    return f"**{statistics.median(ratios):.1f}** ({min(ratios):.1f} to {max(ratios):.1f})"


def now() -> float:
    """The time at which all work so far is done."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def rate(work: Callable[[], object], seconds: float) -> float:
    """Calls a second, over at least `seconds`."""
    calls, start = 0, now()
    while time.perf_counter() - start < seconds or not calls:
        work()
        calls += 1
    return calls / (now() - start)


def take_turns(rivals: Mapping[str, Callable[[], object]], rounds: int, seconds: float) -> dict[str, list[float]]:
    for work in rivals.values():
        work()
    turns = [{name: rate(work, seconds) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: [turn[name] for turn in turns] for name in rivals}


class Comparison:
    """From each rival's rate in each round: "ours" against the best of the others."""

    def __init__(self, rates: Mapping[str, Sequence[float]]) -> None:
        medians = {name: statistics.median(values) for name, values in rates.items()}
        self.ours = medians.pop("ours")
        self.form = max(medians, key=lambda name: medians[name])
        self.stock = medians[self.form]
        self.ratios = [ours / stock for ours, stock in zip(rates["ours"], rates[self.form], strict=True)]
        self.ratio = statistics.median(self.ratios)

    def cells(self, images: int = 1) -> dict[str, str]:
        stock, ours = (f"{value:,.{int(value < 100)}f}" for value in (self.stock * images, self.ours * images))
        return {
            "Stock, images/s": f"{stock} ({self.form})",
            "Ours": ours,
            "Ratio (range)": ratio_cell(self.ratios),
        }
