"""`report`: compare run folders, in the terminal or as Markdown, CSV or one HTML page."""

import argparse
import sys
from pathlib import Path

from app.errors import UserError
from app.outputs import checked_output, text_output, write_csv


def main(command: str, args: list[str]) -> int:
    parser = argparse.ArgumentParser(prog=f"python -m app {command}", description="Compare runs.", allow_abbrev=False)
    parser.add_argument("runs", nargs="*", default=["runs"], help="run folders, or folders of them (default: runs)")
    parser.add_argument("--output", action="append", default=[], help="a .html, .md or .csv file; may be repeated")
    options = parser.parse_args(args)
    outputs = [checked_output(name, (".html", ".md", ".csv")) for name in options.output]
    for path in outputs:
        if path.name == "metrics.csv" and path.with_name("run.json").exists():
            raise UserError(f"{path} belongs to a run")

    from app.report import groups, runs, tables  # after parsing, so that --help is instant

    found, problems = runs.load([Path(name).expanduser() for name in options.runs])
    compared = groups.compare(found)
    print(tables.terminal(compared, problems))
    for path in outputs:
        with text_output(path) as file:
            if path.suffix.lower() == ".csv":
                write_csv(file, tables.records(compared, problems))
            elif path.suffix.lower() == ".md":
                file.write(tables.markdown(compared, problems))
            else:
                from app.report import page

                file.write(page.render(compared, problems))
        print(f"Wrote {path}", file=sys.stderr)
    return 0
