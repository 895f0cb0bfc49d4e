"""Keeping what the model said of each meme, and forgetting it when it is out of date."""

import json
from dataclasses import asdict, dataclass

from hateful_memes.app.store.database import Store
from hateful_memes.app.store.memes import StoredMeme, select

_FORGET = """scores = NULL, error = NULL, match = NULL, flagged = 0,
    status = iif(status IN ('open', 'broken'), 'waiting', status)"""


@dataclass
class Findings:
    """Columns of `memes`, which schema.sql describes."""

    text: str
    caption: str | None
    text_was_read: bool
    unread: bool
    scores: list[float]
    score: float
    flagged: bool
    match: str | None
    content: str
    width: int | None = None
    height: int | None = None
    frames: int = 1
    frame: int = 0


def unscored(store: Store, count: int) -> list[StoredMeme]:
    return select(store, "scores IS NULL AND error IS NULL ORDER BY priority DESC, id LIMIT ?", count)


def record(store: Store, meme: StoredMeme, findings: Findings, leader: int | None, key: bytes | None) -> None:
    """A group of copies is as urgent as the worst of them."""
    values = asdict(findings) | {"scores": json.dumps(findings.scores), "content": meme.content or findings.content}
    with store.transaction():
        store.run(
            f"""UPDATE memes SET {", ".join(f"{column} = :{column}" for column in values)}, leader = :leader,
                first_text = coalesce(first_text, :text),
                status = iif(:leader, 'copy', iif(decision, 'decided', 'open')) WHERE id = :id""",
            **values,
            leader=leader,
            id=meme.id,
        )
        if leader:
            statement = "UPDATE memes SET score = max(score, ?), flagged = max(flagged, ?) WHERE id = ?"
            store.run(statement, findings.score, findings.flagged, leader)
            return
        store.run(
            """UPDATE memes SET (score, flagged) = (SELECT max(score), max(flagged) FROM memes
                WHERE (id = :id OR leader = :id) AND scores IS NOT NULL) WHERE id = :id""",
            id=meme.id,
        )
        if key:
            store.run("REPLACE INTO copy_keys VALUES (?, ?)", meme.id, key)


def record_failure(store: Store, meme: StoredMeme, error: str) -> None:
    store.run(
        "UPDATE memes SET error = ?, status = iif(status = 'waiting', 'broken', status) WHERE id = ?", error, meme.id
    )


def forget(store: Store, condition: str, /, *values: object) -> None:
    """Have these memes scored again."""
    store.run(f"UPDATE memes SET {_FORGET} WHERE {condition}", *values)


def use_model(store: Store, identity: str) -> None:
    """Have another model's memes scored again: the undecided first, and among those the highest so far."""
    with store.transaction():
        forget(store, "error IS NOT NULL AND picture IS NOT NULL")  # A decoder may have been installed since.
        if store.setting("scored_by") != identity:
            store.run("UPDATE memes SET priority = iif(status = 'open', score, -1) WHERE scores IS NOT NULL")
            forget(store, "scores IS NOT NULL")
            store.run("DELETE FROM copy_keys")
            store.set("scored_by", identity)
