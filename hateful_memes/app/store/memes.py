"""The memes in a store: adding them, finding them and removing them."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from typing import Any

from hateful_memes.app.store.database import Store
from hateful_memes.app.store.pictures import delete_picture, digest_of, picture_path, save_picture
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_bytes
from hateful_memes.models.meme import Meme, whole_characters

SHARED = ""  # The owner of every meme in a queue that visitors share.
RESERVED_BYTES = 256 * 2**20  # Left free, so that decisions can still be written.
NEW_REVISION = "revision = hex(randomblob(8))"

Labels = dict[str, list[str]]  # For each task that was decided, the labels that apply.


class StoreFull(UserError):
    """The fault is the server's, so a client must not take the meme for bad input."""


@dataclass(frozen=True)
class StoredMeme:
    """A row of `memes`, which schema.sql describes, with the `labels` of its decision and its number of `copies`."""

    id: int
    owner: str
    source: str
    name: str
    added_at: float
    priority: float
    revision: str
    status: str
    picture: str | None
    text: str | None
    first_text: str | None
    text_was_read: bool
    is_post: bool
    caption: str | None
    error: str | None
    unread: bool
    flagged: bool
    score: float | None
    lot: float
    scores: list[float] | None
    match: str | None
    width: int | None
    height: int | None
    frames: int
    frame: int
    content: str | None
    leader: int | None
    decision: int | None
    taught: bool
    labels: Labels | None
    copies: int

    @property
    def needs_scoring(self) -> bool:
        return self.scores is None and self.error is None

    @property
    def can_be_remembered(self) -> bool:
        """A memory knows a meme by its picture, and the picture of a post may be harmless by itself."""
        return bool(self.width) and not self.is_post

    @property
    def digest(self) -> str | None:
        return self.picture and digest_of(self.picture)


def select(store: Store, condition: str, /, *values: Any) -> list[StoredMeme]:
    rows = store.run(
        f"""SELECT *,
            (SELECT labels FROM decisions WHERE id = memes.decision) AS labels,
            (SELECT count(*) FROM memes AS copy WHERE copy.leader = memes.id) AS copies
        FROM memes WHERE {condition}""",
        *values,
    )
    return [
        StoredMeme(**{**row, **{key: json.loads(row[key] or "null") for key in ("scores", "labels")}}) for row in rows
    ]


def find(store: Store, id_: int) -> StoredMeme | None:
    return next(iter(select(store, "id = ?", id_)), None)


def with_content(store: Store, owner: str, content: str) -> StoredMeme | None:
    """The leader with this very file and first text. The plus keeps SQLite off the index of all the owner's memes."""
    return next(iter(select(store, "content = ? AND leader IS NULL AND +owner = ?", content, owner)), None)


def in_order(store: Store, ids: list[int]) -> list[StoredMeme]:
    found = {meme.id: meme for meme in select(store, "id IN (SELECT value FROM json_each(?))", json.dumps(ids))}
    return [found[id_] for id_ in ids if id_ in found]


def add(store: Store, meme: Meme, owner: str, priority: float, **known: bool) -> int:
    """Queue a meme, unless it was given before, and return its id. One that cannot be opened is kept as broken.

    `known` sets the columns `text_was_read`, `unread` and `is_post`, for a meme that has been read already.
    """
    name, text, caption, error = (
        None if value is None else whole_characters(str(value))
        for value in (meme.id, meme.text, meme.caption, meme.error)
    )
    data = picture = None
    try:
        data = None if meme.image is None or error else image_bytes(meme.image)
    except UserError as problem:
        error = whole_characters(str(problem))
    if data:
        picture = picture_path(data, name or "")
    source = digest(name, picture, text, caption, error)
    with store.transaction():
        if same := store.run("SELECT id FROM memes WHERE owner = ? AND source = ?", owner, source):
            return same[0]["id"]
        if shutil.disk_usage(store.folder).free < RESERVED_BYTES:
            raise StoreFull("The store's disk is nearly full, so no meme can be added. Free some space.")
        if picture and data:
            save_picture(store.folder, picture, data)
        row = {"owner": owner, "source": source, "name": name or "text", "priority": priority, "picture": picture}
        row |= {"status": "broken" if error else "waiting", "text": text, "caption": caption, "error": error, **known}
        statement = f"INSERT INTO memes ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) RETURNING id"
        return store.run(statement, *row.values())[0]["id"]


def remove(store: Store, meme: StoredMeme) -> None:
    """Delete a meme with its copies, and their pictures where no other meme has them."""
    with store.transaction():
        gone = store.run("DELETE FROM memes WHERE id = :id OR leader = :id RETURNING picture", id=meme.id)
        for picture in {row["picture"] for row in gone} - {None}:
            if not store.run("SELECT 1 FROM memes WHERE picture = ? LIMIT 1", picture):
                delete_picture(store.folder, picture)


def as_input(store: Store, meme: StoredMeme) -> Meme:
    """The picture goes on as bytes, so that no message names the server's folders."""
    try:
        image = (store.folder / meme.picture).read_bytes() if meme.picture else None
    except OSError:
        return Meme(id=meme.name, error="The picture is missing from the store. Remove this entry and add it again.")
    return Meme(meme.text, image, meme.caption, id=meme.name)


def digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
