import json
from pathlib import Path

import pytest

import configs
from app.cli import Experiment
from app.sweep_plan import plan_runs
from tests.support import CPU, MAXOUT, PROJECT, finish, start, tiny


@pytest.mark.parametrize("name", [name for name in configs.names() if name.startswith("sweeps/")])
def test_the_shipped_sweeps_build_different_experiments(name):
    runs = [run for run in plan_runs(configs.find(name)) if run.own[-1] == "--seed_everything=0"]
    experiments = [Experiment("fit", run.shared + run.own) for run in runs]
    varies_the_net = name != "sweeps/techniques"
    assert len({str(each.model if varies_the_net else each.settings()) for each in experiments}) == len(runs) > 1


def test_a_sweep_file_as_windows_saves_it(app):
    text = "config: quickstart\ngrid:\n  model.optimizer.lr: [1e-3, 0.01]\n  data.canvas: [[16, 20]]\nseeds: [4, 5]\n"
    Path("my sweep.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    runs = plan_runs(Path("my sweep.yaml"))
    config = Experiment("fit", runs[2].shared + runs[2].own).settings()
    assert config["model"]["init_args"]["optimizer"]["init_args"]["lr"] == 0.001 and config["seed_everything"] == 5
    assert len(app("sweep", "--config=my sweep.yaml", "--list").splitlines()) == 4


@pytest.mark.parametrize(
    "text, cause",
    [("grid: {}", "needs `config`"), ("config: quickstart\nseed: [1]", "'seed'"), ("config: [", "not valid YAML"),
     ("config: quickstart\ngrid: {a: 1}", "list of values"), ("config: quickstart\nseeds: 3", "must be a list"),
     (f"config: quickstart\ngrid: {dict.fromkeys('abcdefghi', list(range(9)))}", "the limit is")],
)  # fmt: skip
def test_a_bad_sweep_file_is_explained(app, text, cause):
    Path("sweep.yaml").write_text(text)
    assert cause in app.fails("sweep", "--config=sweep.yaml")


def test_runs_fail_alone_and_stop_continue_and_are_skipped(app, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    config = tiny(MAXOUT)[1].removeprefix("--config=")
    Path("s.yaml").write_text(json.dumps({"config": config, "grid": {"model.dropout": [7, 0.1]}}))
    sweep = ["sweep", "--config=s.yaml", *CPU]
    out = app(*sweep, "--jobs=2", "--trainer.max_time=00:00:00:00", code=1)
    assert (
        "run 0 failed" in out
        and "status 1: a dropout rate must be at least 0 and below 1, not 7.0\n" in out
        and "run 1 unfinished" in out
    )
    assert "Continuing" in finish(start(*sweep, "--index=1"))
    Path("s.yaml").write_text(json.dumps({"config": config, "grid": {"model.dropout": [0.1]}}))
    assert "1 skipped" in app(*sweep) and len(list(Path("runs/s").glob("*/result.json"))) == 1

    process = start(*sweep, "--trainer.max_epochs=9999")
    assert "run 0: " in process.stdout.readline()
    process.terminate()
    assert "run 0 stopped" in finish(process, 143)
