"""All that a moderator or a program can do to the queue."""

import hashlib
import logging
import time
from collections.abc import Iterable
from dataclasses import replace

from hateful_memes.app.review.background import Background
from hateful_memes.app.review.lessons import teach
from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.review.model_runner import ModelRunner
from hateful_memes.app.review.scoring import Scorer
from hateful_memes.app.store import decisions, labelled, memes
from hateful_memes.app.store.database import Store
from hateful_memes.app.store.memes import SHARED, Labels, StoredMeme
from hateful_memes.memory.edits import can_edit, keep_memory_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme, plain_text
from hateful_memes.models.pipeline import Prediction

log = logging.getLogger(__name__)


class Conflict(UserError):
    """The meme changed after the page that shows it was opened."""


class Queue:
    """A `shared` queue is one for all visitors, and teaches the store's own memory. Otherwise each visitor has a queue,
    which changes nobody else's scores. With `edits_checkpoint`, decisions go to the memory in the model's folder.
    """

    def __init__(
        self, store: Store, model: ServedModel, inputs: Iterable[Meme], *, shared: bool, edits_checkpoint: bool
    ) -> None:
        self.store, self.shared, self.edits_checkpoint = store, shared, edits_checkpoint
        self._attach_memory(model)
        self.runner = ModelRunner(model)
        self.scorer = Scorer(store, self.runner)
        self._catch_up()
        labelled.rewrite_table(store)
        self.background = Background(self.scorer, inputs)

    @property
    def teaches(self) -> bool:
        return (self.shared or self.edits_checkpoint) and can_edit(self.runner.model.classify)

    def close(self) -> None:
        self.background.close()
        self.runner.close()

    def add(self, meme: Meme, owner: str, **known: bool) -> int:
        id_ = memes.add(self.store, meme, owner, time.time(), **known)
        self.background.wake()
        return id_

    def change(self, id_: int, revision: str, text: str, caption: str | None, labels: Labels | None) -> StoredMeme:
        """Correct a meme, decide it, or both. A request that changes nothing, such as a second click, always succeeds.

        `labels` replaces the meme's decision, and None leaves that as it is.
        """
        with self.scorer.lock:
            meme = self._changeable(id_)
            corrected = any(
                plain_text(new or "") != plain_text(old or "")
                for new, old in [(text, meme.text), (caption, meme.caption)]
            )
            if not corrected and labels in (None, meme.labels):
                self._settle(id_)
                return meme
            if revision != meme.revision:
                raise Conflict("This meme was changed after you opened it, so nothing was saved. Reload to see how.")
            with self.store.transaction():
                if corrected:
                    decisions.correct(self.store, meme, text, caption)
                if labels is not None and labels != meme.labels:
                    decisions.make(self.store, meme, labels)
            if meme.decision:
                labelled.rewrite_table(self.store)
            elif labels is not None:
                labelled.extend_table(self.store, id_)
            return self._settle(id_)

    def undo(self, decision: decisions.Decision) -> None:
        with self.scorer.lock:
            if decision.undone_at is None:
                decisions.undo(self.store, decision)
                labelled.rewrite_table(self.store)
            self._settle(decision.meme)

    def remove(self, id_: int) -> None:
        with self.scorer.lock:
            if meme := memes.find(self.store, id_):
                if meme.decision:
                    raise Conflict("This meme has been decided, so it was not removed. Undo the decision first.")
                self.scorer.remove(self._settle(id_))

    def with_decision(self, model: ServedModel, prediction: Prediction) -> Prediction:
        """Apply the decision on this very file, where the memory cannot hold it or only a person could read it."""
        meme = prediction.meme
        picture = hashlib.sha256(meme.image).hexdigest() if isinstance(meme.image, bytes) else None
        same = None if meme.error else memes.with_content(self.store, SHARED, memes.digest(picture, meme.text))
        if not same or not same.labels or (self.teaches and same.can_be_remembered and not prediction.unread):
            return prediction
        overruled = model.overruled(prediction.probabilities, same.labels)
        unread = prediction.unread and not model.known(same.labels)
        return replace(prediction, probabilities=overruled, unread=unread, match=prediction.match or f"meme-{same.id}")

    def switch(self, model: ServedModel) -> None:
        """Serve another model, which scores the queue again. No decision is taken meanwhile."""
        with self.scorer.lock:
            self._attach_memory(model)
            with self.runner.changing():
                self.runner.model = model
            self.scorer.adopt_model()
            self._catch_up()
        self.background.wake()

    def _changeable(self, id_: int) -> StoredMeme:
        meme = memes.find(self.store, id_)
        if meme is None or meme.content is None or meme.leader:
            raise Conflict("This meme is not in the queue as one that can be decided. Reload the page.")
        return meme

    def _settle(self, id_: int) -> StoredMeme:
        """The meme, once the memory has caught up with it."""
        (meme,) = memes.in_order(self.store, [id_])
        if not meme.taught and self.teaches:
            teach(self.store, self.runner, meme)
        self.background.wake()
        return meme

    def _attach_memory(self, model: ServedModel) -> None:
        if self.shared and not self.edits_checkpoint and can_edit(model.classify):
            keep_memory_in(model.classify, self.store.folder)

    def _catch_up(self) -> None:
        """Teach the decisions that a kill cut off, or that were made under a model with no memory."""
        for meme in memes.select(self.store, "NOT taught") if self.teaches else []:
            try:
                teach(self.store, self.runner, meme)
            except UserError:
                log.warning("The picture of meme %d is damaged, so its copies will not be recognised.", meme.id)
