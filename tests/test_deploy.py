"""The batch script runs against stand-ins for SLURM's commands."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

import configs

ROOT = Path(__file__).parent.parent
ARRAY = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"}


def warned_then(status):
    """An srun whose batch script gets SLURM's warning, and whose tasks need a moment to save."""
    return f"""
        trap 'sleep 0.2; echo saved >> calls; exit {status}' USR1
        sleep 0.2; kill -USR1 $PPID
        for _ in {{1..100}}; do sleep 0.05; done; exit 99
    """


@pytest.fixture
def batch(tmp_path):
    if not shutil.which("bash"):
        pytest.skip("needs bash")

    def run(srun, *args, **variables):
        for name, body in {"srun": f'printf "%s\\n" "$@" > words\n{srun}', "scontrol": 'echo "$*" >> calls'}.items():
            (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "calls").touch()
        environment = {
            "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_NUM_NODES": "2",
            "SLURM_NTASKS_PER_NODE": "4",
            "SLURM_CPUS_PER_TASK": "1",
        }
        command = ["bash", ROOT / "deploy/train.sbatch", *args]
        status = subprocess.run(command, cwd=tmp_path, env=environment | variables, timeout=30).returncode
        return status, *((tmp_path / name).read_text().splitlines() for name in ("calls", "words"))

    return run


@pytest.mark.parametrize("status", [0, 1, 143])
def test_a_finished_failed_or_cancelled_job_is_not_requeued(batch, status):
    assert batch(f"exit {status}")[:2] == (status, [])


@pytest.mark.parametrize(("variables", "job"), [({}, "7"), (ARRAY, "7_3")])
def test_a_warned_job_requeues_only_itself_once_it_has_saved(batch, variables, job):
    assert batch(warned_then(138), **variables)[:2] == (0, ["saved", f"requeue {job}"])


def test_a_job_that_finishes_after_the_warning_is_not_requeued(batch):
    assert batch(warned_then(0))[:2] == (0, ["saved"])


def test_requeueing_has_an_end(batch):
    assert batch(warned_then(138), SLURM_RESTART_COUNT="2", MAX_REQUEUES="2")[:2] == (138, ["saved"])


def test_an_arrays_index_picks_a_sweeps_run(batch):
    words = batch("exit 0", "sweep", "--config", "sweeps/pooling", **ARRAY)[2]
    assert words[words.index("app") + 1 :][:3] == ["sweep", "--config", "sweeps/pooling"]
    assert words[-2:] == ["--index", "3"]


def test_the_allocation_and_the_array_index_override_the_configs(batch):
    *_, words = batch("", "--config", "my net.yaml", **ARRAY)
    ours = "--trainer.devices 4 --trainer.num_nodes 2 --seed_everything 3".split()
    assert words[words.index("-m") - 1 :] == [".venv/bin/python", "-m", "app", "fit", "--config", "my net.yaml", *ours]


def test_an_image_replaces_the_interpreter(batch):
    *_, words = batch("", IMAGE="app.sif")
    command = words[words.index("apptainer") : words.index("-m")]
    assert "--nv" in command and command[-2:] == ["app.sif", "python"]


def test_the_build_context_holds_what_the_install_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = {name.rstrip("*") for name in project["tool"]["setuptools"]["packages"]["find"]["include"]}
    kept = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert kept == packages | {"pyproject.toml", "constraints.txt", "LICENSE", project["project"]["readme"]}


def test_the_kubernetes_job_fits_the_image():
    dockerfile = (ROOT / "Dockerfile").read_text()
    _, job = yaml.safe_load_all((ROOT / "deploy/job.yaml").read_text())
    (container,) = job["spec"]["template"]["spec"]["containers"]
    volumes = yaml.safe_load(re.findall(r"^VOLUME (.+)", dockerfile, re.MULTILINE)[0])
    assert set(volumes) == {mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "storage"}
    assert configs.find(container["args"][container["args"].index("--config") + 1]).is_file()
