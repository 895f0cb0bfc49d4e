"""Where a system's score comes from: the memes on which the image helps, and those whose text it has seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hateful_memes.data.fingerprints import text_key
from hateful_memes.evaluation import measures
from hateful_memes.evaluation.report.compared_system import ComparedSystem, estimate
from hateful_memes.evaluation.report.inputs import Division

EXTREMES = 5


def image_help(
    with_image: ComparedSystem, text_only: ComparedSystem, ids: Sequence[str | int | None]
) -> dict[str, Any]:
    """The share of positive memes on which `with_image` is nearer the truth, and the ids at both extremes.

    A system that merely scores everything higher is nearer on all positives, so the negatives' share is given too.
    """
    gain = _errors(text_only) - _errors(with_image)
    positive = text_only.of_each_meme(lambda run: run.scored.gold.sum(axis=1)) > 0
    worst_first = [row for row in np.argsort(gain, kind="stable") if positive[row]]
    return {
        "positives": int(positive.sum()),
        "share_of_positives_helped": measures.defined(measures.ratio((gain[positive] > 0).sum(), positive.sum())),
        "share_of_negatives_helped": measures.defined(measures.ratio((gain[~positive] > 0).sum(), (~positive).sum())),
        "helped_most": [str(ids[row]) for row in reversed(worst_first) if gain[row] > 0][:EXTREMES],
        "hurt_most": [str(ids[row]) for row in worst_first if gain[row] < 0][:EXTREMES],
    }


def _errors(system: ComparedSystem) -> np.ndarray:
    """Each meme's distance from its gold labels, averaged over labels and runs."""
    return system.of_each_meme(lambda run: np.abs(run.scored.scores - run.scored.gold).mean(axis=1))


def seen_in_training(texts: Sequence[str | None], train_texts: Sequence[str | None]) -> np.ndarray:
    known = {text_key(text) for text in train_texts} - {None}
    return np.array([text_key(text) in known for text in texts], dtype=bool)


def by_seen_text(
    systems: Mapping[str, ComparedSystem], seen: Mapping[Division, np.ndarray]
) -> dict[str, dict[str, Any]]:
    """Each system's macro ROC AUC on the memes whose text occurs in training, and on the rest."""
    parts = {"seen": seen, "unseen": {division: ~own for division, own in seen.items()}}
    if not all(any(map(np.any, kept.values())) for kept in parts.values()):
        return {}
    return {
        name: {part: _macro_roc_auc(system.among(kept)) for part, kept in parts.items()}
        for name, system in systems.items()
        if system.kind != "constant"
    }


def _macro_roc_auc(system: ComparedSystem) -> dict[str, Any]:
    return estimate(system.roc_aucs[0], system.resampled_roc_aucs[0])
