"""The modules under a plain Lightning Trainer, as a user's own script would run them."""

from functools import partial

import pytest
import torch
from lightning.pytorch import Callback, Trainer
from torch.utils.data import DataLoader, TensorDataset

from modules.fmp import FMPNet
from modules.maxout import MaxoutNet
from modules.optim import ClassicalMomentum, MaxoutSchedule, WarmupDecay
from tests.support import MAXOUT

SHAPES = {"image_shape": (1, 8, 8), "num_classes": 3}


class Settings(Callback):
    def __init__(self):
        self.lr, self.momentum = [], []

    def on_train_batch_start(self, trainer, *_):
        self.lr.append([group["lr"] for group in trainer.optimizers[0].param_groups])
        self.momentum.append(trainer.optimizers[0].param_groups[0].get("momentum"))


def loader():
    return DataLoader(TensorDataset(torch.randn(8, 1, 8, 8), torch.arange(8) % 3), batch_size=4)


def trainer(epochs):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", max_epochs=epochs, callbacks=[Settings()], **quiet)


def maxout_settings(**schedule):
    optimizer, scheduler = partial(ClassicalMomentum, lr=0.1, momentum=0.5), partial(MaxoutSchedule, **schedule)
    model = MaxoutNet(
        MAXOUT["init_args"]["conv"], conv_lr_scale=0.05, optimizer=optimizer, lr_scheduler=scheduler, **SHAPES
    )
    (run := trainer(5)).fit(model, loader())
    return run.callbacks[0]


def test_classical_momentum_keeps_the_rate_inside_the_velocity():
    weight, expected, velocity = torch.ones(1, requires_grad=True), 1.0, 0.0
    optimizer = ClassicalMomentum([weight], momentum=0.6)
    for lr, grad in (0.1, 2.0), (0.01, -1.0), (0.5, 3.0):
        optimizer.param_groups[0]["lr"], weight.grad = lr, torch.tensor([grad])
        optimizer.step()
        velocity = 0.6 * velocity - lr * grad
        expected += velocity
    assert weight.item() == pytest.approx(expected)


def test_the_exponential_rule_the_ramp_and_the_layer_scale():
    seen = maxout_settings(decay_factor=2, min_lr=0.001, final_momentum=0.8, ramp_epochs=4)
    rates = [max(0.1 / 2**t, 0.001) for t in range(10)]
    torch.testing.assert_close(seen.lr, [[rate, 0.05 * rate] for rate in rates])
    assert seen.momentum == pytest.approx([0.5, 0.5, 0.6, 0.6, 0.7, 0.7, 0.8, 0.8, 0.8, 0.8])


def test_the_linear_rule():
    seen = maxout_settings(final_fraction=0.1, decay_epochs=3)
    assert [lr for lr, _ in seen.lr] == pytest.approx([0.07, 0.07, 0.04, 0.04] + [0.01] * 6)


def test_warmup_decay_spans_the_run():
    model = FMPNet(
        2, 2, optimizer=partial(torch.optim.SGD, lr=1), lr_scheduler=partial(WarmupDecay, warmup=0.5), **SHAPES
    )
    (run := trainer(2)).fit(model, loader())
    assert run.callbacks[0].lr == [[0.25], [0.75], [0.75], [0.25]]


def test_validate_then_fit_then_load_with_weights_only():
    model, run = FMPNet(3, 2, windows="disjoint", optimizer=torch.optim.Adam, **SHAPES), trainer(1)
    assert 0 <= run.validate(model, loader(), verbose=False)[0]["val/error"] <= 1
    run.fit(model, loader())
    run.save_checkpoint("own.ckpt")
    loaded = FMPNet.load_from_checkpoint("own.ckpt", weights_only=True, map_location="cpu")
    assert loaded.windows == "disjoint"
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
