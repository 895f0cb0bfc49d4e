"""Predictions as rows of the shared task's submission format, one per input and in input order."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from hateful_memes.evaluation.submission import prediction_fields
from hateful_memes.features.digests import model_digest
from hateful_memes.models.labels import task_columns
from hateful_memes.models.meme import Meme
from hateful_memes.models.ocr import ocr_identity
from hateful_memes.models.pipeline import MemeClassificationPipeline, Prediction
from hateful_memes.runtime.files import file_stamp
from hateful_memes.runtime.processes import launched, require_same, sharded

log = logging.getLogger(__name__)

MEMES_PER_PROCESS = 512  # With several processes, results are gathered after each has scored this many.


def predict(classify: MemeClassificationPipeline, memes: Iterable[Meme]) -> Iterator[dict[str, Any]]:
    """Stream a row for each meme. One that failed is `{"id": ..., "error": ...}`."""
    memes, processes = _noting_unused_pictures(classify, memes), launched().num_processes
    if processes == 1:
        yield from (as_row(classify, prediction) for prediction in classify.score(memes))
        return

    def rows(share: Sequence[Meme]) -> list[dict[str, Any]]:
        return [as_row(classify, prediction) for prediction in classify.score(share)]

    require_same(partial(_model_facts, classify))
    while True:
        block = list(islice(memes, MEMES_PER_PROCESS * processes))
        require_same(partial(_input_facts, block))  # Also of the empty block, since one process may have more memes.
        if not block:
            return
        yield from sharded(rows, block)


def _model_facts(classify: MemeClassificationPipeline) -> dict[str, Any]:
    model, processor = classify.model, classify.processor
    rescaling, vocabulary = getattr(model.config, "rescaling", None), sorted(processor.tokenizer.get_vocab().items())
    return {"model": [model_digest(model), rescaling, processor.settings(), vocabulary, classify.captioner_name]}


def _input_facts(memes: Sequence[Meme]) -> dict[str, Any]:
    """A picture counts by its size in bytes. If each process read all pictures, more of them would be no faster."""

    def size(image: Any) -> int | None:
        if isinstance(image, str | os.PathLike):
            return stamp[0] if (stamp := file_stamp(Path(image))) else None
        return len(image) if isinstance(image, bytes) else None

    facts = {"inputs": [(meme.id, meme.text, meme.caption, size(meme.image), not meme.error) for meme in memes]}
    return facts | ({"OCR": ocr_identity()} if any(meme.text is None for meme in memes) else {})


def as_row(classify: MemeClassificationPipeline, prediction: Prediction) -> dict[str, Any]:
    """`labels` lists, for each task, the labels that pass the checkpoint's thresholds."""
    meme = prediction.meme
    if meme.error is not None:
        return {"id": meme.id, "error": meme.error}
    passed = prediction.probabilities.astype(float) > classify.model.config.thresholds
    return {
        "id": meme.id,
        "set_name": meme.set_name,
        **prediction_fields(classify.tasks, prediction.probabilities),
        "labels": {
            task.name: [label for label, passes in zip(task.labels, passed[columns], strict=True) if passes]
            for task, columns in task_columns(classify.tasks).items()
        },
        **({"text": meme.text} if prediction.text_was_read else {}),
        **({"unread": True} if prediction.unread else {}),
        **({"match": prediction.match} if prediction.match else {}),
        **({"caption": meme.caption} if prediction.caption_was_written else {}),
    }


def _noting_unused_pictures(classify: MemeClassificationPipeline, memes: Iterable[Meme]) -> Iterator[Meme]:
    quiet = bool(classify.processor.image_size or classify.processor.reads_caption)
    for meme in memes:
        if not quiet and meme.image is not None:
            log.warning(
                "This %s model is text-only: it uses only the words of each image.", classify.model.config.system
            )
            quiet = True
        yield meme
