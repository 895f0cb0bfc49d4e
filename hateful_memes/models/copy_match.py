"""Gives a copy of an added meme that meme's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from .added import AddedMemes, label_row
from .copy_rule import Copy
from .copy_search import CopySearch
from .errors import UserError
from .labels import Task

if TYPE_CHECKING:
    from .pipeline import Prediction


class Matcher:
    """Keeps up with the edits of `added`, whichever process makes them."""

    def __init__(self, added: AddedMemes, tasks: Sequence[Task]) -> None:
        self.added, self._tasks = added, tasks
        self._search = CopySearch[str](lambda id_: (meme.picture, meme.text) if (meme := added.get(id_)) else None)
        self._turn, self._lock = 0, Lock()

    def decide(self, predictions: Sequence[tuple["Prediction", bool]]) -> None:
        """Set the `match` of each copy, and the probabilities that it decides.

        Each prediction comes with whether its text is just what was read from its picture.
        """
        with self._lock:
            if newer := self.added.keys_since(self._turn):
                turns, ids, keys = zip(*newer, strict=True)
                self._search.add_all(ids, keys)
                self._turn = turns[-1]
        keyed = [(each, was_read, each.key) for each, was_read in predictions if each.key]
        if not keyed or not self._turn:
            return
        shortlists = self._search.shortlists([key for *_, key in keyed])
        for (prediction, was_read, _key), shortlist in zip(keyed, shortlists, strict=True):
            try:
                copies = self._search.copies(replace(prediction, text_was_read=was_read), shortlist)
                prediction.match, labels = self._best(copies)
            except UserError as error:  # It may be a copy, so the model's scores cannot stand.
                prediction.meme = replace(prediction.meme, error=str(error))
                continue
            prediction.probabilities = np.where(np.isnan(labels), prediction.probabilities, labels)

    def _best(self, copies: Iterable[tuple[str, Copy]]) -> tuple[str | None, np.ndarray]:
        """The newest meme with the same words, or else the newest that passes on a label to an edited copy.

        More words can make a meme worse, so an edited copy takes the labels that apply, and is cleared of none.
        """
        best: tuple[str | None, np.ndarray] = None, label_row({}, self._tasks)
        for id_, kind in copies:
            labels = label_row(meme.labels if (meme := self.added.get(id_)) else {}, self._tasks)
            if kind == Copy.SAME and not np.isnan(labels).all():
                return id_, labels
            if best[0] is None and (labels == 1).any():
                best = id_, np.where(labels == 1, labels, np.nan)
        return best
