"""Why a meme got its score: the words, the regions of the picture and the labelled memes behind it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hateful_memes.explanations.attribution import Variant, score_variants, weigh_regions, weigh_sources, weigh_words
from hateful_memes.explanations.neighbours import Neighbour, neighbours_of
from hateful_memes.explanations.verdict import Verdict, check_label, preview, verdict_on
from hateful_memes.features.reuse import Encodings
from hateful_memes.inference.loading import pipeline
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import MemeClassificationPipeline, Prediction
from hateful_memes.models.pipeline_inputs import as_meme, several
from hateful_memes.runtime.devices import Device
from hateful_memes.runtime.rendering import render

VARIANTS_PER_PAUSE = 8


class Word(NamedTuple):
    """A word, or a phrase of a long text. A positive weight raises the score."""

    text: str
    weight: float


@dataclass
class Explanation(Verdict):
    """The reasons for the score of one `label`. Every weight is in units of that score.

    Attributes:
        baseline: The score of a blank meme.
        sources: What the `text`, `caption` and `picture` add to it, for those that the model reads. Together they
            make up `score - baseline`, unless a `match` decided the score. Then all weights are of the model's own.
        regions: The weights of a grid over the picture, as rows from the top. Empty if the model reads no picture.
        frame: Which of the animation's `frames` scored frames gave the score, from 0. The regions are that frame's.
        neighbours: The nearest memes in the model's memory, if it has one.
    """

    baseline: float = 0.0
    sources: dict[str, float] = field(default_factory=dict)
    words: list[Word] = field(default_factory=list)
    caption_words: list[Word] = field(default_factory=list)
    regions: list[list[float]] = field(default_factory=list)
    frame: int = 0
    frames: int = 1
    neighbours: list[Neighbour] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        if self.error is not None:
            return {"id": self.id, "error": self.error}
        fields = {name: value for name, value in asdict(self).items() if name not in ("error", "preview")}
        first = {name: value for name in ("match", "unread") if (value := fields.pop(name))}
        return {"id": self.id, **first, "label": self.label, "score": self.score, "flags": self.flags, **fields}


def explain(
    model: str | os.PathLike[str] | MemeClassificationPipeline,
    memes: Any,
    *,
    label: str | None = None,
    device: Device | None = None,
) -> Any:
    """The `Explanation` of a meme, or a list of them for several. Memes are given as the pipeline takes them.

    `label` defaults to `hateful`, or for a model without it to each meme's highest. One meme that cannot be scored
    raises `UserError`; among several, its explanation has an `error` instead. A pipeline keeps its own `device`.

        >>> explain("runs/imgbert", {"image": "meme.png", "text": "time for cake"}, label="picnic").words
        [Word(text='time', weight=0.01), Word(text='for', weight=0.0), Word(text='cake', weight=0.93)]
    """
    explainer = Explainer(model if isinstance(model, MemeClassificationPipeline) else pipeline(model, device=device))
    if (given := several(memes)) is not None:
        return list(explainer.explain_all(map(_with_id, given), label))
    (explanation,) = explainer.explain_all([_with_id(memes)], label)
    if explanation.error is not None:
        raise UserError(explanation.error)
    return explanation


def explanation_page(explanations: Explanation | Iterable[Explanation]) -> str:
    """One HTML page that needs no other file and no script. Flagged pictures are blurred until clicked."""
    memes = [explanations] if isinstance(explanations, Explanation) else list(explanations)
    return render("explain.html", memes=memes)


class Explainer:
    """No picture or text is encoded twice. Keep one to explain a meme again with other words or for another label."""

    def __init__(self, classify: MemeClassificationPipeline) -> None:
        self.classify, self._encodings = classify, Encodings(classify.model)

    def explain_all(self, memes: Iterable[Meme], label: str | None = None) -> Iterator[Explanation]:
        check_label(self.classify, label)
        return (self.explain(self.predict(meme), label) for meme in memes)

    def predict(self, meme: Meme) -> Prediction:
        with self._encodings.reused():
            (prediction,) = self.classify.score([meme])
        return prediction

    def explain(
        self, prediction: Prediction, label: str | None = None, pause: Callable[[], None] | None = None
    ) -> Explanation:
        """`pause` is called before every few passes of the model. Others may use the model then, and it may raise."""
        result = Explanation(**vars(verdict_on(self.classify, prediction, label)))
        if result.error is not None:
            return result
        score = partial(self._score, list(result.scores).index(result.label), pause)
        whole = Variant(result.text or "", result.caption)
        if self.classify.processor.image_size and prediction.meme.image is not None:
            try:
                frames = read_frames(prediction.meme.image)
            except UserError as error:  # The file has changed since it was scored.
                return Explanation(result.id, str(error))
            by_frame = [replace(whole, picture=picture) for picture in self.classify.processor.resize(frames)]
            result.frame, result.frames = int(score(by_frame).argmax()), len(frames)
            whole, result.preview = by_frame[result.frame], preview(frames[result.frame])
        result.baseline, result.sources = weigh_sources(score, whole)
        result.words, result.caption_words = (
            [Word(part.rstrip(), weight) for part, weight in weigh_words(score, whole, source)]
            for source in ("text", "caption")
        )
        result.regions = weigh_regions(score, whole)
        result.neighbours = neighbours_of(self.classify, prediction)
        return result

    def _score(self, column: int, pause: Callable[[], None] | None, variants: Sequence[Variant]) -> Tensor:
        step, scores = VARIANTS_PER_PAUSE if pause else len(variants), []
        for start in range(0, len(variants), step):
            if pause:
                pause()
            with self._encodings.reused():
                scores.append(score_variants(self.classify, column, variants[start : start + step]))
        return torch.cat(scores)


def _with_id(given: Any) -> Meme:
    meme = as_meme(given)
    id_ = given.get("id", meme.id) if isinstance(given, Mapping) else meme.id
    return replace(meme, id=os.fspath(meme.image) if id_ is None and isinstance(meme.image, str | os.PathLike) else id_)
