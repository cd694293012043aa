"""Builds Lightning's Trainer from the config, with the settings that a trustworthy run needs."""

from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import CUDAAccelerator
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from app.checkpoints import WholeFileIO
from app.cli import Experiment
from app.errors import UserError
from modules.hardware import has_bfloat16

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")


def default_precision(accelerator: Any) -> str:
    wants_cuda = accelerator in ("auto", "gpu", "cuda") or isinstance(accelerator, CUDAAccelerator)
    return "bf16-mixed" if wants_cuda and has_bfloat16("cuda") else "32-true"


def _listed(value: Any) -> list[Any]:
    return [] if value is None or isinstance(value, bool) else value if isinstance(value, list) else [value]


def _mean_in_rank_order(_: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    mine = bucket.buffer()
    parts = [torch.empty_like(mine) for _ in range(dist.get_world_size())]
    gathered = dist.all_gather(parts, mine, async_op=True).get_future()

    def mean(done: torch.futures.Future) -> torch.Tensor:
        done.wait()  # raises if a rank has died
        return sum(parts[1:], parts[0]) / len(parts)

    return gathered.then(mean)  # type: ignore[no-any-return]


class _RepeatableGradients(Callback):
    """Gloo's order of addition follows DDP's bucket layout, which differs in the first step after a restart."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.world_size > 2 and pl_module.device.type == "cpu":
            trainer.strategy.model.register_comm_hook(None, _mean_in_rank_order)  # type: ignore[union-attr,operator]


def build_trainer(
    experiment: Experiment, folder: Path, callbacks: list[Callback], loggers: list[Logger], **overrides: Any
) -> Trainer:
    """The user's callbacks, loggers and plugins are added to ours, and never replace them."""
    given, data = experiment.config_init.trainer, experiment.datamodule
    own_callbacks = _listed(given.callbacks)
    if given.enable_progress_bar is False or any(isinstance(c, ProgressBar) for c in own_callbacks):
        callbacks = [c for c in callbacks if not isinstance(c, ProgressBar)]
    callbacks = [*own_callbacks, _RepeatableGradients(), *callbacks]
    trainer = experiment.instantiate_trainer(
        callbacks=callbacks,
        logger=[*loggers, *_listed(given.logger)],
        plugins=[WholeFileIO(), *_listed(given.plugins)],
        precision=given.precision or default_precision(given.accelerator),
        benchmark=not given.deterministic if given.benchmark is None else given.benchmark,
        enable_checkpointing=any(isinstance(c, Checkpoint) for c in callbacks),
        default_root_dir=folder,
        max_time=None,  # `Saver` keeps the time, since Lightning would report a finished run
        use_distributed_sampler=False,
        **overrides,
    )
    if trainer.precision not in PRECISIONS:
        raise UserError(f"trainer.precision must be one of {', '.join(PRECISIONS)}, not {trainer.precision}")
    strategy = trainer.strategy
    if not (isinstance(strategy, SingleDeviceStrategy) or getattr(strategy, "_start_method", None) == "popen"):
        raise UserError(f"trainer.strategy must be auto or ddp, not {given.strategy}")
    if experiment.command == "fit" and trainer.world_size > data.batch_size:
        raise UserError(f"data.batch_size is global, and {data.batch_size} is too few for {trainer.world_size} devices")
    if isinstance(strategy, DDPStrategy) and strategy.root_device.type == "cuda":
        from lightning.pytorch.plugins import TorchSyncBatchNorm

        strategy._layer_sync = TorchSyncBatchNorm()
    # Lightning's handlers exit with 0 on SIGTERM, hang under DDP, and requeue SLURM jobs from a stale checkpoint.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer
