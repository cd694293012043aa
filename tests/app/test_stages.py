import pytest
import torch
import torch.nn.functional as F

from datamodules import Digits
from modules.maxout import MaxoutNet
from tests.support import MAXOUT, NO_HIDDEN_LAYERS, checkpoint, result, rows, tiny


def fit(app, *flags, folder="run"):
    sizes = ["--data.val_size=348", "--data.batch_size=250"]
    app(*tiny(MAXOUT, 80), *NO_HIDDEN_LAYERS, *sizes, "--patience=2", f"--run_dir={folder}", *flags)
    return result(folder)


def column(name, folder="run"):
    return [row[name] for row in rows(folder) if name in row]


def test_early_stopping_keeps_the_first_best(app):
    record, errors = fit(app), column("val/error")
    assert record["checkpoint"]["epochs"] == errors.index(min(errors)) + 1 == record["epochs"] - 2


def test_continuing_until_the_likelihoods_match(app):
    record = fit(app, "--second_stage={until: likelihood, lr: hold, momentum: hold}")
    best, last, losses = checkpoint("run", "best"), checkpoint("run"), column("second_stage/loss")
    model, data = (
        MaxoutNet.load_from_checkpoint("run/checkpoints/best.ckpt").cpu().eval(),
        Digits(val_size=348, batch_size=2000),
    )
    (batch,) = data.batches("train")
    target = F.cross_entropy(model(batch.images), batch.labels).item()
    assert column("second_stage/target")[0] == pytest.approx(target, rel=1e-4)
    assert losses[-1] <= target < min(losses[:-1], default=9) and record["second_stage"] == {
        "epochs": len(losses),
        "complete": True,
    }
    first = record["epochs"] - len(losses)
    assert record["steps"] == 4 * first + 6 * len(losses) and len(column("val/error")) == first
    assert column("train/lr")[-1] == best["optimizer_states"][0]["param_groups"][0]["lr"]
    assert record["checkpoint"]["path"] == "checkpoints/last.ckpt" and last["data"]["trained_on_val"]
    assert "trained on the validation images" in app.fails("validate", "--ckpt_path=run/checkpoints/last.ckpt")


def test_retraining_starts_afresh_on_all_images_for_the_best_epoch_count(app):
    record = fit(app, "--second_stage={start: scratch, until: best_epoch}")
    assert record["second_stage"]["epochs"] == record["best_validation"]["epochs"]
    fit(app, "--data.val_size=0", "--trainer.max_steps=2", folder="fresh")
    retraining = [row for row in rows("run") if row["epoch"] == record["epochs"] - record["second_stage"]["epochs"]]
    assert retraining[0]["train/lr"] == column("train/lr", "fresh")[0]
    assert retraining[0]["train/loss"] == pytest.approx(column("train/loss", "fresh")[0], abs=0.01)

    cut = fit(
        app,
        "--second_stage={start: scratch, until: best_epoch}",
        f"--trainer.max_epochs={record['epochs'] - 1}",
        folder="cut",
    )
    assert not cut["second_stage"]["complete"] and cut["checkpoint"]["path"] == "checkpoints/best.ckpt"


def test_retraining_forgets_a_checkpoint_that_the_first_stage_was_continued_from(app):
    flags = [*tiny(MAXOUT, 80), *NO_HIDDEN_LAYERS, "--patience=1", "--second_stage={start: scratch, until: best_epoch}"]
    app(*flags, "--run_dir=whole")
    app(*flags, "--run_dir=run", "--trainer.max_time=00:00:00:00")
    app(*flags, "--run_dir=run", "--ckpt_path=run/checkpoints/last.ckpt")
    assert result("run")["second_stage"]["complete"]
    torch.testing.assert_close(checkpoint("run")["state_dict"], checkpoint("whole")["state_dict"], rtol=0, atol=0)
    assert "only one of them" in app.fails(*flags, "--model.lr_scheduler=modules.optim.WarmupDecay")


def test_a_second_stage_has_its_own_cap(app):
    record = fit(app, "--second_stage={start: scratch, until: likelihood, lr: 0, max_epochs: 2}")
    assert record["second_stage"] == {"epochs": 2, "complete": True}


def test_a_second_stage_that_keeps_the_split(app):
    record = fit(app, "--second_stage={until: patience, lr: 0.0086, momentum: 0.9}")
    assert column("train/lr")[-1] == 0.0086 and record["steps"] == 4 * record["epochs"]
    assert record["best_validation"]["error"] == pytest.approx(min(column("val/error")))
    assert record["checkpoint"]["path"] == "checkpoints/best.ckpt" and record["second_stage"]["complete"]
    assert not torch.equal(*(checkpoint("run", name)["state_dict"]["net.output.bias"] for name in ("best", "last")))


def test_without_validation_both_are_skipped_with_a_notice(app):
    record = fit(app, "--second_stage.until=likelihood", "--data.val_size=0", "--trainer.max_epochs=4")
    assert record["epochs"] == 4 and "second_stage" not in record and "skipped" in app.err
