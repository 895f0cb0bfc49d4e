"""Results that are costly to compute, kept by the content they came from. Any number of runs can share them."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import cache_dir

LIMIT_VARIABLE, DEFAULT_LIMIT = "HATEFUL_MEMES_CACHE_GB", "4"

_BYTES_USED = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_FORGET_OLDEST = "DELETE FROM results WHERE rowid IN (SELECT rowid FROM results ORDER BY rowid LIMIT 64)"


def recall(kind: str, keys: Sequence[str]) -> dict[str, bytes]:
    """The stored values of those keys that have one. `kind` names all else that a value depends on."""
    with _database() as database:
        query = "SELECT key, value FROM results WHERE kind = ? AND key = ?"
        return dict(row for key in keys for row in database.execute(query, (kind, key)))


def remember(kind: str, values: Mapping[str, bytes]) -> None:
    """Past the size limit, the oldest results make room. The file does not shrink, but their space is used again."""
    with _database() as database:
        database.executemany("REPLACE INTO results VALUES (?, ?, ?)", [(kind, *pair) for pair in values.items()])
        while database.execute(_BYTES_USED).fetchone()[0] > _limit() and database.execute(_FORGET_OLDEST).rowcount:
            pass


def _limit() -> float:
    given = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT
    try:
        return float(given) * 1e9
    except ValueError:
        raise UserError(f"Expected {LIMIT_VARIABLE} to be a number of gigabytes, but found {given!r}.") from None


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_dir("results") / "results.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=600)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS results (kind, key, value, PRIMARY KEY (kind, key))")
            yield database
    except sqlite3.DatabaseError as error:
        raise OSError(f"Cannot use the cache {path}: {error}. Free some space, or delete that file.") from error
