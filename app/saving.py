"""Keeps last.ckpt, and stops training only where a restart repeats an unbroken run exactly."""

import math
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from app.errors import UNFINISHED, Stopped
from app.process import STOP_SIGNALS
from app.training_log import diverged

_SAVE, _OUT_OF_TIME, _SIGNAL = 1, 2, 128  # what a rank asks for; the ranks act on the largest


def at_limit(trainer: Trainer) -> bool:
    """Whether the epoch now ending is the last that max_epochs and max_steps allow."""
    return trainer.current_epoch + 1 == trainer.max_epochs or 0 <= trainer.max_steps <= trainer.global_step


class Saver(Checkpoint):
    """Lightning runs checkpoint callbacks last, so this one sees every other's state.

    Args:
        path: last.ckpt.
        describe: Gives this application's part of a checkpoint.
        minutes: How often to save within an epoch.
        max_seconds: How long this job may train.
    """

    def __init__(
        self, path: Path, describe: Callable[[], dict[str, Any]], minutes: float, max_seconds: float | None
    ) -> None:
        self.path, self.describe, self.interval = path, describe, 60 * minutes
        self.deadline = time.monotonic() + (math.inf if max_seconds is None else max_seconds)
        self.signal = 0
        self.handlers: dict[int, Any] = {}
        self.between_epochs, self.finished = True, False

    # Signals

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saved_at = time.monotonic()
        self.handlers = {number: signal.signal(number, self._note_signal) for number in STOP_SIGNALS}
        if self.between_epochs:  # with max_steps set, Lightning would replay the end of the saved epoch
            trainer.fit_loop.epoch_loop.restarting = False

    def _note_signal(self, number: int, _: Any) -> None:
        if number == self.signal == signal.SIGINT:  # a second Ctrl-C does not wait
            sys.exit(_SIGNAL + number)
        self.signal = number

    def _restore_handlers(self) -> None:
        while self.handlers:
            signal.signal(*self.handlers.popitem())

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restore_handlers()
        self._stop_if_asked(trainer, self._agree(trainer))

    # When to save

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        done, self.between_epochs = batch_idx + 1, False
        counted = done if trainer.check_val_every_n_epoch else trainer.fit_loop.total_batch_idx + 1
        if trainer.global_step == trainer.max_steps or (done == trainer.num_training_batches and at_limit(trainer)):
            # Lightning then validates, so the final weights can be the best.
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1
        if (
            trainer.should_stop
            or done == trainer.num_training_batches
            or done % trainer.accumulate_grad_batches
            or (trainer.enable_validation and counted % (trainer.val_check_batch or math.inf) == 0)
        ):
            return  # a restart from here would lose gradients or skip a validation
        if request := self._agree(trainer):
            self._save(trainer)
            self._stop_if_asked(trainer, request)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.between_epochs = True
        self.finished = at_limit(trainer) or (trainer.should_stop and trainer.fit_loop._can_stop_early)
        self._save(trainer)
        self._stop_if_asked(trainer, self._agree(trainer))

    def _agree(self, trainer: Trainer) -> int:
        now = time.monotonic()
        request = max(
            _SAVE * (now - self.saved_at >= self.interval),
            _OUT_OF_TIME * (now >= self.deadline),
            _SIGNAL + self.signal if self.signal else 0,
        )
        if trainer.world_size == 1:
            return request
        return int(trainer.strategy.reduce(torch.tensor(request, device=trainer.strategy.root_device), reduce_op="max"))

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)
        self.saved_at = time.monotonic()

    def _stop_if_asked(self, trainer: Trainer, request: int) -> None:
        saved = f"at step {trainer.global_step}, saved in {self.path}. The same command continues the run."
        if request > _SIGNAL:
            raise Stopped(f"Stopped by {signal.Signals(request - _SIGNAL).name} {saved}", request)
        if request == _OUT_OF_TIME and not self.finished:
            raise Stopped(f"{UNFINISHED} {saved}", 0)

    # What to save

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if not torch.nn.utils.get_total_norm(pl_module.parameters()).isfinite():
            raise diverged(trainer, "the weights are")
        checkpoint |= self.describe()
        checkpoint |= {"between_epochs": self.between_epochs, "finished": self.finished, "precision": trainer.precision}
        if self.between_epochs:  # Lightning counts the epoch as complete only after this hook
            for counts in checkpoint["loops"]["fit_loop"]["epoch_progress"].values():
                counts["completed"] = counts["processed"]

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self.between_epochs, self.finished = checkpoint["between_epochs"], checkpoint["finished"]
        trainer.should_stop = self.finished
