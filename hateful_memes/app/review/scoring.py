"""Scoring the memes in a store, and grouping their copies."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from threading import RLock

from PIL import Image

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.review.model_runner import ModelRunner, log_fault
from hateful_memes.app.store import listing, memes, scores
from hateful_memes.app.store.database import Store
from hateful_memes.app.store.memes import StoredMeme
from hateful_memes.models.copy_search import CopySearch
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import Prediction


class Scorer:
    """Scores are slow to get, so they are written only if the meme and the model are still what was scored.

    Whoever changes a meme or the model holds `lock`.
    """

    def __init__(self, store: Store, runner: ModelRunner) -> None:
        self.store, self.runner, self.lock = store, runner, RLock()
        self.adopt_model()

    def adopt_model(self) -> None:
        """Bring the store in line with the runner's model."""
        scores.use_model(self.store, self.runner.model.identity)
        listing.index_labels(self.store, len(self.runner.model.labels))
        self._searches: dict[str, CopySearch[int]] = defaultdict(lambda: CopySearch(self._as_first_seen))
        rows = self.store.run("SELECT owner, id, key FROM copy_keys JOIN memes ON id = meme ORDER BY owner")
        for owner, own in groupby(rows, itemgetter("owner")):
            _, ids, keys = zip(*own, strict=True)
            self._searches[owner].add_all(ids, keys)

    def scored(self, id_: int) -> StoredMeme | None:
        """The meme with its scores or its error, ahead of any others that are waiting."""
        while (meme := memes.find(self.store, id_)) and meme.needs_scoring:
            self.score([meme])
        return meme

    def score(self, batch: Sequence[StoredMeme]) -> None:
        model = self.runner.model
        results = [self._start(model, memes.as_input(self.store, meme)) for meme in batch]
        for meme, result in zip(batch, results, strict=True):
            try:
                self._finish(model, meme, result.result())
            except Exception as error:  # One bad file must cost only itself.
                message = str(error) if isinstance(error, UserError) else log_fault(error)
                with self.lock:
                    if self._is_current(model, meme):
                        scores.record_failure(self.store, meme, message)

    def remove(self, meme: StoredMeme) -> None:
        with self.lock:
            self._searches[meme.owner].remove(meme.id)
            memes.remove(self.store, meme)

    def _start(self, model: ServedModel, meme: Meme) -> Future[Prediction]:
        try:
            return self.runner.submit(model, model.classify.preprocess(meme))
        except Exception as error:
            failed = Future[Prediction]()
            failed.set_exception(error)
            return failed

    def _finish(self, model: ServedModel, meme: StoredMeme, prediction: Prediction) -> None:
        if prediction.meme.error is not None:
            raise UserError(prediction.meme.error)
        findings = _findings(model, meme, prediction)
        self._look_at_picture(model, prediction, findings)
        with self.lock:
            if not self._is_current(model, meme):
                return
            # Two pictures may differ in just the words that could not be read.
            key = None if findings.unread or meme.is_post else prediction.key
            as_read = replace(prediction, key=key, text_was_read=findings.text_was_read)
            leader = meme.leader if meme.content else self._original(meme.owner, findings.content, as_read)
            scores.record(self.store, meme, findings, leader, key)
            if key and not leader:
                self._searches[meme.owner].add(meme.id, key)

    def _is_current(self, model: ServedModel, meme: StoredMeme) -> bool:
        now = memes.find(self.store, meme.id)
        return bool(now and now.needs_scoring and now.revision == meme.revision and model is self.runner.model)

    def _original(self, owner: str, content: str, prediction: Prediction) -> int | None:
        same = memes.with_content(self.store, owner, content)
        return same.id if same else self._searches[owner].original_of(prediction)

    def _as_first_seen(self, id_: int) -> tuple[str, str]:
        ((picture, text),) = self.store.run("SELECT picture, first_text FROM memes WHERE id = ?", id_)
        return str(self.store.folder / picture), text

    def _look_at_picture(self, model: ServedModel, prediction: Prediction, findings: scores.Findings) -> None:
        """Note its size, and for an animation the frame that scores highest by itself."""
        frames: list[Image.Image] = []
        with suppress(UserError):  # A text-only model scores a meme whose picture is missing or broken.
            frames = read_frames(prediction.meme.image or b"")
            (findings.width, findings.height), findings.frames = frames[0].size, len(frames)
        if len(frames) > 1:
            text, label = None if findings.text_was_read else findings.text, model.leading(findings.scores)
            alone = [self._start(model, replace(prediction.meme, image=frame, text=text)) for frame in frames]
            by_frame = [result.result().probabilities[label] for result in alone]
            findings.frame = by_frame.index(max(by_frame))


def _findings(model: ServedModel, meme: StoredMeme, prediction: Prediction) -> scores.Findings:
    values, text = prediction.probabilities.tolist(), prediction.meme.text or ""
    return scores.Findings(
        text=text,
        caption=prediction.meme.caption,
        text_was_read=prediction.text_was_read or meme.text_was_read,
        unread=prediction.unread or meme.unread,
        scores=values,
        score=values[model.leading(values)],
        flagged=bool(model.flags(values)),
        match=prediction.match,
        content=memes.digest(meme.digest, text),
    )
