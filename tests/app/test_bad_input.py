from pathlib import Path

import pytest
import torch

from modules.classifier import Classifier
from tests.support import checkpoint, result, tiny


@pytest.mark.parametrize(
    "flag, named",
    [
        ("--model.widht=3", "widht"),
        ("--trainer.max_epoch=3", "max_epoch"),
        ("--model.windows=wide", "wide"),
        ("--model.width=0", "width must be above 0"),
        ("--model.depth=100000", "field would be over"),
        ("--model.ratio=0.7", "ratio must be above 1"),
        ("--model.test_passes=0", "test_passes"),
        ("--data.batch_size=0", "batch_size"),
        ("--data.val_size=5000", "leaves none"),
        ("--data.image_size=99999", "image_size"),
        ("--data.canvas=6", "would crop"),
        ("--data.augment.crop=8", "augment.crop"),
        ("--seed_everything=-1", "seed_everything"),
        ("--trainer.precision=bf16-true", "trainer.precision"),
        ("--trainer.strategy=ddp_spawn", "trainer.strategy"),
        ("--trainer.max_epochs=0", "nothing to train"),
        ("--second_stage.until=likelihood", "set patience"),
        ("--config=missing.yaml", "paper/fmp-mnist"),
        ("--data=CIFAR10", "cifar-10-python.tar.gz"),
    ],
)
def test_one_message_before_any_run(app, flag, named):
    message = app.fails(*tiny(), flag)
    assert named in message and len(message) < 1500 and not Path("runs").exists()


def test_a_mistyped_key_in_a_file(app):
    Path("typo.yaml").write_text("trainer:\n  max_epoch: 3\n")
    assert "max_epoch" in app.fails(*tiny(), "--config=typo.yaml")


def test_a_run_folder_that_cannot_or_must_not_be_written(app):
    Path("file").touch()
    assert "cannot write to the run folder" in app.fails(*tiny(), "--run_dir=file/run")
    Path("config.yaml").write_text("mine")
    assert "would be overwritten" in app.fails(*tiny(), "--run_dir=.")
    assert Path("config.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    "poison",
    [lambda loss: loss * torch.nan, lambda loss: loss + (loss - loss.detach()).sqrt()],
    ids=["loss", "gradient"],
)
def test_divergence_keeps_the_last_good_checkpoint(app, monkeypatch, poison):
    step = Classifier.training_step

    def diverging(self, batch, batch_idx):
        loss = step(self, batch, batch_idx)
        return poison(loss) if self.global_step == 9 else loss

    monkeypatch.setattr(Classifier, "training_step", diverging)
    assert "not finite" in app.fails(*tiny(), "--run_dir=run", "--data.val_size=0", "--data.batch_size=270")
    assert checkpoint("run")["global_step"] == 5 and not Path("run/result.json").exists()


def test_configs_as_people_save_them(app):
    text = Path(__file__).parents[2].joinpath("configs/quickstart.yaml").read_text().replace("0.004", "4e-3")
    Path("my config.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    app("fit", "--config", "quickstart", "--trainer.max_steps=1", "--run_dir=run")
    assert "already finished" in app("fit", "--config", "my config.yaml", "--trainer.max_steps=1", "--run_dir=run")
    assert result("run")["steps"] == 1


def test_prepare_and_unknown_commands(app):
    assert "digits train: 1,348 images" in app("prepare", "digits", "--root", "here")
    assert Path("here/prepared/digits/test-images.npy").exists()
    app("train", code=2)
    assert "unknown command 'train'" in app.err
