"""Where a system's score comes from: the memes on which the image helps, and those whose text it has seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hateful_memes.data.fingerprints import text_key
from hateful_memes.evaluation import measures
from hateful_memes.evaluation.report.compared_system import ComparedSystem, estimate

EXTREMES = 5


def image_help(
    with_image: ComparedSystem, text_only: ComparedSystem, ids: Sequence[str | int | None]
) -> dict[str, Any]:
    """The share of positive memes on which `with_image` is nearer the truth, and the ids at both extremes.

    A system that merely scores everything higher is nearer on all positives, so the negatives' share is given too.
    """
    gain, positive = _errors(text_only) - _errors(with_image), text_only.runs[0].gold.sum(axis=1) > 0
    worst_first = [row for row in np.argsort(gain, kind="stable") if positive[row]]
    return {
        "positives": int(positive.sum()),
        "share_of_positives_helped": measures.defined(measures.ratio((gain[positive] > 0).sum(), positive.sum())),
        "share_of_negatives_helped": measures.defined(measures.ratio((gain[~positive] > 0).sum(), (~positive).sum())),
        "helped_most": [str(ids[row]) for row in reversed(worst_first) if gain[row] > 0][:EXTREMES],
        "hurt_most": [str(ids[row]) for row in worst_first if gain[row] < 0][:EXTREMES],
    }


def _errors(system: ComparedSystem) -> np.ndarray:
    """Each meme's distance from its gold labels, averaged over labels and seeds."""
    return np.mean([np.abs(run.scores - run.gold) for run in system.runs], axis=(0, 2))


def seen_in_training(texts: Sequence[str | None], train_texts: Sequence[str | None]) -> np.ndarray:
    known = {text_key(text) for text in train_texts} - {None}
    return np.array([text_key(text) in known for text in texts], dtype=bool)


def by_seen_text(systems: Mapping[str, ComparedSystem], seen: np.ndarray) -> dict[str, dict[str, Any]]:
    """Each system's macro ROC AUC on the memes whose text occurs in training, and on the rest."""
    if seen.all() or not seen.any():
        return {}
    return {
        name: {"seen": _macro_roc_auc(system, seen), "unseen": _macro_roc_auc(system, ~seen)}
        for name, system in systems.items()
        if system.kind != "constant"
    }


def _macro_roc_auc(system: ComparedSystem, rows: np.ndarray) -> dict[str, Any]:
    gold = system.runs[0].gold[rows]

    def over_seeds(counts: np.ndarray) -> np.ndarray:
        return np.mean([measures.macro_roc_auc(run.scores[rows], gold, counts) for run in system.runs], axis=0)

    draws = np.concatenate([over_seeds(counts) for counts in measures.resamples(gold)])
    return estimate(over_seeds(measures.each_once(len(gold)))[0], draws)
