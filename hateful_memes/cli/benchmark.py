"""Train several systems on the same data, and write a report that compares them."""

import argparse

from hateful_memes.cli.config_file import apply_config, save_config
from hateful_memes.cli.data_options import load_data
from hateful_memes.cli.training_options import SYSTEM_HELP, add_training_options, training_options
from hateful_memes.models.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--system", action="append", metavar="NAME", help=f"{SYSTEM_HELP}; repeatable (default: all that fit the data)")
    add("--seed", action="append", type=int, metavar="N", help="a seed of training; repeatable (default: 0)")
    add("--predictions", action="append", default=[], metavar="NAME=FILE", help="your own system's; repeatable")
    add_training_options(parser)


def run(args: argparse.Namespace) -> int:
    apply_config(args, add_arguments)
    predictions = dict(given.split("=", 1) for given in args.predictions if "=" in given)
    if len(predictions) != len(args.predictions) or "" in predictions:
        raise UserError(f"Expected each --predictions as NAME=FILE with a name of its own, found {args.predictions}.")
    memes = load_data(args)

    from hateful_memes.runtime.processes import is_main
    from hateful_memes.workflows.benchmark import benchmark

    report = benchmark(memes, args.system, seeds=args.seed or [0], predictions=predictions, **training_options(args))
    if is_main():
        save_config(args, add_arguments)
        print(report)
        print(f"Saved in {args.output_dir}: report.html (also .md, .tex and .csv), results.json and checkpoints")
    return 0
