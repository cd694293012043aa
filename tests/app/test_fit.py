import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from modules.fmp import FMPNet
from tests.support import CPU, DCTI, FMP, MAXOUT, checkpoint, result, rows, tiny


def only_run():
    (folder,) = Path("runs").iterdir()
    return folder


def test_the_quickstart_learns_and_leaves_a_whole_run(app):
    out = app("fit", "--config", "quickstart", "--trainer.accelerator=cpu")
    folder = only_run()
    record = result(folder)
    assert record["test/error"] < 0.04 and record["test/error"] <= record["test/error_single_pass"]
    assert (record["test/count"], record["test/passes"], record["epochs"], record["seed"]) == (449, 12, 30, 0)
    assert record["data"]["sizes"] == {"train": 1146, "val": 202, "test": 449} and not record["data"]["partial"]
    assert record["versions"]["torch"] == torch.__version__.split("+")[0] and record["train_seconds"] > 0
    assert f"{record['test/error']:.2%}" in out and str(folder) in out and "Epoch 30" in app.err
    errors = [row["val/error"] for row in rows(folder) if "val/error" in row]
    assert len(errors) == 30 and record["checkpoint"]["epochs"] == errors.index(min(errors)) + 1
    assert checkpoint(folder)["epoch"] == 29 and checkpoint(folder)["parameters"] == record["parameters"]
    assert FMPNet.load_from_checkpoint(folder / "checkpoints/best.ckpt").parameter_count == record["parameters"]


def test_the_same_experiment_is_the_same_folder(app):
    first = app(*tiny())
    folder = only_run()
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    shutil.copytree("data", "moved")
    incidental = [
        "--data.root=moved",
        "--trainer.max_time=00:01:00:00",
        "--test_after_fit=false",
        "--trainer.logger=false",
    ]
    for again in [*tiny(), *incidental], ["fit", "--config", folder / "config.yaml"]:
        assert app(*again) == "This run has already finished.\n" + first
    assert before == {path: path.read_bytes() for path in only_run().rglob("*") if path.is_file()}
    assert yaml.safe_load((folder / "config.yaml").read_text())["model"]["init_args"]["slope"] == 0.333


def test_changed_settings_or_data_get_a_new_folder_and_never_overwrite(app):
    app(*tiny(epochs=1))
    message = app.fails(*tiny(epochs=1), "--run_dir", only_run(), "--model.width=5", "--seed_everything=3")
    assert "model.width is 4 there and 5 here" in message and "seed_everything is the default there" in message
    app(*tiny(epochs=1), "--model.optimizer=Adam")
    labels = np.load("data/prepared/digits/test-labels.npy")
    np.save("data/prepared/digits/test-labels.npy", labels[::-1])
    app(*tiny(epochs=1))
    assert len(list(Path("runs").iterdir())) == 3


def test_evaluation_does_not_change_training(app):
    app(*tiny(), "--run_dir=a", "--trainer.check_val_every_n_epoch=2")
    app(
        *tiny(),
        "--run_dir=b",
        "--model.val_passes=3",
        "--trainer.val_check_interval=2",
        "--trainer.num_sanity_val_steps=1",
    )
    app(*tiny(), "--run_dir=c", "--seed_everything=1")
    a, b, c = (checkpoint(folder)["state_dict"]["net.output.weight"] for folder in "abc")
    assert torch.equal(a, b) and not torch.equal(a, c)


def test_a_test_that_was_skipped_runs_later_without_training(app):
    app(*tiny(), "--run_dir=run", "--test_after_fit=false", "--data.val_size=0")
    saved = Path("run/checkpoints/last.ckpt").read_bytes()
    assert "test/error" not in result("run") and not Path("run/checkpoints/best.ckpt").exists()
    app(*tiny(), "--run_dir=run", "--data.val_size=0")
    assert result("run")["test/count"] == 449 and Path("run/checkpoints/last.ckpt").read_bytes() == saved


def test_max_steps_is_a_normal_finish_whose_last_weights_are_validated(app):
    app(*tiny(), "--run_dir=run", "--trainer.max_steps=7")
    assert result("run")["steps"] == 7 and [row["step"] for row in rows("run") if "val/error" in row] == [5, 7]


@pytest.mark.parametrize(
    "flags, shown",
    [
        ([], True),
        (["--trainer.limit_test_batches=1", "--data.eval_batch_size=100"], False),
        (["--published.data=mnist"], False),
    ],
)
def test_the_published_figure_stands_only_beside_the_same_whole_data(app, flags, shown):
    app(*tiny(epochs=1), "--run_dir=run", "--published={data: digits, error: 0.0123}", *flags)
    assert ("1.23%" in app.out) == shown == (result("run")["published"] is not None)


@pytest.mark.parametrize(
    "flags, steps",
    [(["check_val_every_n_epoch=2"], [10, 15]), (["check_val_every_n_epoch=2", "max_steps=12"], [10, 12]),
     (["val_check_interval=4"], [4, 9, 14, 15])],
)  # fmt: skip
def test_the_final_weights_are_always_validated(app, flags, steps):
    app(*tiny(epochs=3), "--run_dir=run", *(f"--trainer.{flag}" for flag in flags))
    assert [row["step"] for row in rows("run") if "val/error" in row] == steps
    assert f"best validation error     {min(row.get('val/error', 1) for row in rows('run')):.2%}" in app.out


def test_a_branch_with_nothing_left_to_train_is_refused(app):
    app(*tiny(epochs=1), "--run_dir=first")
    for name, limits in ("last", []), ("best", []), ("last", ["--trainer.max_epochs=9", "--trainer.max_steps=5"]):
        branch = [f"--ckpt_path=first/checkpoints/{name}.ckpt", "--run_dir=more", *limits]
        assert "1 epochs and 5 steps" in app.fails(*tiny(epochs=1), *branch)


def test_a_checkpoint_continues_in_a_new_folder_and_a_new_rate_wins(app):
    app(*tiny(epochs=2), "--run_dir=short", "--model.optimizer=AdamW")
    app(*tiny(epochs=3), "--run_dir=long", "--model.optimizer=AdamW")
    app(*tiny(epochs=2), "--run_dir=short", "--model.optimizer=AdamW", "--ckpt_path=short/checkpoints/last.ckpt")
    assert "already finished" in app.out
    more = ["fit", *CPU, "--trainer.max_epochs=3", "--trainer.log_every_n_steps=2"]
    app(*more, "--ckpt_path=short/checkpoints/last.ckpt", "--run_dir=more")
    torch.testing.assert_close(checkpoint("more")["state_dict"], checkpoint("long")["state_dict"], rtol=0, atol=0)
    app(*more, "--ckpt_path=short/checkpoints/best.ckpt", "--run_dir=slower", "--model.optimizer.lr=1e-5")
    assert {row["train/lr"] for row in rows("slower") if "train/lr" in row} == {1e-5} and result("slower")[
        "steps"
    ] == 15


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("model", [FMP, MAXOUT, DCTI], ids=["fmp", "maxout", "dcti"])
def test_mixed_precision_tracks_float32(app, model, precision):
    app(*tiny(model), "--run_dir=mixed", f"--trainer.precision={precision}", "--trainer.deterministic=true")
    app(*tiny(model), "--run_dir=single")
    assert result("single")["hardware"]["training_precision"] == "32-true"
    mixed, single = ([row["train/loss"] for row in rows(f) if "train/loss" in row] for f in ("mixed", "single"))
    assert mixed != single and mixed == pytest.approx(single, rel=0.03)


@pytest.mark.parametrize(
    "start, batch, together, steps", [("last", 256, 1, 10), ("last", 150, 2, 10), ("best", 600, 1, 6)]
)
def test_a_new_schedule_on_a_checkpoint_spans_the_steps_that_are_left(app, start, batch, together, steps):
    app(*tiny(epochs=4), "--run_dir=first", "--trainer.check_val_every_n_epoch=4")
    more = ["--model.lr_scheduler=modules.optim.WarmupDecay", "--trainer.max_epochs=6", "--trainer.log_every_n_steps=1"]
    more += [f"--ckpt_path=first/checkpoints/{start}.ckpt", "--run_dir=more", f"--data.batch_size={batch}", *CPU]
    more += [f"--trainer.accumulate_grad_batches={together}"]
    app("fit", *more, "--trainer.max_time=00:00:00:00")
    app("fit", *more)
    rates = [row["train/lr"] for row in rows("more") if "train/lr" in row]
    middles = [(step + 0.5) / steps for step in range(steps)]
    assert rates == pytest.approx([0.001 * min(done / 0.1, (1 - done) / 0.9) for done in middles])


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_max_norm_holds_in_every_checkpoint(app, precision):
    app(*tiny(MAXOUT), "--run_dir=run", "--model.max_norm=0.005", f"--trainer.precision={precision}")
    for name in "best", "last":
        norms = checkpoint("run", name)["state_dict"]["net.output.weight"].norm(dim=1)
        assert norms.max().item() == pytest.approx(0.005, rel=1e-5)


def test_a_users_own_net_trains_and_needs_permission_to_be_opened(app, monkeypatch):
    Path("my_nets.py").write_text(
        "from torch import nn\nfrom modules.layers import FractionalMaxPool2d\n"
        "class Mine(nn.Sequential):\n"
        "    def __init__(self, classes: int = 10):\n"
        "        super().__init__(FractionalMaxPool2d(1.3), nn.Flatten(), nn.LazyLinear(classes))\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    app(*tiny({"class_path": "modules.custom.CustomNet", "init_args": {"net": "my_nets.Mine"}}), "--run_dir=run")
    test = ["test", "--ckpt_path=run/checkpoints/best.ckpt", *CPU]
    assert "--allow_import my_nets" in app.fails(*test)
    app(*test, "--allow_import", "my_nets", "--run_dir=again")
    assert result("again")["test/error_by_passes"] == result("run")["test/error_by_passes"]
    assert result("run")["test/passes"] == 12


def test_the_users_callbacks_and_loggers_are_added_to_ours(app):
    early = {"class_path": "EarlyStopping", "init_args": {"monitor": "val/nll", "min_delta": 9, "patience": 1}}
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": "extra"}}
    app(
        *tiny(epochs=9),
        "--run_dir=run",
        f"--trainer.callbacks={json.dumps([early])}",
        f"--trainer.logger={json.dumps(logger)}",
    )
    assert result("run")["epochs"] == 2 and rows("run") and list(Path("extra").rglob("metrics.csv"))
