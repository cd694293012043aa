"""A run's record in Weights & Biases. Nothing here runs unless the config has a `wandb` section."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import WandbLogger

from app.cli import Experiment
from app.errors import UserError
from app.identity import flatten, short_hash, without_seed
from app.result import Result
from app.run_folder import RunFolder
from datamodules import ImageDataModule

DEFAULT_PROJECT = "small-image-classifiers"


def _mode(experiment: Experiment) -> Any:
    return experiment.config_init.wandb.mode or os.environ.get("WANDB_MODE")


def require_login(experiment: Experiment) -> None:
    """Fail before any long work. wandb would fail much later, or wait at a prompt."""
    if experiment.config_init.wandb is None:
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb
    from wandb.sdk.lib.wbauth import read_netrc_auth

    settings = wandb.setup().settings
    if (_mode(experiment) or settings.mode) in ("offline", "dryrun", "disabled"):
        return
    if not (settings.api_key or settings.identity_token_file or read_netrc_auth(host=settings.base_url)):
        raise UserError("W&B has no API key: set WANDB_API_KEY, run `wandb login`, or add --wandb.mode offline")


@contextmanager
def recording(experiment: Experiment, trainer: Trainer, folder: RunFolder) -> Iterator[None]:
    """Add W&B to the trainer's loggers. The id is kept in the folder, so a resumed job is the same W&B run."""
    section = experiment.config_init.wandb
    if section is None or not trainer.is_global_zero:
        yield
        return
    import wandb

    name, data, family = experiment.config.name, experiment.datamodule, experiment.model.family
    facts = {"family": family, "dataset": data.title, "parameters": experiment.model.parameter_count}
    try:
        run = wandb.init(
            project=section.project or os.environ.get("WANDB_PROJECT", DEFAULT_PROJECT),
            entity=section.entity,
            mode=_mode(experiment),
            dir=folder.path,
            id=os.environ.get("WANDB_RUN_ID") if "WANDB_SWEEP_ID" in os.environ else folder.run_id,
            resume="allow",
            name=f"{name}-seed{experiment.config.seed_everything}",
            group=f"{name}-{short_hash(without_seed(folder.identity))}",
            job_type=experiment.command,
            tags=[family, data.title, *section.tags],
            config=dict(flatten(experiment.settings())) | facts,
            settings=wandb.Settings(  # metadata would carry every SLURM_* variable
                x_disable_meta=True, x_save_requirements=False, console="off", disable_code=True, quiet=True
            ),
        )
    except wandb.Error as error:
        raise UserError(
            f"W&B could not start: {error}. To train without a connection, add --wandb.mode offline"
        ) from error
    run.define_metric("trainer/global_step")
    run.define_metric("*", step_metric="trainer/global_step")
    trainer.loggers.append(WandbLogger(experiment=run, save_dir=folder.path))
    try:
        yield
    except BaseException:
        run.finish(exit_code=1)
        raise
    run.finish()


def _tables(result: Result, split: str, data: ImageDataModule) -> dict[str, Any]:
    import wandb

    classes = list(data.classes)
    curve = wandb.Table(["passes", "error"], [[n + 1, e] for n, e in enumerate(result[f"{split}/error_by_passes"])])
    cells = [
        [classes[i], classes[j], n]
        for i, row in enumerate(result[f"{split}/confusion"])
        for j, n in enumerate(row)
        if n
    ]
    mistakes = wandb.Table(["image", "position", "label", "answer", "nll"])
    for mistake in result[f"{split}/worst_mistakes"]:
        image = wandb.Image(data.stored_image(split, mistake["position"]))
        mistakes.add_data(
            image, mistake["position"], classes[mistake["label"]], classes[mistake["answer"]], mistake["nll"]
        )
    fields = {name: name for name in ("Actual", "Predicted", "nPredictions")}
    return {
        f"{split}/error_by_passes": wandb.plot.line(curve, "passes", "error", title="Error by ensemble size"),
        f"{split}/confusion": wandb.plot_table(
            "wandb/confusion_matrix/v1", wandb.Table(list(fields), cells), fields, {"title": "Confusion matrix"}
        ),
        f"{split}/worst_mistakes": mistakes,
    }


def log_result(experiment: Experiment, trainer: Trainer, result: Result) -> None:
    """To each W&B logger, also one that the user put in `trainer.logger`."""
    for run in (logger.experiment for logger in trainer.loggers if isinstance(logger, WandbLogger)):
        for split in "val", "test":
            if f"{split}/error" in result:
                run.log(_tables(result, split, experiment.datamodule))
        run.summary.update({key: value for key, value in flatten(result) if not isinstance(value, list | None)})
