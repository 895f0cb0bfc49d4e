"""Set a model's thresholds and probabilities on your own labels, without training."""

import argparse
import json

from hateful_memes.cli.data_options import DATA_HELP, add_data_options, data_options
from hateful_memes.cli.model_options import add_model_options

_OPTIONS = ("max_fpr", "prevalence", "output_dir", "on", "dry_run", "overwrite", "precision", "captioner")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("--max-fpr", type=float, metavar="RATE", help="the share of harmless memes that a label may flag, as in 0.01")
    add("--prevalence", type=float, metavar="SHARE", help="the share of your uploads that is hateful (default: DATA's)")
    add("--output-dir", metavar="DIR", help="where to save the calibrated model (default: in MODEL's own folder)")
    add("--overwrite", action="store_true", help="replace other work in DIR")
    add("--dry-run", action="store_true", help="print the figures and change nothing")
    add("--on", metavar="SPLIT", help="use only this split (default: all the memes that MODEL has not seen)")
    add("--json", action="store_true", help="print the figures as JSON")
    add_data_options(parser, for_checkpoint=True)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.evaluation.formatting import format_calibration
    from hateful_memes.workflows.calibrate import calibrate

    found = calibrate(args.model, args.data, **{name: getattr(args, name) for name in _OPTIONS}, **data_options(args))
    saved = "Nothing was changed." if args.dry_run else f"Saved in {args.output_dir or args.model}"
    print(json.dumps(found) if args.json else f"{format_calibration(found)}\n\n{saved}")
    return 0
