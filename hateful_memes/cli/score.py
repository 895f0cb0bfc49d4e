"""Score a predictions file against gold labels."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predictions", metavar="PREDICTIONS", help="what `predict` wrote, or any file in the shared task's format")
    add("gold", metavar="GOLD", help="one table with ids and labels")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--overlap", action="store_true", help="score the memes that have a prediction, even if others have none")
    add("--label-column", action="append", default=[], metavar="NAME", help="a task's column in GOLD; repeatable")
    add("--empty-label", action="append", metavar="VALUE", help="a value there that means harmless; repeatable")


def run(args: argparse.Namespace) -> int:
    from hateful_memes.evaluation.formatting import format_scores
    from hateful_memes.evaluation.score_files import score

    result = score(
        args.predictions, args.gold, overlap=args.overlap, label_columns=args.label_column, empty_label=args.empty_label
    )
    print(json.dumps(result) if args.json else format_scores(result))
    return 0
