"""Decisions and corrections. A meme keeps all its decisions, and the newest that is not undone is in force."""

import json
from dataclasses import dataclass
from typing import Any

from hateful_memes.app.store import scores
from hateful_memes.app.store.database import Store
from hateful_memes.app.store.memes import NEW_REVISION, Labels, StoredMeme


@dataclass(frozen=True)
class Decision:
    id: int
    meme: int
    labels: Labels
    made_at: float
    undone_at: float | None


def find(store: Store, id_: int) -> Decision | None:
    return next(iter(_select(store, "id = ?", id_)), None)


def history(store: Store, meme: StoredMeme) -> list[Decision]:
    return _select(store, "meme = ? ORDER BY id DESC", meme.id)


def make(store: Store, meme: StoredMeme, labels: Labels) -> None:
    with store.transaction():
        store.run("INSERT INTO decisions (meme, labels) VALUES (?, ?)", meme.id, json.dumps(labels))
        _put_in_force(store, meme.id)


def undo(store: Store, decision: Decision) -> None:
    """The meme is scored again, since its scores may have come from this very decision."""
    with store.transaction():
        store.run("UPDATE decisions SET undone_at = strftime('%s') WHERE id = ?", decision.id)
        _put_in_force(store, decision.meme)
        scores.forget(store, "id = ?", decision.meme)


def correct(store: Store, meme: StoredMeme, text: str, caption: str | None) -> None:
    """Words that a person has typed are no longer unread."""
    with store.transaction():
        store.run(
            f"""UPDATE memes SET text = :text, caption = :caption, taught = 0, {NEW_REVISION},
                text_was_read = text_was_read AND text = :text, unread = unread AND text = :text WHERE id = :id""",
            text=text,
            caption=caption,
            id=meme.id,
        )
        scores.forget(store, "id = ?", meme.id)


def _put_in_force(store: Store, meme: int) -> None:
    ((newest,),) = store.run("SELECT max(id) FROM decisions WHERE meme = ? AND undone_at IS NULL", meme)
    statement = f"UPDATE memes SET decision = ?, status = ?, taught = 0, {NEW_REVISION} WHERE id = ?"
    store.run(statement, newest, "decided" if newest else "open", meme)


def _select(store: Store, condition: str, /, *values: Any) -> list[Decision]:
    rows = store.run(f"SELECT * FROM decisions WHERE {condition}", *values)
    return [Decision(**{**row, "labels": json.loads(row["labels"])}) for row in rows]
