"""From a table's rows to memes. Labels are left as they were written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path, PureWindowsPath
from typing import Any

from hateful_memes.data.ids import IdIndex, written_id
from hateful_memes.data.image_files import ImageFinder
from hateful_memes.data.options import COLUMN_OPTIONS, PathName, ReadOptions, column_name
from hateful_memes.data.roles import Roles, find_roles, only_item
from hateful_memes.data.rows import IMAGE_COLUMNS, KNOWN_COLUMNS, Row, a_few, cell_text
from hateful_memes.data.sources import Source
from hateful_memes.data.tables import Table, read_rows
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme, plain_text

_SAMPLE = 200  # The rows from which a table's columns are told.


@dataclass(frozen=True)
class Record:
    """A meme and its row, less the cells that became the meme. It is `numbered` if its id is its row number."""

    meme: Meme
    row: Row
    numbered: bool = False


def _text(value: Any, column: str) -> str | None:
    if isinstance(value, list | dict | bytes):
        raise UserError(f"expected text in the column {column!r}, but found {type(value).__name__}. Write it as text.")
    return cell_text(value)


def _id(value: Any) -> str | int | None:
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return written_id(_text(value, "id") or "") or None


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

    def add_to(self, meme: Meme, image_name: str | None, numbered: bool = False) -> Meme:
        """A row number is no id, so it finds no caption."""
        names = [image_name, PureWindowsPath(image_name).name] if image_name else []
        if image_name == meme.id and image_name:  # A bare image, whose file may be named after an id.
            names.append(PureWindowsPath(image_name).stem)
        found = (
            caption
            for key in (names if numbered else (meme.id, *names))
            if (caption := self._by_id.get(key)) is not None
        )
        return replace(meme, caption=next(found, meme.caption))


def options_that_apply(source: Source, options: ReadOptions, also_known: Sequence[str] = ()) -> ReadOptions:
    """The options without the columns that this source lacks."""
    if not options.named_columns:
        return options
    needed = [*KNOWN_COLUMNS, *options.named_columns, *also_known]
    tables = [table for tables in source.tables.values() for table in tables]
    present = {name for table in tables for row in islice(table.rows(needed), _SAMPLE) for name in row.values}
    named = {key: getattr(options, key) for key in COLUMN_OPTIONS}
    absent: dict[str, Any] = {key: None for key, name in named.items() if name and column_name(name) not in present}
    return replace(options, label_columns=[name for name in options.label_columns if name in present], **absent)


class MemeReader:
    """Reads the memes of table files under one set of column options."""

    def __init__(self, options: ReadOptions) -> None:
        self.captions = Captions(options.captions) if options.captions else None
        self.roles: dict[Table, Roles] = {}
        self._options = options
        self._needed = (*KNOWN_COLUMNS, *options.named_columns)
        self._finders: dict[Path | None, ImageFinder] = {}

    def read(self, table: Table, source: Source | None = None, *, needs_content: bool = True) -> Iterator[Record]:
        """One record per row. A bad row's meme has an `error`; a file that is of no use at all raises `UserError`."""
        rows = table.rows(self._needed)
        first = list(islice(rows, _SAMPLE))
        sample = [row for row in first if not row.error]
        if not first:
            raise UserError(f"Expected memes in {table.path}, but it has no rows. Add some, or leave the file out.")
        if sample:
            self._require_named_columns(table, sample)
        finder = self._finder(table.path, source)
        roles = self.roles[table] = find_roles(
            table.path, sample, self._options, finder, needs_content and bool(sample)
        )
        for number, row in enumerate(chain(first, rows), 1):
            values, given_id = dict(row.values), None
            try:
                given_id = _id(values.pop("id", None))
                if row.error:
                    raise UserError(row.error)
                meme = self._meme(values, given_id, number, roles)
                if needs_content and meme.text is None and meme.image is None:
                    raise UserError("expected a text or an image, but the row has neither. Fill it in or remove it.")
            except UserError as error:
                meme = Meme(id=number if given_id is None else given_id, error=f"{row.where}: {error}")
            yield Record(meme, replace(row, values=values), numbered=given_id is None)

    def _require_named_columns(self, table: Table, sample: Sequence[Row]) -> None:
        found = dict.fromkeys(name for row in sample for name in row.values)
        for option in ("text_column", "image_column"):
            name = column_name(getattr(self._options, option) or "")
            if name and name not in found and not any(name in row.values for row in table.rows(self._needed)):
                raise UserError(
                    f"Expected a column {name} in {table.path}, but found {a_few(found)}. "
                    f"Check the spelling of --{option.replace('_', '-')}."
                )

    def _finder(self, table: Path, source: Source | None) -> ImageFinder:
        key = None if self._options.image_dir else table.parent
        if key not in self._finders:
            root, confined = (source.root, source.confined) if source else (table.parent, False)
            if self._options.image_dir:
                self._finders[key] = ImageFinder.for_image_dir(self._options.image_dir, confined)
            else:
                above = [folder for folder in table.parents if folder.is_relative_to(root)]
                self._finders[key] = ImageFinder(above, root if confined else None)
        return self._finders[key]

    def _meme(self, values: dict[str, Any], id: str | int | None, number: int, roles: Roles) -> Meme:
        """Takes the meme's own cells out of `values`."""
        text = _text(values.pop(roles.text, None), roles.text)
        plain_text(text or "")  # Refuses a text past the limit.
        cells: list[Any] = [id if name == "id" else values.pop(name, None) for name in roles.images]
        cell: Any = next((cell for cell in cells if cell is not None), None)
        if isinstance(cell := only_item(cell) if cell != [] else None, list):
            raise UserError(
                f"expected one picture in {roles.images[0]!r}, but found {len(cell)}. Give each its own row."
            )
        if isinstance(cell, dict):  # As `datasets` stores an image.
            cell = cell.get("bytes") or cell.get("path")
        name = None if isinstance(cell, bytes) else (_text(cell, roles.images[0]) or "").strip()
        image = cell if name is None else roles.finder.by_name(name) if name else None
        caption, set_name = _text(values.pop("caption", None), "caption"), _text(values.get("set_name"), "set_name")
        meme = Meme(text=text, image=image, caption=caption, id=number if id is None else id, set_name=set_name)
        return self.captions.add_to(meme, name, numbered=id is None) if self.captions else meme
