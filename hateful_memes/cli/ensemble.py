"""Join checkpoints into one that averages the tasks they share and has all the others."""

import argparse

from hateful_memes.cli.model_options import add_device_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A task that members share has no chosen thresholds until you give --data or run `calibrate`."
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="a checkpoint's folder or Hub id")
    add("--output-dir", required=True, metavar="DIR", help="where to write the ensemble")
    add("--data", metavar="DATA", help="labelled memes to choose thresholds on, as `calibrate` does")
    add("--max-fpr", type=float, metavar="RATE", help="choose them for this false-positive rate, not for F1")
    add("--overwrite", action="store_true", help="replace other work in DIR")
    add_device_option(parser)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.workflows.ensemble import ensemble

    ensemble(args.models, args.output_dir, args.overwrite, data=args.data, max_fpr=args.max_fpr)
    print(f"Saved in {args.output_dir}")
    return 0
