"""metrics.csv. Lightning's CSV logger deletes the file when a run restarts."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from datamodules.files import atomic_write


class MetricsFile(Logger):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.columns = ["epoch", "step"]
        self.rows: list[dict[str, Any]] = []

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self.path.parent)

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    @rank_zero_only
    def keep(self, count: int) -> None:
        """Go on from the first `count` rows. Later ones came after the checkpoint, and will be logged again."""
        if count and self.path.exists():
            with self.path.open(newline="", encoding="utf-8") as file:
                reader = csv.DictReader(file)
                self.rows, self.columns = list(reader)[:count], list(reader.fieldnames or self.columns)
        self._rewrite()

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {**metrics, "step": step, "epoch": int(metrics["epoch"]) if "epoch" in metrics else ""}
        self.rows.append(row)
        if new := [name for name in row if name not in self.columns]:
            self.columns += new
            self._rewrite()
        else:
            with self.path.open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self.columns).writerow(row)

    @rank_zero_only
    def sync(self) -> None:
        """Put the rows on disk before a checkpoint counts them."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def _rewrite(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(self.rows)
        with atomic_write(self.path) as file:
            file.write(text.getvalue().encode())
