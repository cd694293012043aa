"""The config's sections beside Lightning's `model`, `data` and `trainer`."""

from dataclasses import dataclass
from typing import Literal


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
    """

    until: Literal["likelihood", "dropout_loss", "best_epoch", "patience"] = "likelihood"
    start: Literal["best", "scratch"] = "best"
    lr: Literal["schedule", "hold"] | float = "schedule"
    momentum: Literal["schedule", "hold"] | float = "schedule"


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
