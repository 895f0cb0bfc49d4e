"""Score a checkpoint on labelled memes."""

import argparse
import json

from hateful_memes.cli.data_options import DATA_HELP, add_data_options, data_options
from hateful_memes.cli.model_options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("--on", metavar="SPLIT", help="the split to score (default: each held-out one; a single table whole)")
    add("--by", metavar="COLUMN", help="also give ROC AUC and the rates at the thresholds for each value of a column")
    add("--json", action="store_true", help="print the figures as JSON")
    add_data_options(parser, for_checkpoint=True)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.evaluation.formatting import format_groups, format_promises, format_scores
    from hateful_memes.workflows.evaluate import evaluate

    options = {"on": args.on, "by": args.by, "precision": args.precision, "captioner": args.captioner}
    results = evaluate(args.model, args.data, **options, **data_options(args))
    if args.json:
        print(json.dumps(results.get(args.on, results)))  # A table, or the split asked for, needs no name.
        return 0
    for name, result in results.items():
        print(f"{name}:\n" * bool(name) + format_scores(result), end="\n\n")
        if any("promises" in figures for figures in result.values()):
            print(format_promises(result), end="\n\n")
        if args.by:
            print(format_groups({task: figures["groups"] for task, figures in result.items()}), end="\n\n")
    return 0
