"""The real wandb library, offline, read back from the files that `wandb sync` would upload."""

import json
import os
import struct
from pathlib import Path

import pytest
import wandb
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from tests.support import CPU, MAXOUT, PROJECT, result, tiny

KEY = "0123456789abcdef" * 2 + "01234567"
OFFLINE = ["--config=overlays/wandb", "--wandb.mode=offline"]


@pytest.fixture(autouse=True)
def own_home(tmp_path):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        del os.environ[name]
    os.environ.update(HOME=str(tmp_path), NETRC=str(tmp_path / ".netrc"), WANDB_BASE_URL="http://127.0.0.1:1")
    yield
    wandb.teardown()


def records(path):
    """A .wandb file is a LevelDB log: 32 KiB blocks of chunks, each with a 7-byte header."""
    content, at, parts = path.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if -at % 32768 in range(1, 7):
            at += -at % 32768
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        parts, at = parts + content[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(parts)
            parts = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def segments(folder):
    wandb.teardown()
    return [list(records(path)) for path in sorted(Path(folder, "wandb").glob("offline-*/*.wandb"))]


def run_record(segment):
    return next(record.run for record in segment if record.HasField("run"))


def test_a_resumed_run_is_one_complete_wandb_run_with_no_secrets(app):
    os.environ.update(WANDB_API_KEY=KEY, SLURM_SECRET="slurm-secret", OTHER_SECRET="other-secret")
    args = [*tiny(), *OFFLINE, "--run_dir=run", "--published={data: digits, error: 0.01}"]
    app(*args, "--trainer.max_time=00:00:00:00")
    wandb.teardown()
    app(*args)
    first, second = segments("run")
    run, config = run_record(second), values(run_record(second).config.update)
    assert run.run_id == run_record(first).run_id and list(run.tags) == ["fmp", "digits"]
    assert (config["model.width"], config["model.slope"], config["trainer.max_epochs"], config["seed_everything"]) == (
        4,
        0.333,
        2,
        0,
    )
    history = [values(record.history.item) for record in second if record.HasField("history")]
    assert [row["trainer/global_step"] for row in history if "val/error" in row] == [5, 10]
    assert all(row["train/images_per_second"] > 0 for row in history if "train/loss" in row)
    summary = {key: value for record in second for key, value in values(record.summary.update).items()}
    assert summary["test/error"] == result("run")["test/error"] and summary["published.error"] == 0.01

    def table(name):
        (path,) = Path("run/wandb").glob(f"offline-*/files/media/table/test/{name}*.json")
        return json.loads(path.read_text())["data"]

    assert [error for _, error in table("error_by_passes")] == result("run")["test/error_by_passes"]
    assert sum(count for _, _, count in table("confusion")) == 449 and len(table("worst_mistakes")) == 32
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert not any(secret in written for secret in (KEY.encode(), b"slurm-secret", b"other-secret"))


def test_the_group_ignores_only_the_seed(app):
    for folder, flag in ("a", "--seed_everything=1"), ("b", "--seed_everything=2"), ("c", "--model.dropout=0"):
        app(*tiny(MAXOUT, 1), *OFFLINE, f"--run_dir={folder}", "--test_after_fit=false", flag)
    a, b, c = (run_record(segments(folder)[0]) for folder in "abc")
    assert a.run_group == b.run_group != c.run_group and a.run_id != b.run_id


def test_no_key_fails_at_once_and_no_overlay_means_no_wandb(app):
    assert "WANDB_API_KEY" in app.fails(*tiny(), "--config=overlays/wandb", "--run_dir=run")
    assert not Path("run").exists()
    app(*tiny(epochs=1), "--run_dir=run")
    assert not list(Path("run").rglob("wandb"))


def test_the_wandb_sweep_file_drives_fit_and_finds_its_metric(app):
    sweep = yaml.safe_load((PROJECT / "deploy/wandb-sweep.yaml").read_text())
    chosen = {name: spec.get("min") or spec["values"][0] for name, spec in sweep["parameters"].items()}
    command = sweep["command"][sweep["command"].index("fit") : -1] + [f"--{k}={v}" for k, v in chosen.items()]
    os.environ.update(WANDB_SWEEP_ID="sweep", WANDB_RUN_ID="fromagent", WANDB_MODE="offline")
    app(*command, "--trainer.max_steps=2", "--run_dir=run", *CPU)
    (segment,) = segments("run")
    summary = {key: value for record in segment for key, value in values(record.summary.update).items()}
    assert summary[sweep["metric"]["name"]] == result("run")["best_validation"]["error"]
    assert run_record(segment).run_id == "fromagent"
    assert chosen.items() <= values(run_record(segment).config.update).items()
