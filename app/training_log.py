"""Logs the training loss, learning rate and speed, and stops a run whose loss is not finite."""

import math
import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from app.metrics_file import MetricsFile


def log_row(trainer: Trainer, figures: dict[str, float]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics({**figures, "epoch": trainer.current_epoch}, step=trainer.global_step)


def diverged(trainer: Trainer, what: str) -> FloatingPointError:
    return FloatingPointError(
        f"{what} not finite at step {trainer.global_step}: try a lower model.optimizer.lr. "
        "The last good checkpoint, if there is one, is kept."
    )


class TrainingLog(Callback):
    """The loss is summed on its device, and read only when a row is logged."""

    def __init__(self, file: MetricsFile) -> None:
        self.file = file
        self.loss_sum: torch.Tensor | float = 0.0
        self.batches = self.kept_rows = self.images = 0
        self.latest_loss = math.nan
        self.earlier_seconds = 0.0  # in the jobs before this one
        self.started = self.row_started = time.perf_counter()

    def seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self.started

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.trainer = trainer

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = self.row_started = time.perf_counter()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.file.keep(self.kept_rows)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self.lr = trainer.optimizers[0].param_groups[0]["lr"]
        if not self.images:  # leave out any validation or save since the last row
            self.row_started = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = outputs["loss"] * trainer.accumulate_grad_batches
        self.loss_sum, self.batches = self.loss_sum + loss, self.batches + 1
        self.images += (
            round(len(batch.labels) * trainer.world_size / batch.weight) if batch.weight else len(batch.labels)
        )
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        due = every and trainer.global_step % every == 0
        last = batch_idx + 1 == trainer.num_training_batches or trainer.global_step == trainer.max_steps
        failed = loss.is_cpu and trainer.world_size == 1 and not math.isfinite(loss)  # free to check only there
        if last or failed or (due and (batch_idx + 1) % trainer.accumulate_grad_batches == 0):
            self.latest_loss = self._mean_loss_sum() / self.batches
            speed = self.images / (time.perf_counter() - self.row_started)
            log_row(trainer, {"train/loss": self.latest_loss, "train/lr": self.lr, "train/images_per_second": speed,
                              "train/seconds": self.seconds()})  # fmt: skip
            self.loss_sum, self.batches, self.images = 0.0, 0, 0

    def _mean_loss_sum(self) -> float:
        """Over the ranks, which must all call this."""
        strategy = self.trainer.strategy
        total = float(strategy.reduce(torch.as_tensor(self.loss_sum, device=strategy.root_device).clone()))
        if not math.isfinite(total):
            raise diverged(self.trainer, "the training loss is")
        return total

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self.file.sync()
        checkpoint["train_seconds"] = self.seconds()
        checkpoint["log"] = {"rows": len(self.file.rows), "loss_sum": self._mean_loss_sum(), "batches": self.batches}

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        log, self.earlier_seconds = checkpoint["log"], checkpoint["train_seconds"]
        self.kept_rows, self.loss_sum, self.batches = log["rows"], log["loss_sum"], log["batches"]
