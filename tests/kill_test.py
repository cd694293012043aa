"""Kills a run at random moments, and checks that it ends as if it had been left alone: `make kill-test`.

Each job is forked from a process that has the imports done, so the kills land in the run and not in start-up.
The run saves after every step, so many of them land inside a save.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import app.fit  # noqa: F401
from app import checkpoints
from app.__main__ import main
from tests.support import MAXOUT, NO_HIDDEN_LAYERS, assert_same_run, tiny


def job(args):
    with Path("log.txt").open("a") as sys.stdout:
        sys.stderr = sys.stdout
        os._exit(main(args))


def launch(args):
    process = multiprocessing.get_context("fork").Process(target=job, args=(args,))
    process.start()
    return process


def run(kills, seed):
    draw, stage = random.Random(seed), ["--patience=3", "--second_stage={start: scratch, until: best_epoch}"]
    args = [*tiny(MAXOUT, epochs=100), *NO_HIDDEN_LAYERS, *stage, "--checkpoint_minutes=0"]
    launch([*args, "--run_dir=alone"]).join()
    killed = in_a_save = runs = 0
    while killed < kills:
        folder, runs, step = Path(f"killed-{runs}"), runs + 1, 0
        metrics, last = folder / "metrics.csv", folder / "checkpoints" / "last.ckpt"
        while not (folder / "result.json").exists():
            begun, process = time.time(), launch([*args, f"--run_dir={folder}"])
            while process.is_alive() and not (metrics.exists() and metrics.stat().st_mtime > begun):
                time.sleep(0.005)
            process.join(draw.uniform(0, 1.2) if killed < kills else None)
            if process.is_alive():
                process.kill()
                process.join()
                killed += 1
                in_a_save += any(draft.stat().st_mtime > begun for draft in folder.rglob("*.draft"))
            assert process.exitcode in (0, -9), Path("log.txt").read_text()
            before, step = step, checkpoints.read(last)["global_step"] if last.exists() else 0
            assert step >= before
        assert_same_run("alone", folder)
    print(f"{killed} kills over {runs} runs, {in_a_save} inside a save: weights, metrics and results are unchanged")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        run(**vars(parser.parse_args()))
