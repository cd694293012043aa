"""`test` and `validate`: evaluate a checkpoint as an ensemble."""

from pathlib import Path

from lightning.pytorch.loggers import Logger

from app import checkpoints, job, result
from app.cli import Experiment
from app.errors import UserError
from app.identity import identify
from app.metrics_file import MetricsFile
from app.progress import Progress
from app.run_folder import RunFolder
from app.trainer import build_trainer


def main(command: str, args: list[str]) -> int:
    experiment = Experiment(command, args)
    config, model, data, checkpoint = experiment.config, experiment.model, experiment.datamodule, experiment.checkpoint
    assert checkpoint is not None
    path, split = Path(config.ckpt_path).expanduser().absolute(), "test" if command == "test" else "val"
    checkpoints.restore(checkpoint, model, data)
    if command == "validate":
        if not checkpoint["data"]["sizes"]["val"]:
            raise UserError("this checkpoint was trained with no validation split: use `test`")
        checkpoints.require_unseen_validation(checkpoint, data)
    else:
        checkpoints.require_unseen_test(checkpoint, data)
    images = data.fingerprint(["test"]) if command == "test" else data.training_fingerprint

    folder, loggers = None, list[Logger]()
    if config.run_dir:
        facts = {"command": command, "checkpoint": checkpoints.digest(path), "data content": images}
        facts["weights"] = f"{path.name} of {checkpoint.get('experiment')}"
        folder = RunFolder(Path(config.run_dir), identify(experiment.settings(changed_only=True), **facts))
        loggers.append(MetricsFile(folder.metrics))
    elif config.wandb is not None:
        raise UserError(f"W&B keeps its files in a run folder: add --run_dir to `{command}`")
    trainer = build_trainer(experiment, folder.path if folder else Path(), [Progress()], loggers)
    if getattr(trainer, f"limit_{split}_batches") == 0:
        raise UserError(f"trainer.limit_{split}_batches is 0, which leaves nothing to evaluate")

    def work() -> result.Result:
        getattr(trainer, command)(model, datamodule=data, verbose=False)
        return result.build(experiment, trainer, checkpoint, path, split)

    job.run(experiment, trainer, folder, work)
    return 0
