"""The memes that a user has added to a model, in one SQLite file, so that an edit writes only what it changes."""

import hashlib
import io
import json
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .copy_pictures import COMPARED_SIDE, reduced
from .errors import UserError
from .labels import ATTACK, HATE, PC, Task, label_names, task_columns
from .meme import plain_text
from .tensor_files import apply_umask

WAIT = 120  # Seconds, for another edit to finish.

# The pictures have a table of their own, so that reading all keys does not have to skip over them.
_TABLES = (
    "CREATE TABLE memes (turn INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, text TEXT, labels TEXT, key BLOB)",
    "CREATE TABLE pictures (id TEXT PRIMARY KEY, picture BLOB)",
)
_WHOLE_MEMES = "SELECT id, text, labels, key, picture FROM memes CROSS JOIN pictures USING (id)"

Labels = dict[str, list[str]]  # The labels that apply, for each task that a meme is labelled for.


@dataclass(frozen=True)
class AddedMeme:
    """`picture` is an image file without metadata, and `key` is what `copy_search.key_of` gives."""

    id: str
    text: str
    labels: Labels
    key: bytes
    picture: bytes


def labels_in(row: Any, tasks: Sequence[Task]) -> Labels:
    """A `[labels]` row of 0, 1 and NaN by name. A task with NaN is not labelled, and is left out."""
    by_task = {task: row[columns].tolist() for task, columns in task_columns(tasks).items()}
    return {task.name: list(compress(task.labels, own)) for task, own in by_task.items() if not np.isnan(own).any()}


def implied(labels: Labels, tasks: Sequence[Task]) -> Labels:
    """The labels with what follows from them: a meme that is not hateful attacks no one."""
    is_harmless = labels.get(HATE.name) == []
    return {task.name: [] for task in (PC, ATTACK) if is_harmless and task in tasks} | labels


def label_row(labels: Labels, tasks: Sequence[Task]) -> np.ndarray:
    """0/1 `[labels]`, with NaN for a task that is not labelled."""
    labels = implied(labels, tasks)
    row = [label in labels[task.name] if task.name in labels else np.nan for task in tasks for label in task.labels]
    return np.array(row, np.float32)


def names_of(labels: Labels, tasks: Sequence[Task]) -> list[str]:
    """The labels that apply, as `config.id2label` names them."""
    return list(compress(label_names(tasks), label_row(labels, tasks) == 1))


def added_id(image_file: bytes, text: str) -> str:
    content = json.dumps([hashlib.sha256(image_file).hexdigest(), plain_text(text)])
    return f"added-{hashlib.sha256(content.encode()).hexdigest()[:16]}"


def bare_picture(frames: Sequence[Image.Image]) -> bytes:
    """A file of the pixels alone, so that nothing is kept of where, when and by whom a picture was made."""
    file, bare = io.BytesIO(), [Image.fromarray(np.asarray(reduced(frame))) for frame in frames]
    if len(bare) == 1:
        bare[0].save(file, "JPEG", quality=92, subsampling=0)
    else:
        first, *rest = (reduced(frame, COMPARED_SIDE) for frame in bare)
        first.save(file, "PNG", save_all=True, append_images=rest, duration=1000, compress_level=1)
    return file.getvalue()


class AddedMemes:
    """The memes in `file`, as they are at each call. While there is no such file, they are the `unsaved` ones.

    Those come from a memory of format 1, or from the model that a new one replaces. `is_apart` says that the file is
    not in the model's own folder. No connection stays open, so the file can be replaced at any time.
    """

    def __init__(self, file: Path | None = None, unsaved: Iterable[AddedMeme] = (), is_apart: bool = False) -> None:
        self.file, self.is_apart = file, is_apart
        self.unsaved: dict[str, AddedMeme] = {}
        for meme in unsaved:
            self.unsaved.pop(meme.id, None)  # The later one is also the newer.
            self.unsaved[meme.id] = meme

    @property
    def is_saved(self) -> bool:
        return self.file is not None and self.file.exists()

    def __bool__(self) -> bool:
        return bool(self._select("SELECT 1 FROM memes LIMIT 1") if self.is_saved else self.unsaved)

    def __iter__(self) -> Iterator[AddedMeme]:
        """Oldest first, with one picture in memory at a time."""
        return filter(None, (self.get(id_) for id_, _text, _labels in self.entries()))

    def get(self, id_: str) -> AddedMeme | None:
        if not self.is_saved:
            return self.unsaved.get(id_)
        return next(map(_as_meme, self._select(f"{_WHOLE_MEMES} WHERE id = ?", id_)), None)

    def entries(self) -> list[tuple[str, str, Labels]]:
        """Each meme's id, text and labels, oldest first."""
        if not self.is_saved:
            return [(meme.id, meme.text, meme.labels) for meme in self.unsaved.values()]
        rows = self._select("SELECT id, text, labels FROM memes ORDER BY turn")
        return [(id_, text, json.loads(labels)) for id_, text, labels in rows]

    def keys_since(self, turn: int) -> list[tuple[int, str, bytes]]:
        """The turn, id and key of each meme that was added after `turn`. Turns are above 0, and only ever rise."""
        if not self.is_saved:
            return [(number, meme.id, meme.key) for number, meme in enumerate(self.unsaved.values(), 1)][turn:]
        return self._select("SELECT turn, id, key FROM memes WHERE turn > ? ORDER BY turn", turn)

    def add(self, memes: Iterable[AddedMeme]) -> None:
        """All of them or none. A meme replaces the one with its id. The file must have been saved."""
        with self._opened() as database:
            _insert(database, memes)

    def remove(self, ids: Iterable[str]) -> None:
        with self._opened() as database:
            for id_ in ids:
                database.execute("DELETE FROM memes WHERE id = ?", [id_])
                database.execute("DELETE FROM pictures WHERE id = ?", [id_])

    def save(self, file: Path) -> None:
        """Make `file` hold these memes, whole or not at all. The caller is its only writer."""
        if self.is_saved and file.exists() and file.samefile(self.file or ""):
            return
        with _written(file) as database:
            if self.is_saved:
                with self._opened() as own:
                    own.backup(database)
            else:
                _create(database, self.unsaved.values())

    def _select(self, query: str, *values: str | int) -> list:
        try:
            with self._opened() as database:
                return database.execute(query, values).fetchall()
        except UserError:
            if self.is_saved:
                raise
            return []  # The file has just gone, with its last meme.

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        assert self.file is not None
        with _connected(self.file, "rw") as database:
            yield database


_NONE = AddedMemes()


def added_to(model: Any) -> AddedMemes:
    """A model with a memory gets its `added` memes when it is loaded. Any other has none."""
    return getattr(model, "added", _NONE)


def write_added(file: Path, memes: Iterable[AddedMeme]) -> None:
    """Make `file` hold just these memes, whole or not at all. The caller is its only writer."""
    with _written(file) as database:
        _create(database, memes)


@contextmanager
def spooled(memes: Iterable[AddedMeme]) -> Iterator[Iterator[AddedMeme]]:
    """Go through the memes now, and yield them again. Too many for RAM wait in a file that not even a kill leaves."""
    with closing(sqlite3.connect("")) as database:
        _create(database, memes)
        yield map(_as_meme, database.execute(f"{_WHOLE_MEMES} ORDER BY turn"))


def _as_meme(row: tuple) -> AddedMeme:
    id_, text, labels, key, picture = row
    return AddedMeme(id_, text, json.loads(labels), key, picture)


def _create(database: sqlite3.Connection, memes: Iterable[AddedMeme]) -> None:
    for table in _TABLES:
        database.execute(table)
    _insert(database, memes)


def _insert(database: sqlite3.Connection, memes: Iterable[AddedMeme]) -> None:
    # Turns follow the clock, so that they still rise after the newest meme, or the whole file, has been removed.
    turn = "max(?, (SELECT coalesce(max(turn), 0) + 1 FROM memes))"
    for meme in memes:
        row = time.time_ns(), meme.id, meme.text, json.dumps(meme.labels), meme.key
        database.execute(f"REPLACE INTO memes VALUES ({turn}, ?, ?, ?, ?)", row)
        database.execute("REPLACE INTO pictures VALUES (?, ?)", (meme.id, meme.picture))


@contextmanager
def _written(file: Path) -> Iterator[sqlite3.Connection]:
    """A new database that then takes the place of `file`. What a kill leaves of it goes with the next write."""
    aside = file.with_name(f".{file.name}.writing")
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    try:
        with _connected(aside / file.name, "rwc") as database:
            yield database
        apply_umask([aside / file.name])
        file.with_name(f"{file.name}-journal").unlink(missing_ok=True)  # It would be played back on the new file.
        (aside / file.name).replace(file)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def _connected(file: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """One transaction. SQLite opens a write-protected file for reading, and undoes what a killed edit had begun."""
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode={mode}", WAIT, uri=True)) as database, database:
            database.execute("PRAGMA trusted_schema = OFF")  # The file may have come with a stranger's checkpoint.
            database.execute("PRAGMA secure_delete = ON")  # A removed meme does not linger in a file that is pushed.
            yield database
    except sqlite3.Error as error:
        raise UserError(
            f"Cannot use the added memes in {file} ({error}). Check its disk and permissions, or restore it."
        ) from error
