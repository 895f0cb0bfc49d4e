"""The views of the queue. Each is read from an index, so a page costs much the same in a store of any size."""

from collections import Counter
from dataclasses import dataclass

from hateful_memes.app.store.database import Store
from hateful_memes.app.store.memes import StoredMeme, in_order

VIEWS = {
    "review": "status = 'open'",
    "unread": "status = 'open' AND unread",
    "broken": "status = 'broken'",
    "decided": "status = 'decided'",
}

Order = str | int  # "score", "lot", or the position of a label among the scores.


@dataclass(frozen=True)
class Listing:
    """One owner's memes in one view, highest first. Decided and broken ones are listed newest first."""

    store: Store
    owner: str
    view: str = "review"
    order: Order = "score"

    def page(self, start: int, count: int) -> list[StoredMeme]:
        return in_order(self.store, self._ids("1", "DESC", count, start))

    def after(self, meme: int | None, count: int) -> list[int]:
        """The ids that follow a meme's place, whether or not it is still listed, and then those from the top."""
        following = self._ids(self._compared("<", meme), "DESC", count) if meme else []
        from_the_top = self._ids("1", "DESC", count + 1)
        return [id_ for id_ in dict.fromkeys(following + from_the_top) if id_ != meme]

    def before(self, meme: int) -> int | None:
        return next(iter(self._ids(self._compared(">", meme), "ASC", 1)), None)

    def everything(self) -> list[int]:
        """The ids of all the owner's memes in any view, each followed by its copies. Those with no score come last."""
        statement = f"""SELECT memes.id FROM memes JOIN (SELECT id, {_key(self.order)} AS key FROM memes) AS head
            ON head.id = coalesce(leader, memes.id) WHERE owner = ?
            ORDER BY key DESC, head.id DESC, leader IS NOT NULL, memes.id"""
        return [id_ for (id_,) in self.store.run(statement, self.owner)]

    @property
    def _sort_key(self) -> str:
        return {"decided": "decision", "broken": "id"}.get(self.view) or _key(self.order)

    def _compared(self, operator: str, meme: int) -> str:
        own = f"(SELECT {self._sort_key} FROM memes WHERE id = {meme})"
        return f"{self._sort_key} {operator}= {own} AND ({self._sort_key} {operator} {own} OR id {operator} {meme})"

    def _ids(self, condition: str, direction: str, count: int, start: int = 0) -> list[int]:
        statement = f"""SELECT id FROM memes WHERE owner = ? AND {VIEWS[self.view]} AND {condition}
            ORDER BY {self._sort_key} {direction}, id {direction} LIMIT ? OFFSET ?"""
        return [id_ for (id_,) in self.store.run(statement, self.owner, count, start)]


def tally(store: Store, owner: str) -> Counter[str]:
    """The number of memes in each view, and of those that are `waiting`, `flagged` for review, or a `copy`."""
    counts = Counter[str]()
    statement = "SELECT status, unread, flagged, count(*) FROM memes WHERE owner = ? GROUP BY 1, 2, 3"
    for status, unread, flagged, count in store.run(statement, owner):
        if status == "open":
            counts.update(review=count, unread=count * unread, flagged=count * flagged)
        else:
            counts[status] += count
        counts["all"] += count
    return counts


def index_labels(store: Store, count: int) -> None:
    for label in range(count):
        store.run(f"CREATE INDEX IF NOT EXISTS by_label_{label} ON memes (owner, status, {_key(label)}, id, unread)")


def _key(order: Order) -> str:
    return f"json_extract(scores, '$[{order}]')" if isinstance(order, int) else order
