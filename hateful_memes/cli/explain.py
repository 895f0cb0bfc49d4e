"""Show which words, regions and labelled memes each score comes from."""

import argparse
import json
import logging
from pathlib import Path

from hateful_memes.cli.input_options import add_input_options, input_reader
from hateful_memes.cli.model_options import add_model_options
from hateful_memes.cli.predict import UNREAD
from hateful_memes.runtime.files import check_output_file, write_text

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add("--output", type=Path, metavar="FILE", help="write one HTML page here (default: JSON lines on standard output)")
    add("--overwrite", action="store_true", help="replace FILE")
    add("--label", metavar="NAME", help="the label to explain (default: hateful, or without it each meme's highest)")
    add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.checkpoint.folder import read_config
    from hateful_memes.explanations.explainer import Explainer, explanation_page
    from hateful_memes.inference.loading import pipeline
    from hateful_memes.runtime.processes import progress

    if args.output:
        check_output_file(args.output, args.overwrite)
        args.output.parent.mkdir(parents=True, exist_ok=True)  # Now, so that a wrong path costs no work.
    memes = input_reader(args, read_config(args.model).get("run") or {})()
    explainer = Explainer(pipeline(args.model, precision=args.precision, captioner=args.captioner))
    for_page, failed, unread = [], 0, 0
    for explanation in progress("Explaining", None, iterable=explainer.explain_all(memes, args.label)):
        failed += explanation.error is not None
        unread += explanation.unread
        if args.output:
            for_page.append(explanation)
        else:
            print(json.dumps(explanation.to_json()), flush=True)
    if args.output:
        check_output_file(args.output, args.overwrite)  # Another run may have written it meanwhile.
        write_text(args.output, explanation_page(for_page))
        log.info("Wrote %s.", args.output)
    if failed:
        log.warning("%s of the memes failed; each has an error in place of its explanation.", f"{failed:,}")
    if unread:
        log.warning(UNREAD, f"{unread:,}")
    return int(failed + unread > 0)
