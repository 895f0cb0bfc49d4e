"""A meme's scores as a person is shown them: beside their thresholds, its words and a preview of its picture."""

import base64
import io
import math
from contextlib import suppress
from dataclasses import dataclass, field

from PIL import Image

from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames
from hateful_memes.models.labels import HATE, label_names
from hateful_memes.models.pipeline import MemeClassificationPipeline, Prediction

PREVIEW_PIXELS = 512


@dataclass
class Verdict:
    """`scores` and `thresholds` are by label name, and `label` is the one in question. A failed meme has an `error`.

    `match` and `unread` are the prediction's. `preview` is the picture as a `data:` address.
    """

    id: str | int | None = None
    error: str | None = None
    text: str | None = None
    caption: str | None = None
    text_was_read: bool = False
    unread: bool = False
    match: str | None = None
    label: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    preview: str | None = field(default=None, repr=False)

    @property
    def score(self) -> float:
        return self.scores[self.label]

    @property
    def flags(self) -> list[str]:
        """The labels that pass their thresholds."""
        return [name for name, score in self.scores.items() if score > self.thresholds[name]]


def check_label(classify: MemeClassificationPipeline, label: str | None) -> None:
    if label is not None and label not in (names := label_names(classify.tasks)):
        raise UserError(f"Expected the label to be one of {', '.join(names)}, but found {label!r}.")


def verdict_on(
    classify: MemeClassificationPipeline, prediction: Prediction, label: str | None = None, pixels: int = PREVIEW_PIXELS
) -> Verdict:
    """With no `label`, it is `hateful` where the model has it, and otherwise the highest, flagged ones first."""
    meme, names = prediction.meme, label_names(classify.tasks)
    caption = meme.caption if classify.processor.reads_caption else None
    verdict = Verdict(
        meme.id, meme.error, meme.text, caption, prediction.text_was_read, prediction.unread, prediction.match
    )
    if meme.error is not None:
        return verdict
    verdict.scores = dict(zip(names, prediction.probabilities.tolist(), strict=True))
    verdict.thresholds = dict(zip(names, classify.model.config.thresholds, strict=True))
    candidates = [name for name in names if name in HATE.labels] or verdict.flags or names
    verdict.label = label or max(candidates, key=verdict.scores.__getitem__)
    if meme.image is not None:
        with suppress(UserError):  # A text-only model scores a meme whose picture is missing.
            verdict.preview = preview(read_frames(meme.image, frames=1)[0], pixels)
    return verdict


def preview(frame: Image.Image, pixels: int = PREVIEW_PIXELS) -> str:
    """No larger in area than a square of that side, so that a long strip stays legible."""
    small, file = frame.copy(), io.BytesIO()
    longest = min(round(pixels * math.sqrt(max(frame.size) / min(frame.size))), 16 * pixels)
    small.thumbnail((longest, longest))
    small.save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
