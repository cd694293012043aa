"""One folder for one experiment, written by one job at a time."""

import json
import re
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from app.errors import UserError
from app.identity import Identity, differences
from datamodules.files import atomic_write, is_writable

FORMAT_VERSION = 1


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as a class named 1e3, which the config's parser would read as a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d_.]+[eE][-+]?\d+$"), "-+.0123456789")


def _read_json(path: Path, required: str) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version, _ = int(record["format_version"]), record[required]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error!r})") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: upgrade it")
    return dict(record)


def write_json(path: Path, record: dict[str, Any]) -> None:
    """One key a line, which keeps a confusion matrix from taking 10,000."""
    items = {"format_version": FORMAT_VERSION, **record}.items()
    with atomic_write(path) as file:
        file.write(("{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in items) + "\n}\n").encode())


def _commit() -> str | None:
    """Of the clone that this code is in, with `-dirty` if its files have changed."""
    project = Path(__file__).parent.parent
    if not ((project / ".git").exists() and shutil.which("git")):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(describe, cwd=project, capture_output=True, text=True).stdout.strip() or None


class RunFolder:
    def __init__(self, path: Path, identity: Identity) -> None:
        self.path, self.identity = path.expanduser(), identity
        self.record = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.csv"
        self.result = self.path / "result.json"
        self.mistakes = self.path / "mistakes.png"
        self.last = self.path / "checkpoints" / "last.ckpt"
        self.best = self.path / "checkpoints" / "best.ckpt"

    @classmethod
    def at(cls, path: Path) -> "RunFolder":
        """Whatever experiment is there."""
        return cls(path, dict(_read_json(path / "run.json", "identity")["identity"]))

    def check(self) -> None:
        """Refuse a folder that holds something else."""
        if self.record.exists():
            if changes := differences(self.at(self.path).identity, self.identity):
                listing = "".join(f"\n  {change}" for change in changes)
                raise UserError(f"{self.path} holds a different experiment:{listing}\nChoose another --run_dir.")
        elif found := [p for p in (self.config, self.metrics, self.result, self.last, self.best) if p.exists()]:
            raise UserError(f"{self.path} is not a run folder, and {found[0]} would be overwritten")

    @contextmanager
    def claimed(self, settings: dict[str, Any], command: list[str]) -> Iterator[None]:
        """Hold the folder for this job. The system frees the lock when the job dies."""
        if not is_writable(self.path):
            raise UserError(f"cannot write to the run folder {self.path}: choose another with --run_dir")
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"another job is running in {self.path}") from None
        try:
            self.check()
            if not self.record.exists():
                origin = {"command": command, "commit": _commit()}
                write_json(self.record, {"id": secrets.token_hex(6), "identity": self.identity, **origin})
            if not self.config.exists():
                with atomic_write(self.config) as file:
                    yaml.dump(settings, file, _Dumper, allow_unicode=True, encoding="utf-8", sort_keys=False)
            yield
        finally:
            lock.release()

    @property
    def run_id(self) -> str:
        return str(_read_json(self.record, "id")["id"])

    def origin(self) -> tuple[list[str], str | None]:
        """The command that began the run, and the code's commit."""
        record = _read_json(self.record, "command")
        return record["command"], record["commit"]

    def read_result(self) -> dict[str, Any] | None:
        return _read_json(self.result, "parameters") if self.result.exists() else None

    def write_result(self, result: dict[str, Any]) -> None:
        write_json(self.result, result)
