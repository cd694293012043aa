"""What `fit`, `validate` and `test` do around their work: one writer, W&B, the result and its summary."""

from collections.abc import Callable
from contextlib import ExitStack

import torch.distributed as dist
from lightning.pytorch import Trainer

from app import mistakes, wandb_run
from app.cli import Experiment
from app.errors import ALREADY_FINISHED
from app.result import Result, summary
from app.run_folder import RunFolder
from modules.kernels import fast_paths


def run(experiment: Experiment, trainer: Trainer, folder: RunFolder | None, work: Callable[[], Result]) -> None:
    """Do `work` and record its result, unless the folder already has it."""

    def recorded() -> Result | None:
        result = folder.read_result() if folder else None
        wants_test = experiment.command == "fit" and experiment.config.test_after_fit
        return None if result is None or (wants_test and "test/error" not in result) else result

    with ExitStack() as stack:
        if folder:
            folder.check()
        if folder and trainer.is_global_zero and not recorded():
            wandb_run.require_login(experiment)
            stack.enter_context(folder.claimed(experiment.settings(), [experiment.command, *experiment.args]))
        result = recorded()
        if result is None:
            if folder:
                stack.enter_context(wandb_run.recording(experiment, trainer, folder))
            with fast_paths(experiment.config.fast_paths, experiment.config.triton):
                result = work()
            if folder and trainer.is_global_zero:
                wandb_run.log_result(experiment, trainer, result)
                mistakes.write(folder.mistakes, result, experiment.datamodule)
                folder.write_result(result)
        elif trainer.is_global_zero:
            print(ALREADY_FINISHED)
    if dist.is_initialized():
        dist.destroy_process_group()
    if trainer.is_global_zero:
        print(summary(result, folder.path if folder else None))
