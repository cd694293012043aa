"""`python -m app COMMAND`: dispatches on the first word, and imports only what that command needs."""

import importlib
import sys

from app import process, usage

COMMANDS = {
    "fit": ("app.fit", "Train a net and test it. The same command continues an unfinished run."),
    "validate": ("app.evaluate", "Evaluate a checkpoint on its validation split."),
    "test": ("app.evaluate", "Evaluate a checkpoint on the test split."),
    "predict": ("app.predict", "Classify image files."),
    "export": ("app.export", "Write a checkpoint as ONNX or torch.export."),
    "sweep": ("app.sweep", "Run a grid of settings over several seeds."),
    "report": ("app.report", "Compare runs in a table or an HTML page."),
    "prepare": ("app.prepare", "Download and prepare data sets ahead of time."),
}

USAGE = "\n".join(
    [
        "usage: python -m app COMMAND [options]\n",
        *(f"  {name:10}{summary}" for name, (_, summary) in COMMANDS.items()),
        "\nStart with:  python -m app fit --config quickstart",
        "Options:     python -m app COMMAND --help",
    ]
)


def main(args: list[str]) -> int:
    if args[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    if not args or args[0] not in COMMANDS:
        print(f"error: unknown command {args[0]!r}\n\n{USAGE}" if args else USAGE, file=sys.stderr)
        return 2
    module, summary = COMMANDS[args[0]]
    if module in ("app.fit", "app.evaluate") and {"-h", "--help"} & set(args):
        print(usage.text(args[0], summary))
        return 0
    try:
        return int(importlib.import_module(module).main(args[0], args[1:]))
    except Exception as error:
        message = process.explain(error)
        if message is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    process.set_up()
    sys.exit(main(sys.argv[1:]))
