"""`export`: a checkpoint as an ONNX or `torch.export` file."""

from app.outputs import checked_output
from app.predict import checkpoint_parser


def main(command: str, args: list[str]) -> int:
    parser = checkpoint_parser(command, "Export a net, with its preprocessing, ensemble and class names.")
    parser.add_argument("--output", required=True, help="a .onnx or .pt2 file")
    options = parser.parse_args(args)
    output = checked_output(options.output, (".onnx", ".pt2"))

    from app.exporting import export  # after parsing, so that --help is instant
    from app.predictor import Predictor

    predictor = Predictor(options.ckpt_path, options.passes, "cpu", options.allow_import)
    difference = export(predictor, output)
    height, width, channels = predictor.data.stored_shape
    print(f"Wrote {output}: {predictor.ensemble.passes}-pass, within {difference:.0e} of PyTorch's probabilities")
    print(f"  input    images: uint8 (N, {height}, {width}, {channels})")
    print(f"  outputs  probabilities: float32 (N, {len(predictor.classes)}); label: int64 (N)")
    return 0
