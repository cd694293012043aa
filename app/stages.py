"""Keeps best.ckpt, stops early, and runs the Maxout paper's second stage inside the same `fit`."""

import copy
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, LightningModule, Trainer

from app import checkpoints
from app.errors import UserError
from app.saving import at_limit
from app.sections import SecondStage
from app.training_log import log_row
from datamodules import ImageDataModule
from datamodules.base import Part
from modules.classifier import Classifier
from modules.layers import Dropout
from modules.layers.draws import derive_seed, seed_global_generators
from modules.optim import WarmupDecay


@dataclass
class StageState:
    """Epochs count from 1 here."""

    best_error: float = math.inf
    best_epoch: int = 0
    first_stage_epochs: int | None = None  # set when the second stage begins
    second_stage_complete: bool = False
    target_loss: float | None = None
    held: dict[str, list[float]] = field(default_factory=dict)  # optimiser settings, by parameter group


class Stages(Callback):
    def __init__(
        self, model: Classifier, data: ImageDataModule, best: Path, patience: int | None, second: SecondStage | None
    ) -> None:
        """`model` must not hold a checkpoint's weights yet, since a second stage from scratch returns to these."""
        if patience is not None and patience < 1:
            raise UserError(f"patience must be at least 1, not {patience}")
        if second is not None and patience is None:
            raise UserError("second_stage follows early stopping: set patience, or set second_stage to null")
        if patience is not None and min(model.train_scales) < 1:
            raise UserError("patience could stop the run before train_scales reaches full size: use only one of them")
        self.model, self.data, self.best, self.patience, self.second = model, data, best, patience, second
        self.state = StageState()
        self.from_scratch = second is not None and second.start == "scratch"
        self.start: dict[str, Any] = {"state_dict": copy.deepcopy(model.state_dict())} if self.from_scratch else {}

    def chooses_best(self) -> bool:
        """Whether best.ckpt, and not last.ckpt, holds the run's weights."""
        if self.data.train_on_all:  # a retraining that was cut short is no match for the first stage
            return self.from_scratch and not self.state.second_stage_complete
        return self.state.best_epoch > 0

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        groups = trainer.optimizers[0].param_groups
        has_momentum = all("momentum" in group for group in groups)
        if self.second and self.second.momentum != "schedule" and not has_momentum:
            raise UserError("this optimiser has no one momentum to hold: set second_stage.momentum to schedule")
        if self.second and any(isinstance(c.scheduler, WarmupDecay) for c in trainer.lr_scheduler_configs):
            raise UserError("WarmupDecay needs the run's length, which second_stage leaves open: use only one of them")
        rates = [group.get("initial_lr", group["lr"]) for group in groups]
        self.lr_scales = [groups[0]["lr_scale"] * rate / (rates[0] or 1) for rate in rates]
        if self.from_scratch:  # before any checkpoint's state is restored
            self.start["optimizer_states"] = copy.deepcopy([o.state_dict() for o in trainer.optimizers])
            self.start["lr_schedulers"] = copy.deepcopy(
                [c.scheduler.state_dict() for c in trainer.lr_scheduler_configs]
            )

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if (
            trainer.state.fn == "fit"
            and not trainer.sanity_checking
            and self.model.report["error"] < self.state.best_error
        ):
            self.state.best_error, self.state.best_epoch = self.model.report["error"], trainer.current_epoch + 1
            trainer.save_checkpoint(self.best, weights_only=False)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        for name, values in self.state.held.items():
            for group, value in zip(trainer.optimizers[0].param_groups, values, strict=True):
                group[name] = value

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        state, epochs = self.state, trainer.current_epoch + 1
        if state.first_stage_epochs is not None:
            done, most = epochs - state.first_stage_epochs, self.second.max_epochs if self.second else None
            state.second_stage_complete = self._second_stage_ends(trainer, done) or done >= (most or math.inf)
            trainer.should_stop |= state.second_stage_complete
        elif self.patience and state.best_epoch and epochs - state.best_epoch >= self.patience:
            if self.second is None or at_limit(trainer):
                trainer.should_stop = True
            else:
                state.first_stage_epochs = epochs
                self._begin_second_stage(trainer, self.second)

    def _begin_second_stage(self, trainer: Trainer, second: SecondStage) -> None:
        best = checkpoints.read(self.best)
        self.model.load_state_dict(best["state_dict"])
        if second.until in ("likelihood", "dropout_loss"):
            self.state.target_loss = self._loss(trainer, "train")
        source = self.start if self.from_scratch else best
        self.model.load_state_dict(source["state_dict"])
        trainer.strategy.load_optimizer_state_dict(source)
        for config, saved in zip(trainer.lr_scheduler_configs, source["lr_schedulers"], strict=True):
            config.scheduler.load_state_dict(saved)
        groups = trainer.optimizers[0].param_groups
        for name, choice in ("lr", second.lr), ("momentum", second.momentum):
            if choice == "hold":
                self.state.held[name] = [group[name] for group in groups]
            elif not isinstance(choice, str):
                self.state.held[name] = [choice * (scale if name == "lr" else 1) for scale in self.lr_scales]
        self._apply_stage(trainer)

    def _apply_stage(self, trainer: Trainer) -> None:
        if self.second and self.second.until != "patience" and self.state.first_stage_epochs is not None:
            self.data.train_on_all = True
            trainer.limit_val_batches = 0  # those images are now trained on

    def _second_stage_ends(self, trainer: Trainer, epochs: int) -> bool:
        state = self.state
        if state.target_loss is not None:
            loss = self._loss(trainer, "val")
            log_row(trainer, {"second_stage/loss": loss, "second_stage/target": state.target_loss})
            return loss <= state.target_loss
        if self.data.train_on_all:
            return epochs >= state.best_epoch
        return min(epochs, trainer.current_epoch + 1 - state.best_epoch) >= (self.patience or 0)

    @torch.no_grad()
    def _loss(self, trainer: Trainer, part: Part) -> float:
        """The mean NLL of the first stage's training or validation images, unaugmented."""
        model, modes = self.model, {layer: layer.training for layer in self.model.modules()}
        with_dropout = self.second is not None and self.second.until == "dropout_loss"
        for layer in modes:
            layer.training = with_dropout and isinstance(layer, Dropout | torch.nn.Dropout)
        seed_global_generators(derive_seed(model.seed, trainer.global_rank, trainer.current_epoch, 0, 4), model.device)
        total = torch.zeros((), device=model.device)
        for batch in self.data.batches(part):
            total += F.cross_entropy(model(batch.images), batch.labels, reduction="sum") * (batch.weight > 0)
        for layer, mode in modes.items():
            layer.training = mode
        return float(trainer.strategy.reduce(total, reduce_op="sum")) / len(self.data.positions(part))

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["stages"] = asdict(self.state)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self.state = StageState(**checkpoint["stages"])
        self._apply_stage(trainer)
