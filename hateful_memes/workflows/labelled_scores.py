"""A checkpoint's scores on labelled memes, and which of those memes it has seen before."""

import logging
from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.data.columns import gold_of, memes_of, require_images
from hateful_memes.data.recognition import meme_keys
from hateful_memes.models.errors import UserError
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.processes import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledScores:
    """`scores` and `gold` are `[memes, all the model's labels]`. The others are true or false for each meme."""

    scores: np.ndarray
    gold: np.ndarray
    unread: np.ndarray
    matched: np.ndarray


def score_labelled(classify: MemeClassificationPipeline, split: Dataset) -> LabelledScores:
    gold, memes = gold_of(split, classify.tasks), memes_of(split)
    if classify.processor.needs_picture:
        require_images(split)
    if without_text := sum(meme.text is None for meme in memes):
        log.info(f"{without_text:,} memes come without text, so it is read from their images.")
    rows = []
    with progress("Scoring", len(memes)) as bar:
        for prediction in classify.score(memes):
            if error := prediction.meme.error:  # A score over part of a split would not compare with any other.
                raise UserError(
                    f"Cannot score the meme {prediction.meme.id}: {error} "
                    "Pass --skip-missing to go on without the memes whose image is missing or unreadable."
                )
            rows.append((prediction.probabilities, prediction.unread, prediction.match is not None))
            bar.update()
    scores, unread, matched = map(np.array, zip(*rows, strict=True))
    if unread.any():
        log.warning(
            f"{unread.sum():,} of these {len(memes):,} memes hold text that could not be read. They count here by "
            "their scores, but in use each of them needs a person's look."
        )
    return LabelledScores(scores, gold, unread, matched)


def known_keys(checkpoint: Checkpoint) -> set[str]:
    """The `meme_keys` of the memes that trained or calibrated a model. An added meme shows as a `match`."""
    if not checkpoint.trained_on or RunRecord.of(checkpoint.model.config.to_dict()).trained_elsewhere:
        log.warning(
            "This checkpoint has no full list of its training memes, so it cannot tell them from new ones. "
            "Make sure that the data holds none of them."
        )
    return checkpoint.trained_on


def seen_in(split: Dataset, known: set[str]) -> np.ndarray:
    return np.array([not keys.isdisjoint(known) for keys in meme_keys(split)], dtype=bool)
