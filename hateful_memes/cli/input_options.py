"""The INPUT of the commands that run a checkpoint on memes."""

import argparse
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hateful_memes.cli.data_options import add_data_options, data_options
from hateful_memes.models.errors import UserError

if TYPE_CHECKING:
    from hateful_memes.models.meme import Meme

log = logging.getLogger(__name__)

_FOR_ANY_INPUT = ("image_dir", "captions", "text_column", "image_column")  # The other data options need DATA.


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="an image, a folder of images, a table file, or DATA with --on")
    add("--text", help="the words of the meme, in place of those that OCR would read")
    add("--on", metavar="SPLIT", help="take INPUT as DATA, and use this split of it")
    add_data_options(parser, for_checkpoint=True)


def input_reader(args: argparse.Namespace, run: dict[str, Any]) -> Callable[[], Iterator["Meme"]]:
    """A function that streams the memes anew each time. `run` is the checkpoint's record, which holds its split."""
    options = data_options(args)
    if args.on is None:
        if unused := [
            f"--{name.replace('_', '-').removesuffix('s')}" for name in options if name not in _FOR_ANY_INPUT
        ]:
            log.warning("Without --on, these have no effect: %s", ", ".join(unused))
        return lambda: _read_files(args.inputs, args.text, run, options)
    if len(args.inputs) != 1 or args.text is not None:
        raise UserError("Expected one DATA and no --text with --on, as in: predict MODEL woah --on test")
    from hateful_memes.data.held_out import memes_to_predict

    memes = memes_to_predict(args.inputs[0], run, args.on, options)
    return lambda: (replace(meme, set_name=meme.set_name or args.on) for meme in memes)


def _read_files(inputs: list[str], text: str | None, run: dict[str, Any], options: dict[str, Any]) -> Iterator["Meme"]:
    """A table is read as `evaluate` reads it: with the columns that training read, where it has them."""
    from hateful_memes.data.held_out import with_columns_of_training
    from hateful_memes.data.inputs import read_inputs
    from hateful_memes.data.tables import is_table
    from hateful_memes.models.images import is_picture_or_video

    def options_for(name: str) -> dict[str, Any]:
        path = Path(name).expanduser()
        is_file_of_rows = is_table(path) and path.is_file() and not is_picture_or_video(path)
        own = with_columns_of_training(path, run, options) if is_file_of_rows else options
        return {key: own.get(key) for key in _FOR_ANY_INPUT}

    if not inputs:
        return read_inputs([], text=text)
    return chain(*[read_inputs(list(names), text=text, **own) for own, names in groupby(inputs, options_for)])
