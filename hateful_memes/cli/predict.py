"""Score memes, and write one JSON line for each."""

import argparse
import json
import logging
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from hateful_memes.cli.input_options import add_input_options, input_reader
from hateful_memes.cli.model_options import add_model_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--output", type=Path, metavar="FILE", help="write here; a killed run goes on where it stopped")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE")
    add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.checkpoint.folder import read_config
    from hateful_memes.inference.loading import pipeline
    from hateful_memes.inference.output import inputs_digest, resumable_output
    from hateful_memes.inference.predict import predict
    from hateful_memes.runtime.files import file_stamp
    from hateful_memes.runtime.processes import is_main, on_main, progress

    config = read_config(args.model)
    read = input_reader(args, config.get("run") or {})
    memes, output, skipped, failed = read(), None, 0, 0
    with ExitStack() as stack:

        def open_output() -> tuple[int, int]:
            nonlocal output
            weights = [file_stamp(file) for file in sorted(Path(args.model).glob("*.safetensors"))]
            settings = {
                "model": [config, weights, args.captioner],
                "precision": args.precision,
                "inputs": inputs_digest(read()),
            }
            output = stack.enter_context(resumable_output(args.output, settings, args.overwrite))
            return output.rows, output.failed

        if args.output:
            skipped, failed = on_main(open_output)
            if skipped:
                log.info("Resuming after row %s.", f"{skipped:,}")
        classify = pipeline(args.model, precision=args.precision, captioner=args.captioner)
        bar = stack.enter_context(progress("Predicting", None, initial=skipped))
        for row in predict(classify, islice(memes, skipped, None)):
            failed += "error" in row
            bar.update()
            if output:
                output.write(row)
            elif is_main():
                print(json.dumps(row), flush=True)
    if failed:
        log.warning("%s of the rows failed; each has an error in place of its scores.", f"{failed:,}")
    return int(failed > 0)
