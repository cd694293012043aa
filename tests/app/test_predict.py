import csv
import json
import shutil
from pathlib import Path

import pytest
import torch

from app.predictor import Predictor
from tests.support import CPU, result, tiny, write_digit_folders

BEST = "--ckpt_path=run/checkpoints/best.ckpt"
NAMES = ("=1+1", "007", "null", "1e3", "yes", "é ü", "a,b", "😀", "-x", "${x}")


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("average", ["mean", "vote"])
def test_predictions_on_the_test_images_give_the_test_error(app, average):
    app(*tiny(epochs=4), "--run_dir=run", "--data.image_size=10", f"--model.test_average={average}")
    write_digit_folders("images")
    shutil.rmtree("data")
    app("predict", BEST, "--input=images", "--output=out.csv")
    rows = table("out.csv")
    assert list(rows[0])[:5] == ["path", "label", "probability", "disagreement", "label_2"]
    assert sum(row["label"] != Path(row["path"]).parent.name for row in rows) / 449 == result("run")["test/error"]
    assert {row["disagreement"] for row in rows} >= {"0.0", "0.333333"} and not Path("data").exists()

    chosen, state = [rows[300], rows[2], rows[300]], torch.get_rng_state()
    answers = Predictor("run/checkpoints/best.ckpt").predict([row["path"] for row in chosen], top_k=99)
    assert [answer.label for answer in answers] == [row["label"] for row in chosen]
    assert answers[0].probability == pytest.approx(float(chosen[0]["probability"]), abs=1e-5)
    assert sum(chance for _, chance in answers[0].top) == pytest.approx(1) and torch.equal(state, torch.get_rng_state())


def test_own_images_from_fit_to_predict_keep_their_class_names(app):
    write_digit_folders("my images", names=NAMES)
    small = ["--model.width=2", "--data.image_size=8", "--trainer.max_epochs=1", "--run_dir=run"]
    app("fit", "--config=fast/folder", "--data.root=my images", *small, *CPU)
    assert result("run")["data"]["classes"] == sorted(NAMES)
    assert "already finished" in app("fit", "--config=run/config.yaml", "--run_dir=run", *CPU)
    app("test", BEST, "--run_dir=again", *CPU)
    assert result("again")["test/nll"] == result("run")["test/nll"]

    shutil.rmtree("my images/007")
    assert "may hold training images" in app.fails("test", BEST, *CPU)
    assert "was trained on" in app.fails("test", BEST, "--data.test_size=1", *CPU)
    Path("my images").rename("=new")
    app("test", BEST, "--data.root==new", "--data.test_size=1", "--run_dir=new", *CPU)
    assert result("new")["test/class_accuracy"][sorted(NAMES).index("007")] is None
    assert all(Path(m["file"]).parent.name == sorted(NAMES)[m["label"]] for m in result("new")["test/worst_mistakes"])
    for name in "out.csv", "out.jsonl":
        app("predict", BEST, "--input", "=new", "--top_k=10", f"--output={name}")
    row, line = table("out.csv")[0], json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert {entry["label"] for entry in line["top"]} == set(NAMES) and row["path"] == f"'{line['path']}"
    assert {"'=1+1", "'-x", "a,b", "😀"} < set(row.values())

    Path("=new/bad.png").touch()
    assert "bad.png" in app.fails("predict", BEST, "--input", "=new", "--output=out.csv")
    assert table("out.csv")[0] == row and "must end in" in app.fails("predict", BEST, "--input=.", "--output=out.txt")
