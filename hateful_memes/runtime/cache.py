"""Results that are costly to compute, kept by the content they came from. Any number of runs can share them."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from hateful_memes.runtime.files import cache_dir


def recall(kind: str, keys: Sequence[str]) -> dict[str, bytes]:
    """The stored values of those keys that have one. `kind` names all else that a value depends on."""
    with _database() as database:
        query = "SELECT key, value FROM results WHERE kind = ? AND key = ?"
        return dict(row for key in keys for row in database.execute(query, (kind, key)))


def remember(kind: str, values: Mapping[str, bytes]) -> None:
    with _database() as database:
        database.executemany("REPLACE INTO results VALUES (?, ?, ?)", [(kind, *pair) for pair in values.items()])


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_dir("results") / "results.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=600)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS results (kind, key, value, PRIMARY KEY (kind, key))")
            yield database
    except sqlite3.DatabaseError as error:
        raise OSError(f"Cannot use the cache {path}: {error}. Free some space, or delete that file.") from error
