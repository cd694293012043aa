"""`sweep`: a `fit` process for each run of a sweep file. `fit` itself skips or continues a run."""

import argparse
import ctypes
import os
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import configs
from app.errors import ALREADY_FINISHED, UNFINISHED, UserError
from app.process import STOP_SIGNALS
from app.sweep_plan import plan_runs
from datamodules.files import is_writable

_PR_SET_PDEATHSIG = 1


def _slots(jobs: int | None) -> list[dict[str, str]]:
    """The environment of each run that may go at once: a GPU, or a share of the cores."""
    import torch

    gpus = [str(n) for n in range(torch.cuda.device_count())]
    if gpus and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
        gpus = visible.split(",")[: len(gpus)]
    jobs = jobs or len(gpus) or 1
    threads = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // jobs))}
    return [threads | ({"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} if gpus else {}) for n in range(jobs)]


def _stop_with_parent() -> None:
    """So that a run saves and stops even if the sweep is killed outright."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class _Process:
    def __init__(self, index: int, command: list[str], environment: dict[str, str], log: Path) -> None:
        self.index, self.environment, self.log = index, environment, log
        with log.open("ab") as file:
            self.start = file.tell()
            self.process = subprocess.Popen(
                command,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                preexec_fn=_stop_with_parent if sys.platform == "linux" else None,
            )

    def outcome(self, stopping: bool) -> tuple[str, str]:
        text, code = self.log.read_bytes()[self.start :].decode(errors="replace"), self.process.returncode
        if code == 0:
            return "unfinished" if UNFINISHED in text else "skipped" if ALREADY_FINISHED in text else "finished", ""
        if stopping:
            return "stopped", ""
        cause = text.rpartition("error: ")[2] if "error: " in text else text.strip().rpartition("\n")[2]
        return "failed", f"\n  exit status {code}: {' '.join(cause.split())[-300:]}\n  see {self.log}"


def _run_all(commands: list[list[str]], labels: list[str], slots: list[dict[str, str]], folder: Path) -> int:
    waiting, running, outcomes, received = list(range(len(commands))), list[_Process](), Counter[str](), list[int]()

    def stop(number: int, _: object) -> None:
        received.append(number)
        for job in running:
            job.process.terminate()

    handlers = {number: signal.signal(number, stop) for number in STOP_SIGNALS}
    try:
        while running or (waiting and not received):
            while waiting and slots and not received:
                index = waiting.pop(0)
                running.append(_Process(index, commands[index], slots.pop(), folder / "logs" / f"{index}.log"))
                print(f"run {index}: {labels[index]}", flush=True)
                if received:  # it came while the process was starting
                    running[-1].process.terminate()
            time.sleep(0.05)
            for job in [job for job in running if job.process.poll() is not None]:
                running.remove(job)
                slots.append(job.environment)
                outcome, detail = job.outcome(bool(received))
                outcomes[outcome] += 1
                print(f"run {job.index} {outcome}{detail}", flush=True)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    outcomes["not started"] = len(waiting)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items() if count))
    if done := outcomes["finished"] + outcomes["skipped"]:
        print(f"To compare them: python -m app report {shlex.quote(str(folder))}")
    if done + outcomes["failed"] < len(commands):
        print("The same command continues the sweep.")
    return 128 + received[0] if received else int(outcomes["failed"] > 0)


def main(command: str, args: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog=f"python -m app {command}",
        description="Run a grid of settings over several seeds. Other options, such as --data.root, go to every `fit`.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", required=True, action="append", help="a sweep file, then any overlays")
    parser.add_argument("--run_dir", help="the folder for the runs' folders (default: runs/NAME)")
    parser.add_argument("--jobs", type=int, help="runs at once (default: one for each GPU, or else 1)")
    parser.add_argument("--list", action="store_true", help="print the runs and their numbers, and stop")
    parser.add_argument("--index", type=int, help="do only this run, as an element of a job array does")
    options, others = parser.parse_known_args(args)
    if any(word.partition("=")[0] in ("--seed_everything", "--ckpt_path") for word in others):
        raise UserError("a sweep's runs start afresh, with the `seeds` in its file")
    if options.jobs is not None and not 1 <= options.jobs <= 256:
        raise UserError(f"--jobs must be from 1 to 256, not {options.jobs}")

    path = configs.find(options.config[0])
    runs, folder = plan_runs(path), Path(options.run_dir or Path("runs", path.stem)).expanduser()
    fit = [sys.executable, "-m", "app", "fit", f"--trainer.default_root_dir={folder}", "--trainer.devices=1"]
    overlays = [f"--config={configs.find(name)}" for name in options.config[1:]]
    commands = [[*fit, *run.shared, *overlays, *others, *run.own] for run in runs]
    labels = [shlex.join(run.own) for run in runs]
    if options.list:
        print("\n".join(f"{index}  {label}" for index, label in enumerate(labels)))
        return 0
    if options.index is not None:
        if not 0 <= options.index < len(runs):
            raise UserError(f"--index must be from 0 to {len(runs) - 1}, not {options.index}")
        os.execv(sys.executable, commands[options.index])  # the scheduler's signals then reach `fit` itself
    if not is_writable(folder / "logs"):
        raise UserError(f"cannot write to {folder}: choose another with --run_dir")
    return _run_all(commands, labels, _slots(options.jobs), folder)
