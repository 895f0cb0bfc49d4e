"""The memes that `predict` and `explain` are given."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from hateful_memes.data.archives import is_archive
from hateful_memes.data.image_files import has_picture_suffix, is_url
from hateful_memes.data.options import ReadOptions
from hateful_memes.data.picture_folders import pictures_in
from hateful_memes.data.records import MemeReader
from hateful_memes.data.rows import KNOWN_COLUMNS
from hateful_memes.data.tables import Table, is_table
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import is_picture_or_video
from hateful_memes.models.meme import Meme

log = logging.getLogger(__name__)


def read_inputs(inputs: Sequence[str], *, text: str | None = None, **options: Any) -> Iterator[Meme]:
    """Stream the memes of images, folders of images and table files, in order.

    Labels are ignored, repeated ids are kept, and a bad row is a `Meme` with an `error`. `text` is the text of every
    image, or one meme by itself. An input that is of no use raises `UserError` before the first meme is yielded.
    """
    if not inputs:
        if text is None:
            raise UserError("Expected an image, a folder of images, a table file or --text, but none was given.")
        return iter([Meme(text=text, id=1)])
    reader = MemeReader(ReadOptions(**options))
    return chain.from_iterable([_started(_read(str(name), text, reader), name) for name in inputs])


def _started(memes: Iterator[Meme], name: str) -> Iterator[Meme]:
    """Read the first meme now, so that a mistake in the last input shows before any work is done."""
    if (first := next(memes, None)) is None:
        raise UserError(
            f"Expected images or rows in {name}, but found none. "
            "Give a table file itself, or add --on SPLIT to score a split of a data set."
        )
    return chain([first], memes)


def _read(name: str, text: str | None, reader: MemeReader) -> Iterator[Meme]:
    path = Path(name).expanduser()
    if is_url(name):
        raise UserError(f"Expected a local file, but {name} is a URL. Download it first.")
    if not path.exists() and not has_picture_suffix(name):  # A missing image costs only its row.
        raise UserError(f"Expected an image, a folder or a table file, but {name} does not exist. Text goes in --text.")
    if is_archive(path):
        raise UserError(f"{name} is an archive. Add --on SPLIT to score a split, or unpack it and give the folder.")
    if is_table(path) and not path.is_dir() and not is_picture_or_video(path):
        if text is not None:
            raise UserError(f"--text is for images, but {name} is a table. Put its texts in a text column.")
        for number, record in enumerate(reader.read(table := Table(path))):
            if number == 0:
                roles = reader.roles[table]
                for part, column in (("text", roles.text), ("image", roles.images[0])):
                    if column not in KNOWN_COLUMNS:
                        log.info("%s: the column %r holds the %s.", name, column, part)
            yield record.meme
        return
    for image in pictures_in(path) if path.is_dir() else [path]:
        id = name if image == path else str(image)
        meme = Meme(text=text, image=str(image), id=id)
        yield reader.captions.add_to(meme, id) if reader.captions else meme
