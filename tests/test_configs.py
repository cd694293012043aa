import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import yaml

import configs
from app.cli import Experiment
from tests.support import CPU, DCTI, FMP, MAXOUT, PROJECT, finish, result, start, tiny, write_all_prepared

PARAMETERS = {
    "fmp-mnist": 519_946,
    "fmp-cifar100": 12_770_212,
    "fmp-cifar100-dropout": 28_660_036,
    "fmp-cifar10": 79_247_530,
    "fmp-cifar10-small": 3_176_490,
    "maxout-mnist-pi": 1_233_610,
    "maxout-mnist": 471_994,
    "maxout-cifar10": 16_247_830,
    "maxout-cifar10-augmented": 16_247_830,
    "maxout-cifar100": 16_292_920,
    "maxout-svhn": 10_461_050,
    "dcti-cifar10": 7_643_082,
    "dcti-cifar100": 7_689_252,
}


def test_every_paper_config_is_listed_and_opens_with_its_command():
    assert [name for name in configs.names() if name.startswith("paper/")] == sorted(f"paper/{n}" for n in PARAMETERS)
    for name in PARAMETERS:
        command, published, cost = configs.find(f"paper/{name}").read_text().splitlines()[:3]
        assert command.endswith(f"paper/{name}.yaml") and "Published" in published and "Cost" in cost


@pytest.mark.parametrize("name", PARAMETERS)
def test_paper_configs_have_the_published_size_and_take_a_step(name, monkeypatch):
    write_all_prepared()
    small = ["--data.batch_size=2", "--data.val_size=0"]
    experiment = Experiment("fit", [f"--config=configs/paper/{name}.yaml", *small])
    model, data = experiment.model, experiment.datamodule
    assert model.parameter_count == PARAMETERS[name]
    for step in data.preprocess:  # a full-size ZCA takes seconds to fit, and has its own tests
        if type(step).__name__ == "ZCA":
            step.load_state_dict({"mean": torch.zeros(3072), "matrix": torch.eye(3072)})
            monkeypatch.setattr(type(step), "fit", lambda *_: None)
    optimizer = model.make_optimizer(model.parameter_groups())
    written = yaml.safe_load(configs.find(f"paper/{name}").read_text())["model"]["init_args"]["optimizer"]
    assert optimizer.defaults == type(optimizer)(model.parameters(), **written["init_args"]).defaults
    model.make_scheduler(optimizer)
    batch, before = next(iter(data.train_dataloader())), model.net.output.weight.clone()
    F.cross_entropy(model(batch.images), batch.labels).backward()
    optimizer.step()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())
    assert not torch.equal(before, model.net.output.weight)


@pytest.mark.parametrize("data", ["MNIST", "CIFAR10", "CIFAR100", "SVHN"])
@pytest.mark.parametrize("model", [FMP, MAXOUT, DCTI], ids=["fmp", "maxout", "dcti"])
def test_every_family_trains_on_every_data_set(app, model, data):
    write_all_prepared()
    app(*tiny(model, 1), f"--data={data}", "--run_dir=run")
    assert result("run")["data"]["name"] == data.lower() and result("run")["data"]["partial"]


@pytest.mark.parametrize("name", ["fmp-mnist", "maxout-mnist"])
def test_a_paper_configs_checkpoint_tests_alone(app, name):
    write_all_prepared()
    app("fit", f"--config=paper/{name}", "--data.val_size=10", "--trainer.max_steps=1", "--run_dir=run", *CPU)
    app("test", "--ckpt_path=run/checkpoints/best.ckpt", "--run_dir=again", *CPU)
    assert result("again")["test/nll"] == result("run")["test/nll"]


def test_maxout_svhn_says_how_to_run_without_the_extra_split(app):
    write_all_prepared()
    Path("data/prepared/svhn/extra-labels.npy").unlink()
    args = ["fit", "--config=paper/maxout-svhn", "--data.val_per_class=[1, 1]", "--data.batch_size=2", *CPU]
    assert "extra_32x32.mat" in app.fails(*args) and "--data.extra false" in app.err
    app(*args, "--data.extra=false", "--trainer.max_steps=1", "--run_dir=run")
    assert result("run")["data"]["sizes"] == {"train": 30, "val": 10, "test": 4}


def test_the_wheel_runs_from_an_empty_folder():
    for name in "app", "configs", "datamodules", "modules":
        shutil.copytree(PROJECT / name, Path("source", name), ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(PROJECT / name, "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target=site", "./source"], check=True)
    assert Path("site/configs/paper/fmp-mnist.yaml").exists()
    args = ["fit", "--config", "configs/quickstart.yaml", "--trainer.max_steps=2", "--fast_paths=false", *CPU]
    assert "error, 12 passes" in finish(start(*args, PYTHONPATH=str(Path("site").absolute())))


@pytest.mark.parametrize(
    "name", [name for name in configs.names() if name.startswith("fast/") and "folder" not in name]
)
def test_fast_configs_open_with_their_command_and_run(app, name):
    assert configs.find(name).read_text().startswith(f"# python -m app fit --config {name}\n")
    write_all_prepared()
    app("fit", f"--config={name}", "--data.batch_size=4", "--trainer.max_steps=2", "--run_dir=run", *CPU)
    assert result("run")["steps"] == 2 and result("run")["parameters"] <= PARAMETERS["dcti-cifar10"]
