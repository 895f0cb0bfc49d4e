"""The whole queue as a CSV file in which text stays text."""

import csv
import io
from collections.abc import Iterable, Iterator

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.store.memes import StoredMeme, in_order
from hateful_memes.app.web.place import Place
from hateful_memes.runtime.spreadsheet import safe_cell

ROWS_PER_CHUNK = 500


def csv_chunks(place: Place, model: ServedModel) -> Iterator[str]:
    scores = [f"score_{name}" for name in model.labels]
    header = ["file", "score", "score_of", "flagged", "text", "error", *scores, "unread", "decision", "copy_of"]
    yield "\ufeff" + _lines([header])  # Without the mark, Excel reads UTF-8 as Windows-1252.
    ids, leader = place.listing.everything(), None
    for start in range(0, len(ids), ROWS_PER_CHUNK):
        rows = []
        for meme in in_order(place.listing.store, ids[start : start + ROWS_PER_CHUNK]):
            leader = leader if meme.leader and leader else meme
            rows.append(_row(meme, leader, model, place.label))
        yield _lines(rows)


def _row(meme: StoredMeme, leader: StoredMeme, model: ServedModel, label: int | None) -> list:
    if meme.scores:
        label = model.leading(meme.scores) if label is None else label
        flagged = ";".join(model.flags(meme.scores))
        found = [meme.scores[label], model.labels[label], flagged, meme.text, None, *meme.scores]
    else:
        found = [None, None, None, meme.text, meme.error or "Not scored yet.", *[None] * len(model.labels)]
    decision = ";".join(model.in_words(leader.labels)) if leader.labels else None
    return [meme.name, *found, "unread" if meme.unread else None, decision, leader.name if meme.leader else None]


def _lines(rows: Iterable[list]) -> str:
    file = io.StringIO()
    cells = ([safe_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
    return file.getvalue()
