"""Train several systems on one or more data sets, and write a report that compares them."""

import argparse

from hateful_memes.cli.config_file import apply_config, save_config
from hateful_memes.cli.data_options import data_options
from hateful_memes.cli.training_options import SYSTEM_HELP, add_training_options, training_options
from hateful_memes.models.errors import UserError
from hateful_memes.systems.registry import all_systems
from hateful_memes.systems.settings import encoder_choices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--system", action="append", metavar="NAME", help=f"{SYSTEM_HELP}; repeatable (default: all that fit the data)")
    add("--seed", action="append", type=int, metavar="N", help="a seed of training; repeatable (default: 0)")
    add("--folds", type=int, metavar="K", help="cross-validate in K folds, keeping related memes in one fold")
    add("--predictions", action="append", default=[], metavar="NAME=FILE", help="your own system's; repeatable")
    add_training_options(parser, for_benchmark=True)


def run(args: argparse.Namespace) -> int:
    apply_config(args, add_arguments)
    predictions = dict(given.split("=", 1) for given in args.predictions if "=" in given)
    if len(predictions) != len(args.predictions) or "" in predictions:
        raise UserError(f"Expected each --predictions as NAME=FILE with a name of its own, found {args.predictions}.")
    options = training_options(args) | data_options(args)
    encoders = encoder_choices(args.system or list(all_systems()), options)

    from hateful_memes.runtime.processes import is_main
    from hateful_memes.workflows.benchmark import benchmark

    report = benchmark(
        args.data, args.system, seeds=args.seed or (), folds=args.folds, predictions=predictions, **options
    )
    if is_main():
        save_config(args, add_arguments, **encoders)
        print(report)
        kept = "folds.csv" if args.folds else "checkpoints"
        print(f"Saved in {args.output_dir}: report.html (also .md, .tex and .csv), results.json and {kept}")
    return 0
