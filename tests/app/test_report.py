import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from app import mistakes
from datamodules import Digits
from tests.support import CPU, result, tiny

NAME = "=<script>$\\x$|_"


def copy_run(folder, seed, error, **settings):
    shutil.copytree("run", folder, ignore=shutil.ignore_patterns("checkpoints"))
    record = json.loads(Path("run/run.json").read_text())
    record["identity"] |= {"seed_everything": seed, **settings}
    Path(folder, "run.json").write_text(json.dumps(record))
    changed = result("run") | {"seed": seed, "test/error": error, "name": NAME}
    changed["data"]["classes"] = [f"<b>$\\{n}$" for n in range(10)]
    Path(folder, "result.json").write_text(json.dumps(changed))


def test_a_report_in_every_form(app):
    app(*tiny(epochs=1), "--run_dir=run", "--published={data: digits, error: 0.0123}")
    worst = result("run")["test/worst_mistakes"]
    pictures = mistakes.read(Path("run/mistakes.png"), len(worst))
    assert np.array_equal(pictures[5], Digits().split("test").images[worst[5]["position"], ..., 0])

    errors = {0.333: [0.010, 0.012, 0.011], 0.2: [0.011, 0.016, 0.012, 0.02], 0.1: [0.05, 0.052, 0.055], 0: [0.3]}
    for slope, values in errors.items():
        for seed, error in enumerate(values):
            copy_run(f"all/{slope}/{seed}", seed, error, **({} if slope == 0.333 else {"model.slope": slope}))
    for folder in "copy", "cut", "waiting":
        copy_run(f"all/{folder}", 0, 0.9)
    Path("all/cut/result.json").write_text("{")
    Path("all/waiting/result.json").unlink()
    Path("all/0/0/mistakes.png").unlink()
    Path("all/0/0/metrics.csv").write_bytes(b"\xff")

    out = app("report", "all", "all/0.1", *(f"--output=r.{kind}" for kind in ("csv", "md", "html")))
    with Path("r.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["state"] for row in rows] == ["finished"] * 4 + ["repeat", "damaged", "unfinished"]
    for row, (slope, values) in zip(rows, errors.items(), strict=False):
        assert row["experiment"] == f"'{NAME} slope={slope}" and int(row["seeds"]) == len(values)
        assert float(row["error"]) == pytest.approx(np.mean(values)) and row["published_error"] == "0.0123"
    low, high = stats.ttest_1samp(errors[0.2], 0).confidence_interval()
    assert float(rows[1]["interval_95"]) == pytest.approx((high - low) / 2)
    low, high = stats.ttest_ind(errors[0.2], errors[0.333], equal_var=False).confidence_interval()
    assert f"± {(high - low) / 2:.2%} higher: within" in rows[1]["comparison"]
    assert "beyond" in rows[2]["comparison"] and "too few seeds" in rows[3]["comparison"]

    page, text = (Path(name).read_text("utf-8") for name in ("r.html", "r.md"))
    assert "1.10% ± 0.25%" in out and "1.10% ± 0.25%" in page and "unfinished" in page
    assert "<script" not in page and "<b>$" not in page and "=\\<script\\>" in text
    assert {source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/png;"}
    assert page.count('class="plot"') == 5 and page.count("<figure>") == 3 * len(worst)
    assert Image.open("run/mistakes.png").size == (8 * len(worst), 8)


def test_checkpoints_tested_again_are_grouped_by_their_experiment(app):
    for seed, epochs in (0, 1), (1, 1), (0, 2):
        app(*tiny(epochs=epochs), f"--seed_everything={seed}", "--run_dir", run := f"fit-{seed}-{epochs}")
        app("test", f"--ckpt_path={run}/checkpoints/best.ckpt", f"--run_dir=all/{run}", *CPU)
    app("report", "all", "--output=r.csv")
    assert sorted(row["seeds"] for row in csv.DictReader(Path("r.csv").read_text("utf-8").splitlines())) == ["1", "2"]


def test_other_images_are_never_compared(app):
    app(*tiny(epochs=1), "--run_dir=run")
    copy_run("all/a", 0, 0.1)
    copy_run("all/b", 0, 0.2, **{"data content": "other"})
    assert "higher" not in app("report", "all")
    assert "no run folders" in app.fails("report", "data")
