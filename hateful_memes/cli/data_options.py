"""The options of every command that takes DATA."""

import argparse
from typing import Any

DATA_HELP = "a folder, a zip, one table file, a Hub dataset id, or `woah` for the public annotations"

_KEYWORDS = (
    "split",
    "split_seed",
    "image_dir",
    "captions",
    "text_column",
    "image_column",
    "label_columns",
    "empty_label",
    "skip_missing",
)


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Every default is None, so that a command can tell which options were given."""
    add = parser.add_argument_group("data options").add_argument
    add(
        "--split",
        choices=("official", "paper", "grouped"),
        help="official (default): the files' own splits; paper: 80/10/10 at random; "
        "grouped: the same, keeping memes that share a text or an image together",
    )
    add("--split-seed", type=int, metavar="N", help="the seed of the split, apart from that of training (default: 0)")
    add("--image-dir", metavar="PATH", help="the folder or zip with the images, if they are not beside the tables")
    add("--captions", metavar="FILE", help="a table with a caption for each id")
    add("--text-column", metavar="NAME", help="the column with a meme's words (default: text)")
    add("--image-column", metavar="NAME", help="the column with its image (default: image, img or file_name)")
    add("--label-column", action="append", dest="label_columns", metavar="NAME", help="a task's column; repeatable")
    add("--empty-label", metavar="VALUE", help="the value in your label columns that means harmless")
    add("--skip-missing", action="store_true", default=None, help="leave out memes whose image is missing")


def data_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords of `load_memes`."""
    return {name: value for name in _KEYWORDS if (value := getattr(args, name, None)) is not None}
