"""`predict`: class names for image files, as CSV or JSON Lines."""

import argparse
import json
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from app.outputs import checked_output, text_output, write_csv

if TYPE_CHECKING:
    from app.predictor import Answer


def checkpoint_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m app {command}", description=description, allow_abbrev=False)
    parser.add_argument("--ckpt_path", required=True, help="such as RUN/checkpoints/best.ckpt")
    parser.add_argument("--passes", "--model.test_passes", type=int, help="the default is the checkpoint's")
    parser.add_argument("--allow_import", default="", help="modules of yours that the checkpoint may name")
    return parser


def _row(answer: "Answer", flat: bool) -> dict[str, Any]:
    row = answer._asdict() | {name: round(getattr(answer, name), 6) for name in ("probability", "disagreement")}
    top = [{"label": label, "probability": round(chance, 6)} for label, chance in row.pop("top")]
    if not flat:
        return row | {"top": top}
    return row | {f"{key}_{rank}": value for rank, entry in enumerate(top[1:], 2) for key, value in entry.items()}


def main(command: str, args: list[str]) -> int:
    parser = checkpoint_parser(command, "Classify image files.")
    parser.add_argument("--input", required=True, nargs="+", action="extend", help="image files and folders")
    parser.add_argument("--output", help="a .csv or .jsonl file (default: CSV on standard output)")
    parser.add_argument("--top_k", type=int, default=3, help="how many classes to list (default: 3)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a CUDA device if there is one)")
    options = parser.parse_args(args)
    output = checked_output(options.output, (".csv", ".jsonl")) if options.output else None

    from app.predictor import Predictor, list_images  # after parsing, so that --help is instant

    files = list_images(options.input)
    predictor = Predictor(options.ckpt_path, options.passes, options.device, options.allow_import)
    answers = tqdm(
        predictor.stream(files, options.top_k), "Predicting", len(files), unit="image", disable=None, delay=1
    )
    with text_output(output) if output else nullcontext(sys.stdout) as file:
        if output and output.suffix.lower() == ".jsonl":
            file.writelines(json.dumps(_row(answer, flat=False)) + "\n" for answer in answers)
        else:
            write_csv(file, (_row(answer, flat=True) for answer in answers))
    if output:
        print(f"Wrote {len(files):,} predictions to {output}")
    return 0
