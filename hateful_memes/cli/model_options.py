"""The options of every command that runs a checkpoint."""

import argparse

PRECISIONS = ("auto", "fp32", "bf16", "int8")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="starter, or a checkpoint's folder or Hub id")
    add(
        "--precision",
        choices=PRECISIONS,
        default="auto",
        help="fp32 is exact; auto (default) is faster on some hardware, and may then shift scores slightly",
    )
    add("--captioner", metavar="ID", help="a model to write missing captions (default: the one it was trained with)")
    add_device_option(parser)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    """`main` makes it the device of all that the command does."""
    parser.add_argument(
        "--device", metavar="NAME", help="such as cpu, cuda, cuda:1 or mps (default: a GPU if there is one)"
    )
