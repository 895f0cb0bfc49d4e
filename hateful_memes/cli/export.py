"""Write a model to a folder as a complete Hub repository, or for ONNX Runtime."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="starter, or a checkpoint's folder or Hub id")
    parser.add_argument("--output-dir", required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--onnx", action="store_true", help="write ONNX graphs, with code that runs them without torch")


def run(args: argparse.Namespace) -> int:
    from hateful_memes.workflows.export import export

    print(export(args.model, output_dir=args.output_dir, onnx=args.onnx))
    return 0
