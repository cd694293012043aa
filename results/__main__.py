"""Records any runs given, then rewrites the tables."""

import argparse
import sys
from pathlib import Path

from results import pages, records

parser = argparse.ArgumentParser(prog="python -m results", description=__doc__)
parser.add_argument("group", nargs="?", choices=records.GROUPS, help="the table that the runs belong to")
parser.add_argument("runs", nargs="*", type=Path, help="finished run folders")
arguments = parser.parse_args()
try:
    for run in arguments.runs:
        print(records.add(arguments.group, run))
except (OSError, ValueError) as error:
    sys.exit(f"error: {error}")
for path, text in pages.expected().items():
    path.write_text(text, "utf-8")
