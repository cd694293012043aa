"""The config's sections beside Lightning's `model`, `data` and `trainer`."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass
class SecondStage:
    """Training that follows early stopping, as in the Maxout paper.

    Args:
        until: `likelihood`: train on all images until the NLL of those that were held out falls to the best
            checkpoint's training NLL. `dropout_loss`: the same, measured with dropout on. `best_epoch`: train on all
            images for as many epochs as the best checkpoint took. `patience`: keep the split, and stop early again.
        start: From the best checkpoint, or from the first weights with the schedule reset.
        lr: Let the schedule go on, hold the starting value, or hold this number.
        momentum: The same choices.
        max_epochs: The stage also ends, and counts as complete, after this many epochs.
    """

    until: Literal["likelihood", "dropout_loss", "best_epoch", "patience"] = "likelihood"
    start: Literal["best", "scratch"] = "best"
    lr: Literal["schedule", "hold"] | float = "schedule"
    momentum: Literal["schedule", "hold"] | float = "schedule"
    max_epochs: int | None = None


@dataclass
class Published:
    """The paper's result for this config. It is shown only beside a result on the same, complete data.

    Args:
        data: The data set, such as `mnist` or `svhn+extra`.
        error: The test error, from 0 to 1.
        passes: The ensemble's size.
    """

    data: str
    error: float
    passes: int = 1


@dataclass
class Wandb:
    """Log to Weights & Biases as well as to metrics.csv.

    Args:
        project: The W&B project. The default is WANDB_PROJECT, or else `small-image-classifiers`.
        entity: The user or team. The default is W&B's.
        mode: `offline` only writes files, for `wandb sync`. The default is WANDB_MODE, or else `online`.
        tags: Added to the tags for family and data set.
    """

    project: str | None = None
    entity: str | None = None
    mode: Literal["online", "offline"] | None = None
    tags: tuple[str, ...] = ()


# The top-level settings: name, type, default, help.
OPTIONS: list[tuple[str, Any, Any, str]] = [
    ("seed_everything", int, 0, "Seeds the weights, the order of the images and every random draw."),
    ("ckpt_path", str | None, None, "A checkpoint. Its model and data sections go under your other options."),
    ("allow_import", str | None, None, "Modules of yours that the checkpoint may name, separated by commas."),
    ("run_dir", str | None, None, "The run folder. For `fit` the default is runs/NAME-HASH."),
    ("name", str | None, None, "The run's name. The default is the first config's."),
    ("test_after_fit", bool, True, "End `fit` by testing once."),
    ("patience", int | None, None, "Stop after this many epochs without a lower validation error."),
    ("second_stage", SecondStage | None, None, "Training that follows early stopping."),
    ("checkpoint_minutes", float, 10.0, "Save last.ckpt this often, as well as after each epoch."),
    ("fast_paths", bool, True, "False runs every layer in its plain PyTorch form."),
    ("triton", bool, False, "Run FMP on its Triton kernel, on a GPU."),
    ("published", Published | None, None, "The paper's result."),
    ("wandb", Wandb | None, None, "Log to Weights & Biases."),
]
