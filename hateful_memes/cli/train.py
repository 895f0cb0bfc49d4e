"""Train a system and save it as a complete checkpoint."""

import argparse
from typing import TYPE_CHECKING

from hateful_memes.cli.config_file import apply_config, save_config
from hateful_memes.cli.data_options import data_options, load_data
from hateful_memes.cli.training_options import SYSTEM_HELP, add_training_options, training_options
from hateful_memes.systems.registry import system_named

if TYPE_CHECKING:
    from datasets import DatasetDict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--system", metavar="NAME", help=f"{SYSTEM_HELP} (default: fusion where the data has images, and else txtbert)")
    add("--seed", type=int, metavar="N", help="the seed of training (default: 0)")
    add("--init-from", metavar="MODEL", help="a checkpoint to go on from, with its system and encoders")
    add_training_options(parser)
    add = parser.add_argument_group("Hub options").add_argument
    add("--push-to-hub", metavar="REPO", help="upload each best checkpoint and the final one; created private")
    add("--public", action="store_true", help="make the repository public")
    add("--include-data", action="store_true", help="confirm that the memory's training texts may be published")


def run(args: argparse.Namespace) -> int:
    apply_config(args, add_arguments)
    if args.system:
        system_named(args.system)
    memes = _load_data(args)  # First, so that a mistake does not wait for torch.

    from hateful_memes.evaluation.formatting import format_run
    from hateful_memes.runtime.processes import is_main
    from hateful_memes.workflows.train import train

    own = {name: getattr(args, name) for name in ("seed", "init_from", "push_to_hub", "public", "include_data")}
    record = train(memes, args.system, **own, **training_options(args))
    if is_main():
        save_config(args, add_arguments)
        print(format_run(record))
        print(f"\nSaved in {args.output_dir}")
    return 0 if record.get("uploaded", True) else 1


def _load_data(args: argparse.Namespace) -> "DatasetDict":
    """A single DATA is read by the columns that the parent was trained on, where it has them."""
    if not args.init_from or len(args.data) > 1:
        return load_data(args)
    from hateful_memes.checkpoint.folder import read_config
    from hateful_memes.data.held_out import with_columns_of_training
    from hateful_memes.data.load import load_memes

    record = read_config(args.init_from).get("run") or {}
    return load_memes(args.data, args.task, **with_columns_of_training(args.data[0], record, data_options(args)))
