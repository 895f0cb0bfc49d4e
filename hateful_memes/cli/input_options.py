"""The INPUT of the commands that run a checkpoint on memes."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hateful_memes.cli.data_options import add_data_options, data_options
from hateful_memes.models.errors import UserError

if TYPE_CHECKING:
    from hateful_memes.models.meme import Meme


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="an image, a folder of images, a table file, or DATA with --on")
    add("--text", help="the words of the meme, in place of those that OCR would read")
    add("--on", metavar="SPLIT", help="take INPUT as DATA, and use this split of it")
    add_data_options(parser)


def input_reader(args: argparse.Namespace, run: dict[str, Any]) -> Callable[[], Iterator["Meme"]]:
    """A function that streams the memes anew each time. `run` is the checkpoint's record, which holds its split."""
    options = data_options(args)
    if args.on is None:
        from hateful_memes.data.inputs import read_inputs

        names = ("image_dir", "captions", "text_column", "image_column")
        return lambda: read_inputs(args.inputs, text=args.text, **{name: options.get(name) for name in names})
    if len(args.inputs) != 1 or args.text is not None:
        raise UserError("Expected one DATA and no --text with --on, as in: predict MODEL woah --on test")
    from hateful_memes.data.columns import memes_of
    from hateful_memes.inference.held_out import choose_splits

    memes = memes_of(choose_splits(args.inputs[0], run, args.on, options)[args.on])
    return lambda: (replace(meme, set_name=meme.set_name or args.on) for meme in memes)
