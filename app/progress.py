"""A progress bar that is cheap for quick steps, and quiet in a cluster's log file."""

import math
import sys
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from app.training_log import TrainingLog


class Progress(ProgressBar):
    def __init__(self, log: TrainingLog | None = None) -> None:
        super().__init__()
        self.log_, self.enabled, self.val_error = log, True, ""
        self.bar = tqdm(disable=True)

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def _open(self, name: str, total: float, initial: int = 0) -> None:
        self.bar = tqdm(
            desc=name,
            total=total if total < math.inf else None,
            initial=initial,
            unit="batch",
            disable=not self.enabled,
            dynamic_ncols=True,
            mininterval=0.1 if sys.stderr.isatty() else 10,
            maxinterval=60,
        )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A second stage changes the epoch's length.
        open_ended = trainer.reload_dataloaders_every_n_epochs  # type: ignore[attr-defined]
        self._open("Training", math.inf if open_ended else trainer.estimated_stepping_batches, trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.val_error *= trainer.enable_validation  # a second stage turns it off
        self.bar.set_description_str(f"Epoch {trainer.current_epoch + 1}", refresh=False)
        if self.log_ and not math.isnan(self.log_.latest_loss):
            self.bar.set_postfix_str(f"loss {self.log_.latest_loss:.3g}{self.val_error}", refresh=False)
        self.bar.update(trainer.global_step - self.bar.n)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self._open("Validating", self.total_val_batches)

    def on_validation_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.state.fn != "fit":
            self.bar.update()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.val_error = f", validation error {trainer.callback_metrics.get('val/error', math.nan):.2%}"

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Testing", trainer.num_test_batches[0])

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def teardown(self, *_: Any, **__: Any) -> None:
        self.bar.close()

    on_exception = teardown
