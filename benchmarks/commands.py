"""The whole `fit` and `test` commands at their default settings, against the stock nets."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
import yaml

import configs
from benchmarks.stock import training_dtype
from benchmarks.timing import Comparison, Setup, Table, take_turns
from modules.kernels.matmul import batched_product

FMP_NETS = ["fmp-mnist", "fmp-cifar10-small", "fmp-cifar100"]
HEADLINES = [*FMP_NETS, "maxout-cifar10", "dcti-cifar10"]
ODD_WIDTHS = {
    "fmp-mnist": "--model.width=23",
    "maxout-mnist": "--model.conv=[{units: 37, pieces: 3, kernel: 7, pad: 2, pool: 3, pool_stride: 2},"
    " {units: 53, pieces: 2, kernel: 4, pad: 1, pool: 3, pool_stride: 2}]",
    "dcti-cifar10": "--model.width=37",
}
UNTUNED = {
    "batch 1": "--data.batch_size=1",
    "batch 7": "--data.batch_size=7",
    "batch 512": "--data.batch_size=512",
    "48x48": "--data.image_size=48",
    "64x40": "--data.image_size=[64, 40]",
}
ONE_DEVICE = "--trainer.devices=1"
TURNS = '--trainer.callbacks=[{"class_path": "benchmarks.turns.Turns"}]'


@contextmanager
def _worker(args: Sequence[str]) -> Iterator[Callable[[bool], dict[str, float]]]:
    """Starts `python -m ARGS`. The function reads its next answer, after granting a turn if asked to."""
    with tempfile.TemporaryFile("w+") as log:
        pipe = subprocess.PIPE
        process = subprocess.Popen([sys.executable, "-m", *args], stdin=pipe, stdout=pipe, stderr=log, text=True)

        def read(grant: bool) -> dict[str, float]:
            assert process.stdin and process.stdout
            if process.poll() == 0:
                return {}
            if grant:
                print(file=process.stdin, flush=True)
            line = process.stdout.readline()
            if not line.startswith("{") and process.wait():
                log.seek(0)
                raise OSError(f"python -m {' '.join(args)} failed:\n{log.read()[-3000:]}")
            return json.loads(line) if line.startswith("{") else {}  # a test runs out of images

        with process:
            try:
                yield read
            finally:
                process.kill()


def compare(
    setup: Setup, command: str, flags: list[str], compiles: bool, rounds: int, variants: Sequence[str] = ()
) -> tuple[dict[str, Comparison], float]:
    """Comparisons by further flag ("" for the default settings), and the stock net's operations for an image."""
    forms = "eager,channels-last" + ",compiled" * (compiles and setup.compiles)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        args = ["app", "fit", *flags, ONE_DEVICE]
        if command == "test":
            with _worker([*args, f"--run_dir={folder}", "--trainer.max_steps=1", "--test_after_fit=false"]) as once:
                once(False)
            size = yaml.safe_load(Path(folder, "config.yaml").read_bytes())["data"]["init_args"]["batch_size"]
            args = ["app", "test", f"--ckpt_path={folder}/checkpoints/last.ckpt", f"--data.eval_batch_size={size}"]
        stock = stack.enter_context(_worker(["benchmarks.turns", command, forms, *flags]))
        ours = {
            flag: stack.enter_context(_worker([*args, *flag.split(), ONE_DEVICE, f"--run_dir={folder}/{n}", TURNS]))
            for n, flag in enumerate(["", *variants])
        }
        for side in ours.values():
            side(False)
        flops = stock(False)["flops"]
        turns = [({flag: side(True) for flag, side in ours.items()}, stock(True)) for _ in range(rounds)]
    rates = {flag: [mine[flag] | theirs for mine, theirs in turns if mine[flag]] for flag in ours}
    return {flag: Comparison({k: [turn[k] for turn in each] for k in each[0]}) for flag, each in rates.items()}, flops


def matrix_product_peak(device: torch.device) -> float:
    """Operations a second in a large product: the best turn of torch's, or of this project's."""
    side = 8192 if device.type == "cuda" else 1536
    a, b, out = torch.randn(3, 1, side, side, device=device, dtype=training_dtype(device))
    products: dict[str, Callable[[], object]] = {"torch": lambda: torch.bmm(a, b, out=out)}
    if device.type == "cpu":
        products["ours"] = lambda: batched_product(a, b, out)
    return 2 * side**3 * max(max(rates) for rates in take_turns(products, 5, 0.2).values())


def fit(setup: Setup) -> Table:
    peak = matrix_product_peak(setup.device)
    for config in setup.chosen(HEADLINES):
        options = ["--model.compile_mode=reduce-overhead"] + ["--triton=true"] * (config in FMP_NETS)
        options *= setup.device.type == "cuda"
        results, flops = compare(setup, "fit", setup.flags(config), True, setup.rounds, options)
        for flag, result in results.items():
            shares = f"{result.stock * flops / peak:.0%}, {result.ours * flops / peak:.0%}"
            title = f"Direct-method FLOP/s, of a peak of {peak / 1e9:,.0f} G: stock, ours"
            yield {"Config": f"{config} {flag}".strip(), **result.cells(), title: shares}


def test(setup: Setup) -> Table:
    for config in setup.chosen(FMP_NETS):
        results, _ = compare(setup, "test", [*setup.flags(config), "--model.test_passes=12"], True, setup.rounds)
        yield {"Config, 12 passes": config, **results[""].cells()}


def others(setup: Setup) -> Table:
    """Compiling a rival for each of these would take most of the time, so they meet only the eager forms."""
    papers = [name.removeprefix("paper/") for name in configs.names() if name.startswith("paper/")]
    cases = [(config, "", ["--data.extra=false"] * ("svhn" in config)) for config in papers if config not in HEADLINES]
    for config, odd in ODD_WIDTHS.items():
        cases += [(config, f", {name}", [flag]) for name, flag in (UNTUNED | {"odd widths": odd}).items()]
    for config, change, flags in cases:
        if setup.chosen([config + change]):
            results, _ = compare(setup, "fit", [*setup.flags(config), *flags], False, min(setup.rounds, 3))
            yield {"Config": config + change, **results[""].cells()}
