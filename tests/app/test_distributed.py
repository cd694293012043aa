"""Real gloo processes on loopback."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
import torch

from tests.support import CPU, DCTI, MAXOUT, assert_same_run, checkpoint, finish, result, start, tiny, wait_for

pytestmark = pytest.mark.skipif(not Path("/proc").exists(), reason="finds child processes through /proc")


@pytest.fixture(autouse=True)
def loopback():
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1")


def children(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def test_three_ranks_count_each_test_image_once(app):
    app(*tiny(), "--run_dir=one")
    flags = ["--ckpt_path=one/checkpoints/best.ckpt", "--data.batch_size=149"]  # the last batch leaves a rank empty
    finish(start("test", *flags, *CPU, "--config=overlays/ddp", "--trainer.devices=3", "--run_dir=three"))
    one, three = result("one"), result("three")
    assert three["hardware"]["devices"] == 3
    for name in "count", "error_by_passes", "error_single_pass", "confusion", "top5_error":
        assert three[f"test/{name}"] == one[f"test/{name}"]
    assert three["test/nll"] == pytest.approx(one["test/nll"], rel=1e-5)
    assert [m["position"] for m in three["test/worst_mistakes"]] == [m["position"] for m in one["test/worst_mistakes"]]


def test_two_nodes_under_torchrun_keep_the_recipe_of_one_device(app):
    nothing_random = ["--model.dropout=0", "--model.input_dropout=0", "--data.augment.crop=0"]
    args = [*tiny(MAXOUT), *nothing_random, "--data.batch_size=255"]
    app(*args, "--run_dir=one")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    args += ["--config=overlays/ddp", "--trainer.num_nodes=2", "--run_dir=two"]
    for node in [start(*args, launcher=[*torchrun, f"--node-rank={n}", "-m", "app"]) for n in range(2)]:
        finish(node)
    torch.testing.assert_close(checkpoint("two")["state_dict"], checkpoint("one")["state_dict"], atol=1e-5, rtol=1e-3)
    assert (
        result("two")["hardware"]["devices"] == 2 and result("two")["test/confusion"] == result("one")["test/confusion"]
    )


def test_three_ranks_resume_exactly_after_a_signal_to_one_of_them():
    watch = {"class_path": "tests.app.watch.Watch"}
    stage = [
        "--patience=1",
        "--second_stage={start: scratch, until: best_epoch}",
        "--model.optimizer=SGD",
        "--model.optimizer.lr=0.01",
    ]
    args = [*tiny(DCTI, 6), *stage, "--trainer.devices=3", f"--trainer.callbacks={json.dumps([watch])}"]
    finish(start(*args, "--run_dir=alone"))
    seen = [json.loads(Path(f"rank-{rank}.json").read_text()) for rank in range(3)]
    assert len({rank["draw"] for rank in seen}) == 3
    assert len({position for rank in seen for position in rank["positions"]}) == 256
    assert "SIGTERM" in finish(start(*args, "--run_dir=stopped", SIGTERM_AT="7"), 143)
    assert checkpoint("stopped")["global_step"] == 8 and not Path("stopped/result.json").exists()
    finish(start(*args, "--run_dir=stopped"))
    assert_same_run("alone", "stopped")


def test_a_rank_that_dies_ends_the_job():
    wait_for("run/checkpoints/last.ckpt", job := start(*tiny(epochs=10_000), "--trainer.devices=2", "--run_dir=run"))
    os.kill(children(job)[0], signal.SIGKILL)
    finish(job, code=None)
    assert checkpoint("run")["global_step"] > 0 and not Path("run/result.json").exists()
