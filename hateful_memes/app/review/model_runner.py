"""One model, shared by all requests: scores are batched, and reasons give way to everything else."""

import logging
import os
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.review.turns import Turns
from hateful_memes.explanations.explainer import Explanation
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import Prediction

log = logging.getLogger(__name__)

LARGEST_BATCH = 32


class Unwanted(Exception):
    """Nobody is waiting for these reasons any more."""


class _Outdated(Exception):
    """The model changed in the middle of an explanation."""


@dataclass
class _Request:
    model: ServedModel
    opened: Any
    result: Future[Prediction] = field(default_factory=Future)


class ModelRunner:
    """Only one thread uses the model at a time. Pictures are decoded and read meanwhile, by `openers`."""

    def __init__(self, model: ServedModel) -> None:
        self.model = model
        self.openers = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "open")
        self.explainers = ThreadPoolExecutor(1, "explain")
        self.batches = self.scored = 0
        self._scorer, self._turns, self._changes = ThreadPoolExecutor(1, "score"), Turns(), 0
        self._waiting: deque[_Request] = deque()

    def submit(self, model: ServedModel, opened: Any) -> Future[Prediction]:
        """Score what `preprocess` gave, together with all that is waiting by then."""
        self._waiting.append(request := _Request(model, opened))
        self._scorer.submit(self._score_waiting)
        return request.result

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Have the model to oneself, to edit its memory or to replace it."""
        with self._turns:
            self._changes += 1
            yield

    def explain(self, meme: Meme, label: str | None, wanted: Callable[[], bool]) -> Explanation:
        """Run this in `explainers`. It raises `Unwanted` soon after `wanted` turns false."""

        def pause() -> None:
            self._turns.give_way()
            if not wanted():
                raise Unwanted
            if changes != self._changes:
                raise _Outdated

        with self._turns:
            while True:
                changes, explainer = self._changes, self.model.explainer
                with suppress(_Outdated):
                    pause()
                    return explainer.explain(explainer.predict(meme), label, pause)

    def close(self) -> None:
        for pool in (self.openers, self.explainers, self._scorer):
            pool.shutdown()

    def _score_waiting(self) -> None:
        if not self._waiting:
            return
        with self._turns:
            model, batch = self._waiting[0].model, list[_Request]()
            while self._waiting and self._waiting[0].model is model and len(batch) < LARGEST_BATCH:
                if (request := self._waiting.popleft()).result.set_running_or_notify_cancel():
                    batch.append(request)
            self._score(model, batch)

    def _score(self, model: ServedModel, batch: list[_Request]) -> None:
        try:
            predictions = model.classify.forward([request.opened for request in batch])
        except Exception as error:  # Whatever one meme causes, it must cost only that meme.
            if len(batch) == 1:
                batch[0].result.set_exception(error)
            else:
                for request in batch:
                    self._score(model, [request])
            return
        self.batches, self.scored = self.batches + 1, self.scored + len(batch)
        for request, prediction in zip(batch, predictions, strict=True):
            request.result.set_result(prediction)


def log_fault(error: Exception) -> str:
    """Log where an unforeseen error arose, and return what to tell the user. Its message may quote a meme."""
    log.error("Unexpected %s at:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return f"The app failed unexpectedly ({type(error).__name__}). Its log says where."
