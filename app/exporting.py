"""Traces preprocessing and a fixed ensemble into one graph, and checks the saved file against PyTorch."""

import dataclasses
import io
import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from app.errors import UserError
from app.predictor import Predictor
from datamodules.files import atomic_write
from modules.kernels import fast_paths
from modules.layers.draws import remembered_draws

MAX_PASSES = 128  # each is written out in the graph
TOLERANCE = 1e-3
Runner = Callable[[np.ndarray], Any]


class Deployed(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.net, self.preprocess = predictor.model.net, predictor.data.preprocess
        self.transform, self.ensemble = predictor.data.transform, predictor.ensemble

    def inputs(self, images: Tensor) -> Tensor:
        return self.transform(images.permute(0, 3, 1, 2))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        prediction = self.ensemble(self.net, self.inputs(images))
        return prediction.log_probabilities.exp(), prediction.by_size[-1]


def _samples(count: int, shape: tuple[int, int, int]) -> np.ndarray:
    """Random blocks, which move a net's outputs more than noise does."""
    blocks = np.random.default_rng(count).integers(0, 256, (count, 7, 7, shape[2]), dtype=np.uint8)
    return np.ascontiguousarray(
        blocks[:, np.arange(shape[0]) * 7 // shape[0]][:, :, np.arange(shape[1]) * 7 // shape[1]]
    )


def _trace(predictor: Predictor) -> torch.export.ExportedProgram:
    module, example = Deployed(predictor).eval(), torch.from_numpy(_samples(2, predictor.data.stored_shape))
    module.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    with torch.no_grad(), fast_paths(False), remembered_draws(module.net):
        every_pass = dataclasses.replace(predictor.ensemble, margin=None)
        every_pass(module.net, module.inputs(example))  # makes the draws, which the trace then sees as constants
        program = torch.export.export(module, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    for node in program.graph.nodes:  # they hold this machine's paths
        node.meta.pop("stack_trace", None)
    return program


def _as_pt2(program: torch.export.ExportedProgram, classes: str) -> tuple[bytes, Runner]:
    torch.export.save(program, file := io.BytesIO(), extra_files={"classes.json": classes})
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    return file.getvalue(), lambda pixels: [out.detach().numpy() for out in loaded(torch.from_numpy(pixels))]


def _as_onnx(program: torch.export.ExportedProgram, classes: str) -> tuple[bytes, Runner]:
    import onnxruntime

    converted = torch.onnx.export(
        program, (), input_names=["images"], output_names=["probabilities", "label"], verbose=False
    )
    assert converted is not None
    converted.rename_axes({str(converted.model.graph.inputs[0].shape[0]): "N"})  # type: ignore[index]
    converted.model.metadata_props["classes"] = classes
    content = converted.model_proto.SerializeToString()
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda pixels: session.run(None, {"images": pixels})


def export(predictor: Predictor, path: Path) -> float:
    """Write `path` if it agrees with PyTorch, and return the largest difference in any probability."""
    if predictor.ensemble.passes > MAX_PASSES:
        raise UserError(f"export takes up to {MAX_PASSES} passes, not {predictor.ensemble.passes}: add --passes")
    for name in "torch.onnx", "onnxscript", "onnx_ir":
        logging.getLogger(name).setLevel(logging.ERROR)
    batches = [_samples(count, predictor.data.stored_shape) for count in (1, 7)]
    expected = [predictor.on_pixels(pixels).log_probabilities.exp().numpy() for pixels in batches]
    convert = _as_onnx if path.suffix.lower() == ".onnx" else _as_pt2
    try:
        with warnings.catch_warnings(action="ignore"):
            content, run = convert(_trace(predictor), json.dumps(predictor.classes))
        difference = np.abs(np.concatenate([run(pixels)[0] for pixels in batches]) - np.concatenate(expected)).max()
    except Exception as error:  # the tracer, the converter and the runtime each have their own kinds
        raise UserError(f"this net cannot be exported: {str(error.__cause__ or error).strip()[:500]}") from error
    if not difference <= TOLERANCE:
        raise UserError(
            f"the exported net's probabilities differ from PyTorch's by {difference:.2g}, so {path} was not written. "
            "Of the layers that are random at test time, only those in modules.layers can be exported."
        )
    with atomic_write(path) as file:
        file.write(content)
    return float(difference)
