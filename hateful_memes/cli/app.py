"""Serve a queue in which people review memes, and HTTP routes that score them for programs."""

import argparse
from pathlib import Path

from hateful_memes.cli.input_options import add_input_options, input_reader
from hateful_memes.cli.model_options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add("--store", type=Path, metavar="DIR", help="keep the queue and the decisions here (default: keep nothing)")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s, this machine alone)")
    add("--port", type=int, default=7860, help="default: %(default)s; 0 takes any free one")
    add("--allow-edits", action="store_true", help="without --store, write decisions to the checkpoint's own memory")
    add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.app.server import serve
    from hateful_memes.checkpoint.folder import read_config

    inputs = None
    if args.inputs or args.text is not None:
        inputs = input_reader(args, read_config(args.model).get("run") or {})()
    options = {"precision": args.precision, "captioner": args.captioner}
    serve(args.model, inputs, host=args.host, port=args.port, store=args.store, allow_edits=args.allow_edits, **options)
    return 0
