"""Score memes, and write one row for each."""

import argparse
import json
import logging
from collections import Counter
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from hateful_memes.cli.input_options import add_input_options, input_reader
from hateful_memes.cli.model_options import add_model_options
from hateful_memes.models.errors import UserError

log = logging.getLogger(__name__)

UNREAD = (
    "%s of the rows failed because the picture holds text that could not be read. Each is marked `unread`, and its "
    "scores may miss those words: look at it, or give its text. Scripts other than Latin, Chinese and Japanese need "
    "Tesseract with their data, as in `apt install tesseract-ocr tesseract-ocr-rus`."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="write a .jsonl, .csv or .parquet file; a killed run goes on where it stopped",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE")
    parser.add_argument("--challenge", action="store_true", help="write only id,proba,label to FILE, a .csv")
    add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.checkpoint.folder import read_config
    from hateful_memes.inference.loading import pipeline
    from hateful_memes.inference.output import failures_of, inputs_digest, resumable_output
    from hateful_memes.inference.output_formats import TABLE_WRITERS, write_challenge
    from hateful_memes.inference.predict import predict
    from hateful_memes.runtime.files import file_stamp
    from hateful_memes.runtime.processes import is_main, on_main, progress, require_same

    config = read_config(args.model)
    if args.challenge:
        _check_challenge(args.output, config)
    read = input_reader(args, config.get("run") or {})
    memes, output = read(), None
    with ExitStack() as stack:

        def open_output() -> tuple[int, Counter[str]]:
            nonlocal output
            if not args.output:
                return 0, Counter()
            weights = [file_stamp(file) for file in sorted(Path(args.model).glob("*.safetensors"))]
            settings = {
                "model": [config, weights, args.captioner],
                "precision": args.precision,
                "inputs": inputs_digest(read()),
            }
            write_table = write_challenge if args.challenge else TABLE_WRITERS.get(args.output.suffix.lower())
            output = stack.enter_context(resumable_output(args.output, settings, args.overwrite, write_table))
            return output.rows, output.failures

        require_same(lambda: {"precision": args.precision})
        skipped, failures = on_main(open_output)
        if skipped:
            log.info("Resuming after row %s.", f"{skipped:,}")
        classify = pipeline(args.model, precision=args.precision, captioner=args.captioner)
        bar = stack.enter_context(progress("Predicting", None, initial=skipped))
        for row in predict(classify, islice(memes, skipped, None)):
            failures.update(failures_of(row))
            bar.update()
            if output:
                output.write(row)
            elif is_main():
                print(json.dumps(row), flush=True)
    if failures["error"]:
        log.warning("%s of the rows failed; each has an error in place of its scores.", f"{failures['error']:,}")
    if failures["unread"]:
        log.warning(UNREAD, f"{failures['unread']:,}")
    return int(failures.total() > 0)


def _check_challenge(output: Path | None, config: dict[str, Any]) -> None:
    from hateful_memes.models.labels import HATE, label_names, tasks_from_json

    if not output or output.suffix.lower() != ".csv":
        raise UserError("The challenge's format is a CSV file. Add `--output answers.csv` to --challenge.")
    if HATE not in (tasks := tasks_from_json(config["tasks"])):
        found = ", ".join(label_names(tasks)[:5])
        raise UserError(f"--challenge needs a model with the label hateful, but this one has {found}. Leave it out.")
