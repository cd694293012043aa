"""The base of every net: the training step, the optimiser and the ensemble test step."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from modules.ensemble import MAX_PASSES, Average, Ensemble, is_random
from modules.kernels import runs_on_cpu_kernel
from modules.layers.draws import derive_seed, seed_global_generators
from modules.metrics import EnsembleReport
from modules.optim import MaxoutSchedule, WarmupDecay

FUSABLE = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


def shrunk(images: Tensor, scale: float) -> Tensor:
    size = [max(1, round(side * scale)) for side in images.shape[2:]]
    return images if scale == 1 else F.interpolate(images, size, mode="bilinear", antialias=True)


class Classifier(LightningModule):
    """Trains and tests `self.net`, which maps images (N, C, H, W) to logits (N, classes).

    A batch starts with (images, labels). It may also have `weight`, its share of a global batch, and `positions`.

    Args:
        image_shape: Channels, height and width. The command line takes it from the data.
        num_classes: The command line takes it from the data.
        seed: Seeds the random draws of training and of the ensemble.
        optimizer: An optimiser class with its arguments. The default is AdamW.
        lr_scheduler: A scheduler class with its arguments.
        lr_interval: When torch's schedulers step. Those in `modules.optim` always step with the optimiser.
        label_smoothing: The share of each label that is spread over all classes.
        train_scales: Shrink training images by these factors, each for an equal part of the run.
        test_passes: The ensemble's size in `test` and `validate`. A net with nothing random runs one pass.
        val_passes: The ensemble's size for validation during `fit`.
        test_average: The mean or geometric mean of the probabilities, or a majority vote.
        test_flip: Also evaluate each image's mirror.
        test_shift: Also evaluate each image moved diagonally by this many pixels, both ways.
        test_margin: An image needs no more passes or views once its answer leads by this much probability.
        compile_mode: Train through `torch.compile` in this mode. On a GPU, `reduce-overhead` uses CUDA graphs.
    """

    family: ClassVar[str] = "custom"
    takes_any_size: ClassVar[bool] = False
    net: nn.Module

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_classes: int,
        seed: int = 0,
        optimizer: Callable[[Iterable], Optimizer] | None = None,
        lr_scheduler: Callable[[Optimizer], LRScheduler] | None = None,
        lr_interval: Literal["epoch", "step"] = "epoch",
        label_smoothing: float = 0.0,
        train_scales: tuple[float, ...] = (1.0,),
        test_passes: int = 12,
        val_passes: int = 1,
        test_average: Average = "mean",
        test_flip: bool = False,
        test_shift: int = 0,
        test_margin: float | None = None,
        compile_mode: Literal["default", "reduce-overhead", "max-autotune"] | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["optimizer", "lr_scheduler", "net"], logger=False)
        for name, passes in ("test_passes", test_passes), ("val_passes", val_passes):
            if not 1 <= passes <= MAX_PASSES:
                raise ValueError(f"{name} must be from 1 to {MAX_PASSES}, not {passes}")
        if not 0 <= test_shift < min(image_shape[1:]):
            raise ValueError(f"test_shift must be at least 0 and smaller than the image, not {test_shift}")
        if not 0 <= label_smoothing < 1:
            raise ValueError(f"label_smoothing must be at least 0 and below 1, not {label_smoothing}")
        if test_margin is not None and not 0 < test_margin <= 1:
            raise ValueError(f"test_margin must be above 0 and at most 1, not {test_margin}")
        if not train_scales or not all(0 < scale <= 1 for scale in train_scales):
            raise ValueError(f"train_scales must each be above 0 and at most 1, not {list(train_scales)}")
        if min(train_scales) < 1 and not self.takes_any_size:
            raise ValueError(f"{type(self).__name__} takes only one image size: set train_scales to [1]")
        self.label_smoothing, self.train_scales, self.test_margin = label_smoothing, train_scales, test_margin
        self.image_shape, self.num_classes, self.seed = image_shape, num_classes, seed
        # Not as the argument's default: the parser would pass AdamW's weight decay on to any optimiser in a config.
        self.make_optimizer = optimizer or torch.optim.AdamW
        self.make_scheduler, self.lr_interval = lr_scheduler, lr_interval
        self.test_passes, self.val_passes = test_passes, val_passes
        self.test_average, self.test_flip, self.test_shift = test_average, test_flip, test_shift
        self.compile_mode, self._training_forward = compile_mode, self.__call__
        self.report: dict[str, Any] = {}  # the latest evaluation's figures

    def forward(self, images: Tensor) -> Tensor:
        return self.net(images)

    @property
    def parameter_count(self) -> int:
        return sum(p.numel() for p in self.parameters())

    # Training

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """A step's draws depend on nothing before it, so neither validation nor a restart changes training."""
        seed_global_generators(derive_seed(self.seed, self.global_rank, self.current_epoch, batch_idx, 1), self.device)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        logits = self._training_forward(self._scaled(batch[0], batch_idx)).float()
        return F.cross_entropy(logits, batch[1], label_smoothing=self.label_smoothing) * getattr(batch, "weight", 1.0)

    def _steps_left(self, batches_done: int) -> float:
        """Counted afresh, since a checkpoint may come from a run with other limits or another batch size."""
        trainer, batches = self.trainer, self.trainer.accumulate_grad_batches
        limits = [trainer.max_steps - self.global_step] * (trainer.max_steps >= 0)
        if (epochs := trainer.max_epochs or -1) > 0:
            an_epoch = math.ceil(trainer.num_training_batches / batches)
            done = an_epoch if batches_done >= trainer.num_training_batches else batches_done // batches
            limits.append((epochs - self.current_epoch) * an_epoch - done)
        return min(limits, default=math.inf)

    def _scaled(self, images: Tensor, batch_idx: int) -> Tensor:
        if min(self.train_scales) == 1:
            return images
        if (left := self._steps_left(batch_idx)) == math.inf:
            raise ValueError("train_scales needs the run's length: set trainer.max_epochs or trainer.max_steps")
        scale = self.train_scales[self.global_step * len(self.train_scales) // int(self.global_step + left)]
        return shrunk(images, scale)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A group's `lr_scale` multiplies the optimiser's learning rate."""
        return [{"params": list(self.parameters())}]

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(self.parameter_groups())
        for group in optimizer.param_groups:
            group["lr"] *= group.setdefault("lr_scale", 1.0)
            if type(optimizer) in FUSABLE and group["fused"] is group["foreach"] is None:
                group["fused"] = all(map(runs_on_cpu_kernel, group["params"])) or None  # one pass over the weights
        if self.make_scheduler is None:
            return optimizer
        scheduler = self.make_scheduler(optimizer)
        config = {"scheduler": scheduler, "interval": getattr(scheduler, "interval", self.lr_interval)}
        if isinstance(scheduler, ReduceLROnPlateau):  # at each epoch's last step, so that its checkpoint has the change
            self.trainer.fit_loop.setup_data()  # which counts the batches
            monitor = getattr(scheduler, "monitor", "val/nll")
            config |= {"interval": "step", "frequency": self.trainer.num_training_batches, "monitor": monitor}
        return {"optimizer": optimizer, "lr_scheduler": config}

    def on_train_start(self) -> None:
        if isinstance(scheduler := self.lr_schedulers(), WarmupDecay):
            loop: Any = self.trainer.fit_loop
            mid_epoch = loop.epoch_progress.current.started > loop.epoch_progress.current.processed
            scheduler.end_after(self._steps_left(loop.epoch_loop.batch_progress.current.ready if mid_epoch else 0))
        if self.compile_mode:
            self._training_forward = torch.compile(self.forward, mode=self.compile_mode)

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        done = self.trainer.fit_loop.batch_idx + 1
        if isinstance(scheduler, MaxoutSchedule):
            scheduler.epochs += done == self.trainer.num_training_batches
        super().lr_scheduler_step(scheduler, metric)
        if isinstance(scheduler, WarmupDecay):
            scheduler.end_after(self._steps_left(done))

    # Evaluation

    def ensemble(self, passes: int) -> Ensemble:
        """Call this in `eval()` mode."""
        random = is_random(self.net, torch.zeros(1, *self.image_shape, device=self.device))
        options = self.test_average, self.test_flip, self.test_shift, self.test_margin
        return Ensemble(passes if random else 1, self.seed, *options)

    def _start_evaluation(self) -> None:
        fitting = self.trainer.state.fn == TrainerFn.FITTING
        ensemble = self.ensemble(self.val_passes if fitting else self.test_passes)
        report = EnsembleReport(self.num_classes, ensemble.passes, selective=ensemble.margin is not None)
        self._evaluation = ensemble, report.to(self.device)

    def _evaluate(self, batch: Any) -> None:
        if getattr(batch, "weight", 1.0) > 0:  # a rank whose slice is empty gets a stand-in of weight 0
            ensemble, report = self._evaluation
            images, labels = batch[:2]
            report.update(ensemble(self.net, images), labels, getattr(batch, "positions", torch.full_like(labels, -1)))

    def _finish_evaluation(self, prefix: str) -> None:
        self.report = self._evaluation[1].compute()
        if math.isnan(self.report["nll"]):
            raise FloatingPointError(f"the net's outputs are not finite on the {prefix} split")
        figures = {f"{prefix}/{name}": value for name, value in self.report.items() if isinstance(value, float)}
        self.log_dict(figures | {"step": float(self.global_step), "epoch": float(self.current_epoch)})

    def on_validation_epoch_start(self) -> None:
        self._start_evaluation()

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        self._evaluate(batch)

    def on_validation_epoch_end(self) -> None:
        self._finish_evaluation("val")

    def on_test_epoch_start(self) -> None:
        self._start_evaluation()

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self._evaluate(batch)

    def on_test_epoch_end(self) -> None:
        self._finish_evaluation("test")
