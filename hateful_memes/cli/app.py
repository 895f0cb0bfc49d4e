"""Serve a page for reviewing memes, and an HTTP endpoint that scores them."""

import argparse

from hateful_memes.cli.model_options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s, this machine alone)")
    add("--port", type=int, default=7860, help="default: %(default)s; 0 takes any free one")
    add("--allow-edits", action="store_true", help="let visitors add memes to the memory of a Fusion or MNN model")


def run(args: argparse.Namespace) -> int:
    from hateful_memes.app.server import serve

    options = {"precision": args.precision, "captioner": args.captioner}
    serve(args.model, host=args.host, port=args.port, allow_edits=args.allow_edits, **options)
    return 0
