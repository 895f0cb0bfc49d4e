"""The options of every command that takes DATA."""

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from hateful_memes.data.options import SCHEMES, ReadOptions

if TYPE_CHECKING:
    from datasets import DatasetDict

DATA_HELP = (
    "a folder of tables or pictures, a zip, one table file, a Hub dataset id, or `woah` for the public annotations"
)


def add_data_options(
    parser: argparse.ArgumentParser, for_checkpoint: bool = False, for_benchmark: bool = False
) -> None:
    """Every default is None, so that a command can tell which options were given."""
    inherited = "The columns that MODEL was trained on are read by default, where the data has them."
    split, seed = ("MODEL's", "MODEL's") if for_checkpoint else ("official", "0")
    add = parser.add_argument_group("data options", inherited if for_checkpoint else None).add_argument
    add(
        "--split",
        choices=SCHEMES,
        help="official: the files' own splits; paper: 80/10/10 at random; "
        f"grouped: the same, keeping memes that share a text or an image together (default: {split})",
    )
    add(
        "--split-seed",
        action="append" if for_benchmark else "store",
        type=int,
        metavar="N",
        help=f"the seed of the split, not of training{'; repeatable' * for_benchmark} (default: {seed})",
    )
    add("--split-column", metavar="NAME", help='the column with each row\'s split (default: found; "" for none)')
    add("--image-dir", metavar="PATH", help="the folder or zip with the images, if they are not beside the tables")
    add("--captions", metavar="FILE", help="a table with a caption for each id")
    add("--text-column", metavar="NAME", help="the column with a meme's words (default: text, or else found)")
    add("--image-column", metavar="NAME", help="the column with its image (default: image or img, or else found)")
    add("--label-column", action="append", dest="label_columns", metavar="NAME", help="a task's column; repeatable")
    add("--empty-label", action="append", metavar="VALUE", help="a label value that means harmless; repeatable")
    add("--skip-missing", action="store_true", default=None, help="drop memes whose image is missing or unreadable")


def data_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords of `load_memes`."""
    names = [field.name for field in fields(ReadOptions) if field.name != "task"]
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def load_data(args: argparse.Namespace) -> "DatasetDict":
    """The memes of one DATA or of several."""
    from hateful_memes.data.load import load_memes

    return load_memes(args.data, getattr(args, "task", None), **data_options(args))
