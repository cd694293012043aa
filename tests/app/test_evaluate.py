import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from tests.support import CPU, checkpoint, result, tiny, write_prepared

BEST = "--ckpt_path=run/checkpoints/best.ckpt"


@pytest.fixture
def run(app):
    app(
        *tiny(),
        "--run_dir=run",
        "--seed_everything=4",
        "--data.preprocess=[GCN, ZCA]",
        "--trainer.limit_train_batches=4",
    )
    return result("run")


def figures(record):
    return {key: value for key, value in record.items() if key.startswith("test/")}


def test_a_checkpoint_alone_repeats_the_fits_figures_at_any_batch_size(app, run):
    for file in [*Path("data").rglob("train-*"), *Path("data").rglob("*.npz")]:
        file.write_bytes(b"not needed")
    shutil.copy("run/checkpoints/best.ckpt", "alone.ckpt")
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    app("test", "--ckpt_path=../alone.ckpt", "--run_dir=same", *CPU)
    assert figures(result("same")) == figures(run) and not Path("data").exists()
    app("test", "--ckpt_path=../alone.ckpt", "--run_dir=sevens", "--data.batch_size=7", *CPU)
    assert result("sevens")["test/confusion"] == run["test/confusion"]
    assert result("sevens")["test/nll"] == pytest.approx(run["test/nll"], rel=1e-5)


def test_a_flag_beats_the_checkpoint_and_the_fit_is_left_alone(app, run):
    app("test", "--model.test_passes=5", BEST, "--run_dir=five", *CPU)
    assert result("five")["test/passes"] == 5
    assert result("five")["test/error_by_passes"][:3] == run["test/error_by_passes"]
    assert "different experiment" in app.fails("test", BEST, "--run_dir=run", *CPU)
    assert result("run") == run


def test_validate_uses_only_images_that_were_held_out(app, run):
    app("validate", BEST, "--run_dir=val", *CPU)
    assert result("val")["val/count"] == 135 and result("val")["val/passes"] == 3
    assert result("val")["val/error_by_passes"][0] == run["best_validation"]["error"]
    assert "validation split differs" in app.fails("validate", BEST, "--data.val_size=600")


def test_settings_that_do_not_fit_the_checkpoint_are_refused(app, run):
    write_prepared("mnist", (28, 28, 1), 10, test=4)
    assert "is for digits" in app.fails("test", BEST, "--data=MNIST", "--data.image_size=8")
    assert "size mismatch" in app.fails("test", BEST, "--model.width=5")
    assert "shape [1, 8, 8]" in app.fails("test", BEST, "--data.image_size=9")


def test_no_weights_or_damaged_weights_are_an_error(app, run):
    whole, stored = Path("run/checkpoints/best.ckpt").read_bytes(), checkpoint("run", "best")
    at = whole.index(stored["state_dict"]["net.output.weight"].numpy().tobytes())
    Path("cut.ckpt").write_bytes(whole[:-100])
    Path("flipped.ckpt").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save(stored | {"format_version": 99}, "newer.ckpt")
    messages = {
        "cut": "damaged",
        "flipped": "checksum",
        "foreign": "not written by",
        "newer": "version 99",
        "last": "no checkpoint",
    }
    for name, message in messages.items():
        assert message in app.fails("test", f"--ckpt_path={name}.ckpt")
    assert "needs weights" in app.fails("test", "--config=quickstart")
    assert "no checkpoint file" in app.fails("test", "--ckpt_path=http://127.0.0.1/last.ckpt")


class RunsOnLoad:
    def __reduce__(self):
        return Path.touch, (Path("imported"),)


def test_a_strangers_checkpoint_imports_and_runs_nothing(app, run, monkeypatch):
    Path("theirs.py").write_text("open('imported', 'w').close()\nclass Thing: pass\n")
    Path("theirs.yaml").write_text("class_path: theirs.Thing")
    monkeypatch.syspath_prepend(Path.cwd())
    edits = [
        lambda c: c["model"].update(class_path="theirs.Thing"),
        lambda c: c["data"].update(class_path="theirs.Thing"),
        lambda c: c["model"]["init_args"].update(optimizer="theirs.Thing"),
        lambda c: c["model"]["init_args"].update(optimizer="{class_path: theirs.Thing}"),
        lambda c: c["model"]["init_args"].update(optimizer="modules.classifier.torch.load"),
        lambda c: c["data"]["init_args"].update(preprocess=[{"class_path": "theirs.Thing"}]),
        lambda c: c.update(model="theirs.yaml"),
        lambda c: c.update(name=RunsOnLoad()),
    ]
    for edit in edits:
        edit((stored := checkpoint("run"))["config"])
        torch.save(stored, "theirs.ckpt")
        app.fails("test", "--ckpt_path=theirs.ckpt")
    stored = checkpoint("run")
    stored["config"]["trainer"] = {"callbacks": ["theirs.Thing"]}
    stored["hyper_parameters"] |= {"_class_path": "theirs.Thing", "_instantiator": "theirs.Thing"}
    stored["config"]["data"]["init_args"]["root"] = "their-folder"
    torch.save(stored, "theirs.ckpt")
    app("test", "--ckpt_path=theirs.ckpt", *CPU)
    assert not Path("imported").exists() and "theirs" not in sys.modules and not Path("their-folder").exists()
