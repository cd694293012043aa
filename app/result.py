"""result.json, and the summary that a command ends with."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer

from app.checkpoints import Checkpoint
from app.cli import Experiment

Result = dict[str, Any]
PACKAGES = ("small-image-classifiers", "torch", "lightning", "torchvision", "torchmetrics", "numba", "numpy")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()


def build(experiment: Experiment, trainer: Trainer, weights: Checkpoint, path: Path, split: str | None) -> Result:
    """The record of `weights`, read from `path`, with the model's latest evaluation if that was of `split`."""
    model, data, device = experiment.model, experiment.datamodule, trainer.strategy.root_device
    sizes, partial = dict(weights["data"]["sizes"]), weights["data"]["partial"]
    figures = {f"{split}/{name}": value for name, value in model.report.items()} if split else {}
    if split == "test":
        sizes["test"] = len(data.positions("test"))
        partial |= figures["test/count"] != data.official_sizes["test"]
    if split:
        for mistake in figures[f"{split}/worst_mistakes"]:
            if file := data.source_file(split, mistake["position"]):
                mistake["file"] = file
        figures |= {
            f"{split}/average": model.test_average,
            f"{split}/margin": model.test_margin,
            f"{split}/views": (1 + model.test_flip) * (3 if model.test_shift else 1),
        }
    published = experiment.config_init.published
    comparable = published is not None and published.data == data.title and not partial and split == "test"
    return {
        "name": experiment.config.name,
        "family": model.family,
        "seed": experiment.config.seed_everything,
        "parameters": model.parameter_count,
        "epochs": weights["epoch"] + 1,
        "steps": weights["global_step"],
        "train_seconds": weights["train_seconds"],
        "checkpoint": {"path": path.as_posix(), "epochs": weights["epoch"] + 1, "steps": weights["global_step"]},
        "data": {"name": data.title, "sizes": sizes, "partial": partial, "classes": list(data.classes)},
        "published": {"error": published.error, "passes": published.passes} if comparable else None,
        "hardware": {
            "accelerator": device.type,
            "name": device_name(device),
            "devices": trainer.world_size,
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "training_precision": weights["precision"],
        },
        "versions": {"python": platform.python_version()} | {package: _version(package) for package in PACKAGES},
        **figures,
    }


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _figures(result: Result, split: str) -> list[tuple[str, str]]:
    def get(name: str) -> Any:
        return result[f"{split}/{name}"]

    passes, views = get("passes"), get("views")
    lines = [("error, single pass", f"{get('error_single_pass'):.2%} of {get('count'):,} {split} images")]
    if passes * views > 1:
        with_views = f" x {views} views" * (views > 1)
        selective = " (fewer for images that are not in doubt)" * bool(result.get(f"{split}/margin"))
        lines.append((f"error, {_count(passes, 'pass', 'passes')}{with_views}", f"{get('error'):.2%}{selective}"))
    if passes > 2:
        sizes = sorted({*(2**n for n in range(passes.bit_length())), passes})
        lines.append(("error by passes", "  ".join(f"{n}: {get('error_by_passes')[n - 1]:.2%}" for n in sizes)))
    others = f"{get('top5_error'):.2%}, {get('nll'):.4f}, {get('calibration_error'):.4f}"
    return [*lines, ("top-5 error, NLL, ECE", others)]


def summary(result: Result, folder: Path | None) -> str:
    lines = [line for split in ("val", "test") if f"{split}/error" in result for line in _figures(result, split)]
    if best := result.get("best_validation"):
        lines.append(("best validation error", f"{best['error']:.2%} (epoch {best['epochs']})"))
    if published := result["published"]:
        passes = _count(published["passes"], "pass", "passes")
        lines.append(("published", f"{published['error']:.2%} ({passes}, after the paper's whole recipe)"))
    if result["data"]["partial"]:
        lines.append(("partial data", "not the whole official splits, so not comparable with published figures"))
    epochs, chosen = _count(result["epochs"], "epoch", "epochs"), result["checkpoint"]
    seconds = f"{result['train_seconds']:,.0f} s"
    if "total_seconds" in result:
        seconds += f" ({result['total_seconds']:,.0f} s with start-up and testing)"
    lines.append(("training", f"{epochs}, {_count(result['steps'], 'step', 'steps')}, {seconds}"))
    if stage := result.get("second_stage"):
        state = "met its stopping rule" if stage["complete"] else "cut short by max_epochs or max_steps"
        lines.append(("second stage", f"{_count(stage['epochs'], 'epoch', 'epochs')}, {state}"))
    lines.append(("weights", f"{Path(folder or '', chosen['path'])} (epoch {chosen['epochs']})"))
    if folder:
        lines.append(("run folder", str(folder)))
    title = "{name}: {family} on {data[name]}, {parameters:,} parameters, seed {seed}".format(**result)
    return "\n".join([title, *(f"  {label:25} {text}" for label, text in lines)])
