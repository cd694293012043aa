"""`fit`: train, or go on training, then test once."""

import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import Timer

from app import checkpoints, job, process, result
from app.cli import Experiment
from app.errors import Stopped, UserError
from app.identity import identify, short_hash, without_seed
from app.metrics_file import MetricsFile
from app.progress import Progress
from app.run_folder import RunFolder
from app.saving import Saver
from app.stages import Stages
from app.trainer import build_trainer
from app.training_log import TrainingLog


def _choose_folder(experiment: Experiment) -> RunFolder:
    config, data = experiment.config, experiment.datamodule
    facts = {"data content": data.fingerprint([*data.training_splits, "test"])}
    identity = identify(experiment.settings(changed_only=True), **facts)

    def folder() -> RunFolder:
        default = Path(config.trainer.default_root_dir or "runs", f"{config.name}-{short_hash(identity)}")
        return RunFolder(Path(config.run_dir or default), identity)

    if config.ckpt_path and (source := Path(config.ckpt_path).expanduser()).resolve() != folder().last.resolve():
        identity["first checkpoint"] = checkpoints.digest(source)
    return folder()


def _require_steps_left(source: checkpoints.Checkpoint, max_epochs: int, max_steps: int) -> None:
    epoch_is_over = (
        source["between_epochs"] or source["loops"]["fit_loop"]["epoch_loop.batch_progress"]["is_last_batch"]
    )
    epochs, steps = source["epoch"] + epoch_is_over, source["global_step"]
    if 0 < max_epochs <= epochs or 0 < max_steps <= steps:
        raise UserError(
            f"nothing is left to train: trainer.max_epochs and max_steps include the checkpoint's {epochs} epochs "
            f"and {steps} steps. Raise them, or use `test` to evaluate it."
        )


class Fit:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.model, self.data = experiment, experiment.model, experiment.datamodule
        config = experiment.config_init
        if config.trainer.fast_dev_run or config.trainer.overfit_batches or config.trainer.barebones:
            raise UserError(
                "fast_dev_run, overfit_batches and barebones leave no run: for a trial, set trainer.max_steps"
            )
        if 0 in (config.trainer.max_epochs, config.trainer.max_steps, config.trainer.limit_train_batches):
            raise UserError("max_epochs, max_steps or limit_train_batches is 0, which leaves nothing to train")
        self.folder = folder = _choose_folder(experiment)
        self.validates = bool(self.data.validation_mask.any()) and config.trainer.limit_val_batches != 0
        self.stages = Stages(self.model, self.data, folder.best, config.patience, config.second_stage)
        if (source := experiment.checkpoint) is not None:
            checkpoints.restore(source, self.model, self.data)
            checkpoints.require_unseen_test(source, self.data)
            if self.validates:
                checkpoints.require_unseen_validation(source, self.data)
            if "first checkpoint" in folder.identity:
                _require_steps_left(source, config.trainer.max_epochs or -1, config.trainer.max_steps)

        group = short_hash(without_seed(folder.identity))
        self.describe = partial(checkpoints.describe, experiment.settings(), group, self.model, self.data)
        self.log = log = TrainingLog(MetricsFile(folder.metrics))
        max_seconds = Timer(config.trainer.max_time).time_remaining()
        saver = Saver(folder.last, self.describe, config.checkpoint_minutes, max_seconds)
        overrides: dict[str, Any] = {} if self.validates else {"limit_val_batches": 0}
        if config.second_stage is not None and self.validates:
            overrides["reload_dataloaders_every_n_epochs"] = 1
        self.trainer = build_trainer(
            experiment, folder.path, [self.stages, log, Progress(log), saver], [log.file], **overrides
        )

    def notice(self, text: str) -> None:
        if self.trainer.is_global_zero:
            print(text, file=sys.stderr)

    def _branch_from(self, source: checkpoints.Checkpoint) -> None:
        """Make another run's checkpoint this run's first, without that run's log or choice of best weights."""
        first: checkpoints.Checkpoint = source | self.describe() | {"finished": False, "callbacks": {}, "stages": {}}
        first["log"] = {"rows": 0, "loss_sum": 0.0, "batches": 0}
        old, new = (checkpoint["config"]["model"]["init_args"] for checkpoint in (source, first))
        if any(old.get(key) != new.get(key) for key in ("optimizer", "lr_scheduler", "lr_interval", "conv_lr_scale")):
            first |= {"optimizer_states": [], "lr_schedulers": []}  # or the stored rate would beat the new one
        if self.trainer.is_global_zero:
            checkpoints.WholeFileIO().save_checkpoint(first, self.folder.last)

    def work(self) -> result.Result:
        trainer, folder, config = self.trainer, self.folder, self.experiment.config
        if self.experiment.checkpoint is not None and not folder.last.exists():
            self._branch_from(self.experiment.checkpoint)
        resumes = self.experiment.checkpoint is not None or folder.last.exists()
        self.notice(f"{'Continuing' if resumes else 'Starting'} the run in {folder.path}")
        if config.patience is not None and not self.validates:
            self.notice("Validation is off, so early stopping and the second stage are skipped.")
        if not resumes:
            self.data.fit_preprocessing()
        trainer.fit(self.model, datamodule=self.data, ckpt_path=folder.last if resumes else None)

        path = folder.best if self.stages.chooses_best() else folder.last
        last = checkpoints.read(folder.last)
        weights = last if path == folder.last else checkpoints.read(path)
        checkpoints.restore(weights, self.model, self.data)
        tests = config.test_after_fit and trainer.limit_test_batches != 0
        if tests:
            trainer.test(self.model, datamodule=self.data, verbose=False)
        record = result.build(
            self.experiment, trainer, weights, path.relative_to(folder.path), "test" if tests else None
        )
        record |= {"epochs": last["epoch"] + 1, "steps": last["global_step"], "train_seconds": last["train_seconds"]}
        record["total_seconds"] = self.log.earlier_seconds + time.perf_counter() - process.STARTED
        state = self.stages.state
        if state.best_epoch:
            record["best_validation"] = {"error": state.best_error, "epochs": state.best_epoch}
        if state.first_stage_epochs is not None:
            epochs = record["epochs"] - state.first_stage_epochs
            record["second_stage"] = {"epochs": epochs, "complete": state.second_stage_complete}
        return record


def main(command: str, args: list[str]) -> int:
    fit = Fit(Experiment(command, args))
    try:
        job.run(fit.experiment, fit.trainer, fit.folder, fit.work)
    except Stopped as stop:
        fit.notice(str(stop))
        return stop.exit_code if fit.trainer.local_rank == 0 else 0  # a failing child would get its parent killed
    return 0
