"""The threads that fill the queue while people work on it."""

import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path
from threading import Event, Thread

from hateful_memes.app.review.model_runner import log_fault
from hateful_memes.app.review.scoring import Scorer
from hateful_memes.app.store import memes, scores
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme

log = logging.getLogger(__name__)

MEMES_PER_STEP = 8
INPUT_PRIORITY = 0  # What arrives while the app runs has its time as its priority, and so goes first.
PRIVATE_SECONDS = 24 * 3600  # How long a visitor's own memes stay.
IDLE_SECONDS = 60


class Background:
    """`problem` says why the queue has stopped filling, if it has."""

    def __init__(self, scorer: Scorer, inputs: Iterable[Meme]) -> None:
        self._scorer, self._store = scorer, scorer.store
        self._woken, self._stopped = Event(), Event()
        self.problem: str | None = None
        self._reader = Thread(target=self._read, args=[inputs], name="read", daemon=True)
        self._worker = Thread(target=self._work, name="queue", daemon=True)
        self._reader.start()
        self._worker.start()

    @property
    def reading(self) -> bool:
        return self._reader.is_alive()

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        """What is still waiting stays in the store for the next start."""
        self._stopped.set()
        self.wake()
        self._reader.join()
        self._worker.join()

    def _read(self, inputs: Iterable[Meme]) -> None:
        try:
            for meme in inputs:
                if self._stopped.is_set():
                    return
                if not self._is_the_stores_own(meme):
                    memes.add(self._store, meme, memes.SHARED, INPUT_PRIORITY)
                    self.wake()
        except Exception as error:
            self.problem = f"Not all of the input was read. {_described(error)}"
            log.error("Not all of the input was read. The queue's page says why.")

    def _work(self) -> None:
        while True:
            self._woken.clear()
            if self._stopped.is_set():
                return
            try:
                if batch := scores.unscored(self._store, MEMES_PER_STEP):
                    self._scorer.score(batch)
                    continue
                self._delete_old_private_memes()
            except Exception as error:
                self.problem = f"Scoring was interrupted. {_described(error)}"
            self._woken.wait(IDLE_SECONDS)

    def _is_the_stores_own(self, meme: Meme) -> bool:
        return (
            isinstance(meme.image, str | os.PathLike)
            and self._store.folder in Path(os.path.realpath(meme.image)).parents
        )

    def _delete_old_private_memes(self) -> None:
        oldest = time.time() - PRIVATE_SECONDS
        for meme in memes.select(self._store, "owner > '' AND leader IS NULL AND added_at < ?", oldest):
            self._scorer.remove(meme)


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, UserError | OSError) else log_fault(error)
