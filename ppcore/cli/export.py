"""`ppcore export`."""

import argparse
from pathlib import Path

from ppcore.cli.model_options import named_bundle, open_model
from ppcore.cli.options import add_config_arguments, add_switch
from ppcore.errors import UserError, missing_extra
from ppcore.experiment.loaded_model import BundleModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, weights=False)
    parser.add_argument("--weights", metavar="PATH", help="a checkpoint, or a bundle to add formats to")
    parser.add_argument(
        "--output_dir", type=Path, metavar="DIR", help="write DIR/<config stem>/; output_inference by default"
    )
    parser.add_argument(
        "--with_nms", action="store_true", help="add one ONNX file that goes from uint8 images to final boxes"
    )
    parser.add_argument(
        "--format",
        choices=("mnn", "triton"),
        nargs="+",
        action="extend",
        default=[],
        help="add a model for MNN (phones and boards), or a repository for Triton",
    )
    add_switch(parser, "--export_serving_model", "the same as --format triton")
    parser.add_argument(
        "--opset", type=int, choices=range(11, 20), metavar="11..19", help="ONNX's; 17 by default"
    )
    parser.add_argument("--no_verify", action="store_true", help="do not check the formats against the model")


def run(args: argparse.Namespace) -> None:
    try:
        import onnx  # noqa: F401
    except ModuleNotFoundError:
        raise missing_extra("onnx", "mobile" if named_bundle(args) else "cpu") from None
    from ppcore.experiment.exporting import export_bundle, export_checkpoint
    from ppcore.exporter.formats import Choices

    triton = "triton" in args.format or bool(args.export_serving_model)
    choices = Choices(
        args.with_nms, "mnn" in args.format, triton, not args.no_verify, args.opset or Choices.opset
    )
    if named_bundle(args) and not (choices.with_nms or choices.mnn or choices.triton):
        raise UserError(f"{named_bundle(args)}: is a bundle already. Add to it with --format or --with_nms.")
    if named_bundle(args) and args.opset:
        raise UserError("A bundle's opset cannot be changed. Pass its checkpoint as --weights.")
    # The formats are checked on the CPU, and a GPU's own rounding would blur the comparison.
    loaded = open_model(args, device=None if named_bundle(args) else "cpu")
    # What is wrong with data that was asked for must not pass as its absence.
    if args.data and choices.verify:
        loaded.dataset("EvalDataset" if loaded.find_source("EvalDataset") else "TrainDataset")
    if isinstance(loaded, BundleModel):
        bundle = export_bundle(loaded, args.output_dir, choices)
    else:
        bundle = export_checkpoint(loaded, args.output_dir, choices)
    print(f"Wrote {bundle.folder}")
