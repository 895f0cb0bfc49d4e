"""Which columns of a table hold a meme's text and its picture, where they have other names than the usual ones."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hateful_memes.data.image_files import ImageFinder, has_picture_suffix
from hateful_memes.data.options import ReadOptions, column_name
from hateful_memes.data.rows import IMAGE_COLUMNS, Row, a_few
from hateful_memes.models.errors import UserError

_TAKEN = ("text", "caption", "set_name", "label", "labels", "pc", "attack", "error")
_TEXT_NAME = re.compile(r"(?<!con)text|transcri|(?<![a-z])ocr|tweet|sentence")
_OTHER_TEXT_NAME = re.compile(r"(?<![a-z])(label|alt|id|url|lang|language|type|source|colou?r|position)(?![a-z])")
_DOUBTFUL_TEXT_NAME = re.compile(r"words|content|body|message|post|comment")
_IMAGE_NAME = re.compile(r"image|img|pic|photo|file|path|meme|name")

Cells = Mapping[str, list[Any]]  # The values of each column in a table's first rows, without the blanks.


@dataclass(frozen=True)
class Roles:
    """`images` are tried in turn. `("id",)` says that the files are named after the ids."""

    text: str
    images: tuple[str, ...]
    finder: ImageFinder


def find_roles(table: Path, sample: Sequence[Row], options: ReadOptions, finder: ImageFinder, guess: bool) -> Roles:
    """A column that the options name, or else one with the usual name, or else the only one that fits."""
    cells: dict[str, list[Any]] = {}
    for row in sample:
        for name, value in row.values.items():
            cells.setdefault(name, []).extend([] if value in (None, "", []) else [only_item(value)])
    free = {name: v for name, v in cells.items() if guess and name not in (*_TAKEN, *options.named_columns)}
    usual = [column_name(options.image_column)] if options.image_column else [n for n in IMAGE_COLUMNS if n in cells]
    images, finder = _image_columns(table, cells, usual, free if options.image_column is None else {}, finder)
    if images == ("id",) and not options.image_dir and not _mostly(cells["id"], has_picture_suffix):
        folder = Path(finder.by_name(str(cells["id"][0]))).parent
        raise UserError(
            f"{table} names no images, but {folder} has pictures that are named like its ids. "
            'Give that folder as --image-dir if they are these memes, or else pass --image-column "".'
        )
    if options.image_dir and not images and guess:
        if "id" not in cells:
            raise UserError(
                f"Expected a column of image names or of ids in {table}, by which to find the pictures in --image-dir, "
                f"but found {a_few(cells)}. Name it with --image-column."
            )
        images = ("id",)
    text = column_name(options.text_column or "text")
    if options.text_column is None and not cells.get(text):
        text = (
            _text_column(table, {name: v for name, v in free.items() if name not in ("id", *images)}, text in cells)
            or text
        )
    if guess and text not in cells and not images and not options.text_column:
        raise UserError(
            f"Expected a column text or {' or '.join(IMAGE_COLUMNS)} in {table}, but found {a_few(cells)}. "
            "Name yours with --text-column or --image-column."
        )
    return Roles(text, images or IMAGE_COLUMNS, finder)


def only_item(value: Any) -> Any:
    """Data sets for vision-language models keep even one picture in a list."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _mostly(values: Sequence[Any], test: Callable[[Any], object]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def _is_picture(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_picture, value))
    return (isinstance(value, dict) and value.keys() == {"bytes", "path"}) or has_picture_suffix(value)


def _image_columns(
    table: Path, cells: Cells, usual: list[str], free: Cells, finder: ImageFinder
) -> tuple[tuple[str, ...], ImageFinder]:
    free = {name: values for name, values in free.items() if name not in usual}
    files = [n for n, v in free.items() if _mostly(v, _is_picture)]
    stems = [] if usual else [name for name in free if _IMAGE_NAME.search(name) and name not in files]
    ids = ["id"] if "id" in free and not usual else []
    # A column of bare numbers matches some files by chance, so nearly all of it must match.
    for names, share in ((usual, 0.0), (files, 0.0), (stems, 0.9), (ids, 0.9)):
        found = {name: held for name in names if (held := _finder_of(table, cells.get(name, []), finder, share))}
        if found and names is usual:
            return (*found, *(name for name in usual if name not in found)), next(iter(found.values()))
        if len(found) > 1 and len({tuple(map(held.find, map(str, cells[n]))) for n, held in found.items()}) > 1:
            raise UserError(f"{table} has several columns of pictures: {a_few(found)}. Name one with --image-column.")
        if found:
            return (next(iter(found)),), next(iter(found.values()))
    return tuple(usual or files[:1]), finder


def _finder_of(table: Path, values: list[Any], finder: ImageFinder, share: float) -> ImageFinder | None:
    if not share and any(isinstance(value, bytes | dict) for value in values):
        return finder
    return finder.holding([str(value).strip() for value in values], table, share)


def _text_column(table: Path, free: Cells, beside_blank: bool) -> str | None:
    """With `beside_blank`, there is a column `text`, which is blank so far. It may be filled in further down."""

    def is_words(value: Any) -> bool:
        return isinstance(value, str) and any(map(str.isalpha, value)) and not has_picture_suffix(value)

    def is_prose(value: Any) -> bool:  # Not every script has spaces.
        return (
            is_words(value)
            and value[0] not in "[{"
            and (len(value.split()) > 2 or len(value.encode()) > 2 * len(value))
        )

    named = [name for name in free if _TEXT_NAME.search(name) and not _OTHER_TEXT_NAME.search(name)]
    named = [name for name in named if _mostly(free[name], is_words)]
    prose = [name for name, values in free.items() if _mostly(values, is_prose)]
    prose = [name for name in prose if 2 * len(set(map(str, free[name]))) > len(free[name])]
    doubtful = [name for name in free if _DOUBTFUL_TEXT_NAME.fullmatch(name) and _mostly(free[name], is_words)]
    if len(named) == 1 and (named[0] in prose or not prose) and not beside_blank:
        return named[0]
    if likely := named if beside_blank else list(dict.fromkeys([*named, *prose, *doubtful])):
        raise UserError(
            f"{table} has no words in a column `text`, but these may hold them: {a_few(likely)}. "
            'Name one with --text-column, or pass --text-column "" to read the words from the pictures.'
        )
    return None
