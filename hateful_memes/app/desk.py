"""The one loaded model, and all that visitors may ask of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from threading import Lock
from typing import Any

from hateful_memes.explanations.explainer import Explainer
from hateful_memes.explanations.verdict import Verdict, verdict_on
from hateful_memes.inference.predict import as_row
from hateful_memes.memory.edits import add_to_memory, remove_from_memory
from hateful_memes.models.labels import label_names
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import MemeClassificationPipeline

MEMES_PER_TURN = 16
QUEUE_PIXELS = 256


class Desk:
    """Requests take turns: tokenizers are not safe in threads, and no edit may fall inside an explanation."""

    def __init__(self, classify: MemeClassificationPipeline) -> None:
        self.system, self.labels = classify.model.config.system, label_names(classify.tasks)
        self.reads_caption = classify.processor.reads_caption
        self._classify, self._explainer, self._turn = classify, Explainer(classify), Lock()
        self._edits = 0

    def row(self, meme: Meme) -> dict[str, Any]:
        """What `predict` would write."""
        with self._turn:
            (prediction,) = self._classify.score([meme])
        return as_row(self._classify, prediction)

    def review(self, meme: Meme, label: str | None) -> Iterator[Verdict]:
        """The scores at once, and then the slower explanation."""
        with self._turn:
            prediction, edits = self._explainer.predict(meme), self._edits
        yield verdict_on(self._classify, prediction, label)
        with self._turn:
            if edits != self._edits:  # Its scores and its rows of the memory are out of date.
                prediction = replace(self._explainer.predict(prediction.meme), text_was_read=prediction.text_was_read)
            explanation = self._explainer.explain(prediction, label)
        yield explanation

    def verdicts(self, memes: Iterable[Meme]) -> Iterator[Verdict]:
        """A long batch lets other visitors in between its turns."""
        memes = iter(memes)
        while some := list(islice(memes, MEMES_PER_TURN)):
            with self._turn:
                predictions = list(self._classify.score(some))
            yield from (verdict_on(self._classify, each, pixels=QUEUE_PIXELS) for each in predictions)

    def remember(self, meme: Meme, labels: Sequence[str]) -> str:
        with self._turn:
            self._edits += 1
            return add_to_memory(self._classify, [{"image": meme.image, "text": meme.text, "labels": labels}])[0]

    def forget(self, id_: str) -> None:
        with self._turn:
            self._edits += 1
            remove_from_memory(self._classify, id_)
