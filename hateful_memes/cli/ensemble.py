"""Join checkpoints into one that averages the tasks they share and has all the others."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each threshold is the mean of the members' own. Check them with `evaluate`."
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="a checkpoint's folder or Hub id")
    add("--output-dir", required=True, metavar="DIR", help="where to write the ensemble")
    add("--overwrite", action="store_true", help="replace other work in DIR")


def run(args: argparse.Namespace) -> int:
    from hateful_memes.workflows.ensemble import ensemble

    ensemble(args.models, args.output_dir, args.overwrite)
    print(f"Saved in {args.output_dir}")
    return 0
