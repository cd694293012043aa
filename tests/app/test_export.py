import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from datamodules import Digits
from tests.support import COMPACT, DCTI, FAST, FMP, MAXOUT, PROJECT, result, tiny

BEST = "--ckpt_path=run/checkpoints/best.ckpt"
STEPS = {name: {"class_path": f"datamodules.preprocessing.{name}"} for name in ("GCN", "ZCA", "LCN", "Standardise")}
CASES = {
    "fmp": (FMP, ["--data.image_size=10", "--model.test_flip=true"]),
    "maxout": (
        MAXOUT,
        ["--model.sample_dropout=true", "--model.test_passes=2", f"--data.preprocess={json.dumps([*STEPS.values()])}"],
    ),
    "fmp in doubt": (FMP, ["--model.test_passes=2", "--model.test_margin=0.0005"]),
    "dcti": (DCTI, []),
    "compact": (COMPACT, [*FAST, "--model.test_flip=true", "--model.test_margin=0.02"]),
}


def run_onnx(images):
    session = onnxruntime.InferenceSession("model.onnx")
    return *session.run(None, {"images": images}), session.get_modelmeta().custom_metadata_map["classes"]


def run_pt2(images):
    files = {"classes.json": ""}
    outputs = torch.export.load("model.pt2", extra_files=files).module()(torch.from_numpy(images))
    return *(out.detach().numpy() for out in outputs), files["classes.json"]


@pytest.mark.parametrize("case", CASES)
def test_exported_files_give_the_test_result_from_raw_pixels(app, case):
    app(*tiny(CASES[case][0]), *CASES[case][1], "--run_dir=run")
    images, labels = Digits().split("test")
    for name, run in ("model.onnx", run_onnx), ("model.pt2", run_pt2):
        app("export", BEST, f"--output={name}")
        probabilities, answers, classes = run(np.array(images))
        assert -np.log(probabilities[np.arange(449), labels]).mean() == pytest.approx(result("run")["test/nll"], 1e-4)
        assert (answers != labels).mean() == pytest.approx(result("run")["test/error"], abs=1.1 / 449)
        assert json.loads(classes) == list("0123456789") and str(PROJECT).encode() not in Path(name).read_bytes()


def test_a_file_that_differs_from_pytorch_is_not_written(app, monkeypatch):
    Path("noisy_nets.py").write_text(
        "import torch\n"
        "class Noisy(torch.nn.Linear):\n"
        "    def __init__(self): super().__init__(64, 10)\n"
        "    def forward(self, x): return super().forward(x.flatten(1) + torch.randn_like(x.flatten(1)))\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    model = {"class_path": "modules.custom.CustomNet", "init_args": {"net": "noisy_nets.Noisy", "test_passes": 1}}
    app(*tiny(model, 1), "--run_dir=run")
    assert "differ from PyTorch" in app.fails("export", BEST, "--allow_import=noisy_nets", "--output=model.onnx")
    assert not Path("model.onnx").exists()
