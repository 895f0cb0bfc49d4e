"""The decided memes as a table beside the database, which is what makes a store valid DATA."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hateful_memes.app.store.database import Store
from hateful_memes.models.labels import WOAH_TASKS
from hateful_memes.runtime.files import write_text

TABLE_FILE = "train.jsonl"

Row = dict[str, Any]


def labelled_rows(store: Store, meme: int | None = None) -> list[Row]:
    """A row for each decided meme, or for that one. A group of copies counts once."""
    rows = store.run(
        f"""SELECT memes.id, picture, text, caption, labels FROM memes JOIN decisions ON decisions.id = memes.decision
        {"" if meme is None else "WHERE memes.id = :meme"} ORDER BY decision""",
        meme=meme,
    )
    return [
        {
            "id": id_,
            "text": text,
            **{name: value for name, value in {"image": picture, "caption": caption}.items() if value is not None},
            **dict(_cell(task, applying) for task, applying in json.loads(labels).items()),
        }
        for id_, picture, text, caption, labels in rows
    ]


def write_rows(file: Path, rows: Iterable[Row]) -> None:
    write_text(file, "".join(json.dumps(row) + "\n" for row in rows))


def rewrite_table(store: Store) -> None:
    """Even an empty table is written, since without one the folders of the pictures would be read as their labels."""
    write_rows(store.folder / TABLE_FILE, labelled_rows(store))


def extend_table(store: Store, meme: int) -> None:
    """Add a meme's first decision, at a cost that does not grow with the table."""
    with (store.folder / TABLE_FILE).open("a", encoding="utf-8") as file:
        file.write(json.dumps(labelled_rows(store, meme)[0]) + "\n")


def _cell(task: str, applying: list[str]) -> tuple[str, list[str]]:
    if (woah := WOAH_TASKS.get(task)) and woah.empty and set(applying) <= set(woah.labels):
        return f"gold_{task}", applying or [woah.empty]
    return task, applying
