"""Finds the few known memes that an upload may be a copy of, and has each of them checked."""

import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .copy_rule import Compared, Copy, kind_of_copy
from .copy_words import overlap, trigrams
from .meme import ImageSource

if TYPE_CHECKING:
    from .pipeline import Prediction

WIDTH = 256  # Of each half of a key.
SHORTLIST, MOST_CHECKED = 12, 4
# A meme is worth checking from this sum of the pictures' cosine and, at half weight, what speaks for it in the words.
LIKELY, WORDS_WEIGHT = 0.95, 0.5
CHANCE_OVERLAP = 0.3  # Among many memes, some have this much of any text.
NO_EVIDENCE = 0.5  # Where words are missing or unread, they speak neither for a copy nor against it.

Name = TypeVar("Name", bound=Hashable)


def key_of(frames: Tensor, text: str) -> bytes:
    """What a meme is looked up by: its `[frames, width]` image vectors and its trigrams, each in `WIDTH` bytes."""
    picture = normalize(frames.float()).mean(0).cpu().numpy()
    hashes = np.array([zlib.crc32(trigram.encode()) for trigram in trigrams(text)], np.int64)
    halves = (
        np.bincount(np.arange(len(picture)) % WIDTH, picture * _signs(len(picture)), WIDTH),
        np.bincount(hashes % WIDTH, 1 - 2 * (hashes >> 31), WIDTH),
    )
    return b"".join((127 * half / (np.abs(half).max() or 1)).round().astype(np.int8).tobytes() for half in halves)


@cache
def _signs(count: int) -> np.ndarray:
    return np.random.RandomState(0).choice([-1, 1], count)  # This generator's numbers never change.


def vectors_of(keys: Sequence[bytes]) -> Tensor:
    """`[keys, 2, WIDTH]` unit vectors, of the picture and of the words."""
    vectors = torch.frombuffer(bytearray().join(keys), dtype=torch.int8).view(-1, 2, WIDTH).float()
    return normalize(vectors, dim=2, out=vectors)


class CopySearch(Generic[Name]):
    """The keys of known memes, by names of the caller's choice. Several threads may use it.

    `fetch` gives the image and the text that go with a name, or None if that meme is gone.
    """

    def __init__(self, fetch: Callable[[Name], tuple[ImageSource, str] | None]) -> None:
        self._fetch, self._lock = fetch, Lock()
        self._names: list[Name] = []  # One for each row, oldest first.
        self._rows: dict[Name, int] = {}
        self._vectors = torch.empty(0, 2, WIDTH)  # It has room to spare, so that adding seldom copies it.

    def add(self, name: Name, key: bytes) -> None:
        self.add_all([name], [key])

    def add_all(self, names: Sequence[Name], keys: Sequence[bytes]) -> None:
        """A name that is known already gets the new key, and becomes the newest."""
        with self._lock:
            start, end = len(self._names), len(self._names) + len(names)
            if end > len(self._vectors):
                self._vectors, earlier = torch.empty(2 * end, 2, WIDTH), self._vectors
                self._vectors[:start] = earlier[:start]
            self._vectors[start:end] = vectors_of(keys)
            self._vectors[[self._rows[name] for name in names if name in self._rows]] = 0
            self._rows.update(zip(names, range(start, end), strict=True))
            self._names += names

    def remove(self, name: Name) -> None:
        with self._lock:
            if name in self._rows:
                self._vectors[self._rows.pop(name)] = 0

    def original_of(self, prediction: "Prediction") -> Name | None:
        """The known meme of which this one is a copy with the same words, so that any decision holds for both."""
        if prediction.key is None:
            return None
        copies = self.copies(prediction, self.shortlists([prediction.key])[0])
        return next((name for name, kind in copies if kind == Copy.SAME), None)

    def shortlists(self, keys: Sequence[bytes]) -> list[list[tuple[Name, float]]]:
        """For each key, the nearest memes, newest first, with the cosine of their pictures."""
        queries = vectors_of(keys)
        with self._lock, torch.autocast("cpu", enabled=False):
            known = self._vectors[: len(self._names)]
            nearness = (queries * torch.tensor([[1], [WORDS_WEIGHT]])).flatten(1) @ known.flatten(1).T
            rows = nearness.topk(min(SHORTLIST, len(known))).indices.sort(descending=True).values
            cosines = (known[rows, 0] * queries[:, :1]).sum(2)  # [keys, shortlist]
            return [
                [(self._names[row], cosine) for row, cosine in found if self._rows.get(self._names[row]) == row]
                for found in map(zip, rows.tolist(), cosines.tolist())
            ]

    def copies(self, prediction: "Prediction", shortlist: list[tuple[Name, float]]) -> Iterator[tuple[Name, Copy]]:
        """The memes on the shortlist that this one is a copy of, newest first."""
        meme = prediction.meme
        upload = Compared(meme.image or b"", meme.text or "", prediction.text_was_read, prediction.unread)
        originals, likelihoods = {}, {}
        for name, cosine in shortlist:
            if (found := self._fetch(name)) is None:
                self.remove(name)
                continue
            originals[name] = Compared(*found)
            likelihoods[name] = cosine + WORDS_WEIGHT * _word_evidence(originals[name], upload)
        checked = _worth_checking(likelihoods)
        for name, original in originals.items():
            if name in checked and (kind := kind_of_copy(original, upload)):
                yield name, kind


def _worth_checking(likelihoods: dict[Name, float]) -> list[Name]:
    """The likeliest meme, and some more. Among those that are about as likely, the newest may overrule the others."""
    likely = {name: rounded for name, each in likelihoods.items() if (rounded := round(each, 2)) >= LIKELY}
    best = max(likelihoods.values(), default=0)
    return sorted(likely, key=lambda name: (likelihoods[name] < best, -likely[name]))[:MOST_CHECKED]


def _word_evidence(original: Compared, upload: Compared) -> float:
    """From 0 to 1. A crop leaves only some of the original's words, and a screenshot adds others."""
    if not trigrams(original.text):
        return NO_EVIDENCE
    shared = max(overlap(original.text, upload.text), overlap(upload.text, original.text) * bool(trigrams(upload.text)))
    return max((shared - CHANCE_OVERLAP) / (1 - CHANCE_OVERLAP), NO_EVIDENCE * upload.unread)
