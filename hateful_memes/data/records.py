"""From a table's rows to memes. Labels are left as they were written."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any

from hateful_memes.data.ids import IdIndex
from hateful_memes.data.image_files import ImageFinder
from hateful_memes.data.options import PathName, ReadOptions
from hateful_memes.data.sources import Source
from hateful_memes.data.tables import IMAGE_COLUMNS, KNOWN_COLUMNS, Row, column_name, read_rows
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme, plain_text, whole_characters


@dataclass(frozen=True)
class Record:
    """A meme and its row, less the cells that became the meme. It is `numbered` if its id is its row number."""

    meme: Meme
    row: Row
    numbered: bool = False


def cell_text(value: Any) -> str | None:
    """Any cell as a string. A list is joined with `;`."""
    if isinstance(value, list):
        return ";".join(cell_text(item) or "" for item in value)
    if isinstance(value, str):
        return whole_characters(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | dict):
        return json.dumps(value, default=lambda _: None)
    return None if value is None else str(value)


def _text(value: Any, column: str) -> str | None:
    if isinstance(value, list | dict | bytes):
        raise UserError(f"expected text in the column {column!r}, but found {type(value).__name__}. Write it as text.")
    return cell_text(value)


def _id(value: Any) -> str | int | None:
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return (_text(value, "id") or "").strip() or None


class Captions:
    """A table with a `caption` for each `id` or image name."""

    def __init__(self, path: PathName) -> None:
        captions: dict[str, str] = {}
        for row in read_rows(Path(path).expanduser()):
            key = next((row.values[name] for name in ("id", *IMAGE_COLUMNS) if row.values.get(name) is not None), None)
            if row.error or key is None or "caption" not in row.values:
                raise UserError(f"{row.where}: {row.error or 'expected the columns id and caption. Add them.'}")
            caption, name = cell_text(row.values["caption"]), str(cell_text(key))
            if caption is not None and captions.setdefault(name, caption) != caption:
                raise UserError(f"{row.where}: {name!r} already has another caption. Keep one of them.")
        self._by_id = IdIndex(captions.items())

    def add_to(self, meme: Meme, image_name: str | None) -> Meme:
        names = [image_name, PureWindowsPath(image_name).name] if image_name else []
        if image_name == meme.id and image_name:  # A bare image, whose file may be named after an id.
            names.append(PureWindowsPath(image_name).stem)
        found = (caption for key in (meme.id, *names) if (caption := self._by_id.get(key)) is not None)
        return replace(meme, caption=next(found, meme.caption))


def options_that_apply(source: Source, options: ReadOptions, also_known: Sequence[str] = ()) -> ReadOptions:
    """The options without the columns that this source lacks."""
    if not options.named_columns:
        return options
    needed = [*KNOWN_COLUMNS, *options.named_columns, *also_known]
    tables = [table for tables in source.tables.values() for table in tables]
    present = {name for table in tables for row in islice(read_rows(table, needed), 100) for name in row.values}
    named = {key: getattr(options, key) for key in ("text_column", "image_column")}
    absent: dict[str, Any] = {key: None for key, name in named.items() if name and column_name(name) not in present}
    return replace(options, label_columns=[name for name in options.label_columns if name in present], **absent)


class MemeReader:
    """Reads the memes of table files under one set of column options."""

    def __init__(self, options: ReadOptions) -> None:
        self.captions = Captions(options.captions) if options.captions else None
        self._image_dir = options.image_dir
        self._text_column = column_name(options.text_column or "text")
        self._image_columns = (column_name(options.image_column),) if options.image_column else IMAGE_COLUMNS
        named = {"--text-column": options.text_column, "--image-column": options.image_column}
        self._named = {option: column_name(name) for option, name in named.items() if name}
        self._needed = (*KNOWN_COLUMNS, *self._named.values(), *options.label_columns)
        self._finders: dict[Path | None, ImageFinder] = {}

    def read(self, path: Path, source: Source | None = None, *, needs_content: bool = True) -> Iterator[Record]:
        """One record per row. A bad row's meme has an `error`; a file that is of no use at all raises `UserError`."""
        for option, name in self._named.items():
            self._require_column(path, [name], f"Check the spelling of {option}.")
        if needs_content and not self._image_dir:
            advice = "Name yours with --text-column or --image-column."
            self._require_column(path, [self._text_column, *self._image_columns], advice)
        finder = self._finder(path, source)
        for number, row in enumerate(read_rows(path, self._needed), 1):
            values, given_id = dict(row.values), None
            try:
                if row.error:
                    raise UserError(row.error)
                given_id = _id(values.pop("id", None))
                meme = self._meme(values, number if given_id is None else given_id, finder)
                if needs_content and meme.text is None and meme.image is None:
                    raise UserError("expected a text or an image, but the row has neither. Fill it in or remove it.")
            except UserError as error:
                meme = Meme(id=number if given_id is None else given_id, error=f"{row.where}: {error}")
            yield Record(meme, replace(row, values=values), numbered=given_id is None)

    def _require_column(self, path: Path, names: Sequence[str], advice: str) -> None:
        found: dict[str, Any] = {}
        broken = None
        for row in read_rows(path, self._needed):
            if any(name in row.values for name in names):
                return
            found |= row.values
            broken = broken or (row.error and f"{row.where}: {row.error}")
        if found:
            raise UserError(f"Expected a column {' or '.join(names)} in {path}, but found {', '.join(found)}. {advice}")
        raise UserError(broken or f"Expected memes in {path}, but it has no rows. Add some, or leave the file out.")

    def _finder(self, table: Path, source: Source | None) -> ImageFinder:
        key = None if self._image_dir else table.parent
        if key not in self._finders:
            root, confined = (source.root, source.confined) if source else (table.parent, False)
            if self._image_dir:
                self._finders[key] = ImageFinder.for_image_dir(self._image_dir, confined)
            else:
                above = [folder for folder in table.parents if folder.is_relative_to(root)]
                self._finders[key] = ImageFinder(above, root if confined else None)
        return self._finders[key]

    def _meme(self, values: dict[str, Any], id: str | int, finder: ImageFinder) -> Meme:
        """Takes the meme's own cells out of `values`."""
        text = _text(values.pop(self._text_column, None), self._text_column)
        plain_text(text or "")  # Refuses a text past the limit.
        cells = [values.pop(name) for name in self._image_columns if name in values]
        cell = next((cell for cell in cells if cell is not None), None)
        if isinstance(cell, dict):  # As `datasets` stores an image.
            cell = cell.get("bytes") or cell.get("path")
        name = None if isinstance(cell, bytes) else (_text(cell, self._image_columns[0]) or "").strip()
        image = cell if name is None else finder.by_name(name) if name else None
        if not cells and self._image_dir:
            image = finder.by_id(id)
        caption, set_name = (_text(values.pop(column, None), column) for column in ("caption", "set_name"))
        meme = Meme(text=text, image=image, caption=caption, id=id, set_name=set_name)
        return self.captions.add_to(meme, name) if self.captions else meme
