"""The store's folder and its SQLite database."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import locked

DATABASE_FILE = "store.sqlite"
STORE_VERSION = 1


class Store:
    """Any thread may use it. A change is on disk when its statement or its transaction returns."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._connection, self._lock = folder, connection, RLock()

    def run(self, statement: str, /, *values: Any, **named: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(statement, named or values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield

    def setting(self, name: str) -> Any:
        rows = self.run("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0]["value"]) if rows else None

    def set(self, name: str, value: Any) -> None:
        self.run("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    """Open the store in `folder`, or start one where the folder is new or empty. One app has it at a time."""
    file = folder / DATABASE_FILE
    folder.mkdir(parents=True, exist_ok=True)
    if not file.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise UserError(f"Expected --store to be a store or an empty folder, but {folder} holds other files.")
    with (
        locked(folder, lock_file=folder / ".app.lock"),
        closing(sqlite3.connect(file, isolation_level=None, check_same_thread=False)) as connection,
    ):
        try:
            _prepare(connection, file)
        except sqlite3.DatabaseError as error:
            raise UserError(f"Expected a store, but cannot use {file} ({error}). Restore it from a backup.") from error
        yield Store(folder.resolve(), connection)


def _prepare(connection: sqlite3.Connection, file: Path) -> None:
    if connection.execute("PRAGMA user_version").fetchone()[0] > STORE_VERSION:
        raise UserError(f"{file} was written by a newer version of hateful-memes. Upgrade the package.")
    schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
    connection.executescript(f"BEGIN; {schema} PRAGMA user_version = {STORE_VERSION}; COMMIT")
    connection.row_factory = sqlite3.Row
