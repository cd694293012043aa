import errno
import os
import signal
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from modules.classifier import Classifier
from tests.support import (
    COMPACT,
    DCTI,
    FAST,
    FMP,
    MAXOUT,
    assert_same_run,
    checkpoint,
    finish,
    result,
    start,
    tiny,
    wait_for,
)

DECAY = ["--model.lr_scheduler=ExponentialLR", "--model.lr_scheduler.gamma=0.5"]
PLATEAU = ["--model.lr_scheduler=lightning.pytorch.cli.ReduceLROnPlateau", "--model.lr_scheduler.monitor=val/error"]
STAGE = ["--patience=1", "--data.batch_size=700", "--model.optimizer.lr=0.001"]
MIXED = ["--data.augment={flip: alternate, cutout: 2, mixup: 0.4, cutmix: 1}"]
CASES = {
    "fmp": (FMP, 2, DECAY),
    "dcti, accumulated, no validation": (DCTI, 2, [*DECAY, "--trainer.accumulate_grad_batches=2", "--data.val_size=0"]),
    "fast options": (COMPACT, 2, [*FAST, *MIXED, "--model.train_scales=[0.6, 1]", "--data.batch_size=500"]),
    "max_steps": (FMP, 9, [*DECAY, "--trainer.max_steps=7", "--trainer.val_check_interval=2"]),
    "plateau": (
        FMP,
        3,
        [*PLATEAU, "--model.lr_scheduler.patience=0", "--data.batch_size=700", "--trainer.max_steps=6"],
    ),
    "second stage from best": (MAXOUT, 4, [*STAGE, "--second_stage={until: dropout_loss, momentum: hold}"]),
    "second stage from scratch": (MAXOUT, 9, [*STAGE, "--second_stage={start: scratch, until: best_epoch}"]),
}


def at_each_step(monkeypatch, action):
    def hook(self, *_):
        action(self)

    monkeypatch.setattr(Classifier, "on_before_optimizer_step", hook)


@pytest.mark.parametrize("case", CASES)
def test_a_run_stopped_at_every_step_ends_the_same(app, monkeypatch, case):
    model, epochs, flags = CASES[case]
    args = [*tiny(model, epochs), *flags]
    app(*args, "--run_dir=alone")
    assert ("second_stage" in result("alone")) == ("second" in case)
    steps = 0
    while steps < result("alone")["steps"]:
        number = [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT][steps % 3]
        with monkeypatch.context() as patch:
            at_each_step(
                patch, lambda model, at=steps, number=number: model.global_step == at and os.kill(os.getpid(), number)
            )
            app(*args, "--run_dir=stopped", code=128 + number)
        assert not Path("stopped/result.json").exists() and 0 < checkpoint("stopped")["global_step"] - steps <= 2
        steps = checkpoint("stopped")["global_step"]
    app(*args, "--run_dir=stopped")
    assert_same_run("alone", "stopped")


def test_max_time_and_a_crash_lose_nothing_and_double_nothing(app, monkeypatch):
    args = [*tiny(epochs=3), *DECAY]
    app(*args, "--run_dir=alone")
    app(*args, "--run_dir=broken", "--trainer.max_time=00:00:00:00")
    assert "Unfinished" in app.err and not Path("broken/result.json").exists()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        at_each_step(patch, lambda model: 1 / (model.global_step - 9))
        app(*args, "--run_dir=broken")
    with Path("broken/metrics.csv").open("a") as file:
        file.write("1,9,0.")  # a row cut short
    app(*args, "--run_dir=broken")
    assert_same_run("alone", "broken")


def test_a_full_disk_leaves_the_previous_checkpoint(app, monkeypatch):
    save = torch.save

    def fill(content, file):
        if content["global_step"] > 5:
            file.write(b"part")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(content, file)

    monkeypatch.setattr(torch, "save", fill)
    assert "No space left" in app.fails(*tiny(), "--run_dir=run")
    assert checkpoint("run")["global_step"] == 5 and not list(Path("run").rglob("*.draft"))


def test_a_folder_in_use_is_refused(app):
    Path("run").mkdir()
    with FileLock("run/.lock"):
        assert "another job" in app.fails(*tiny(), "--run_dir=run")


def test_sigterm_to_a_real_process_that_holds_its_folder(app):
    args = [*tiny(epochs=10_000), "--run_dir=run"]
    wait_for("run/checkpoints/last.ckpt", process := start(*args))
    try:
        assert "another job" in app.fails(*args)
    finally:
        process.terminate()
    output = finish(process, 143)
    assert f"SIGTERM at step {checkpoint('run')['global_step']}," in output
