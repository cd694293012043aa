"""Prints each section as a Markdown table."""

import argparse
import sys
from pathlib import Path

import torch

from app.result import device_name
from benchmarks import airbench, batches, commands, layer, memory, scaling, waits
from benchmarks.timing import Setup, markdown

SECTIONS = {
    "fit": commands.fit,
    "test": commands.test,
    "memory": memory.table,
    "layer": layer.table,
    "others": commands.others,
    "waits": waits.table,
    "scaling": scaling.table,
    "airbench": airbench.table,  # these two come last, since they tune this process's allocator
    "batches": batches.table,
}
ON_A_GPU = ("fit", "test", "memory", "layer")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time the product beside stock PyTorch.")
    parser.add_argument(
        "sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default: all but airbench, or 4 on a GPU)"
    )
    parser.add_argument("--root", default="data", help="the data folder (default: data)")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side (default: 5)")
    parser.add_argument("--only", default="", help="keep the configs whose names hold this text")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out of the rivals")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    setup = Setup(device, Path(options.root).absolute(), options.rounds, options.only, not options.no_compile)
    print(f"{device_name(device)}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    usual = ON_A_GPU if device.type == "cuda" else [name for name in SECTIONS if name != "airbench"]
    for name in sorted(options.sections or usual, key=list(SECTIONS).index):
        print(f"\n## {name}\n", flush=True)
        try:
            for line in markdown(SECTIONS[name](setup)):
                print(line, flush=True)
        except (OSError, ValueError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
