"""Choose the thresholds that turn scores into decisions. A label passes when its score is above its threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.scores import SHARED_TASK_THRESHOLD
from hateful_memes.evaluation.task_scores import TaskScores, scores_by_task
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, label_names

CONFIDENCE = 0.95
MEMES_FOR_OWN_THRESHOLD = 100  # Of each class. With fewer, a label's own threshold mostly fits noise.
_CANDIDATES = 100
_RESAMPLES = 101


@dataclass(frozen=True)
class Thresholds:
    """One value per label and, when they were chosen for a false-positive rate, that rate's 95% upper bounds."""

    values: list[float]
    fpr_upper_bounds: list[float] | None = None


def choose_thresholds(
    tasks: Sequence[Task], scores: np.ndarray, gold: np.ndarray, max_fpr: float | None = None
) -> Thresholds:
    """Thresholds for the best micro F1 on new memes, from `[memes, labels]` that the model did not train on.

    With `max_fpr`, each label instead gets the lowest threshold whose false-positive rate is at most that, with 95%
    confidence.
    """
    by_task = scores_by_task(tasks, scores, gold)
    if max_fpr is None:
        return Thresholds([value for scored in by_task for value in _for_f1(scored)])
    check_max_fpr(tasks, gold, max_fpr)
    chosen = [
        _for_fpr(label_scores[~label_gold], max_fpr)
        for scored in by_task
        for label_scores, label_gold in zip(scored.scores.T, scored.gold.T, strict=True)
    ]
    return Thresholds([value for value, _ in chosen], [bound for _, bound in chosen])


def check_max_fpr(tasks: Sequence[Task], gold: np.ndarray, max_fpr: float) -> None:
    """Refuse a rate that the negatives in `gold` could not confirm even if none of them passed."""
    if not 0 < max_fpr < 1:
        raise UserError(f"Expected --max-fpr between 0 and 1, found {max_fpr:g}. For 5%, give 0.05.")
    negatives = (np.asarray(gold) == 0).sum(axis=0)
    fewest, needed = int(negatives.min()), math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_fpr))
    if fewest < needed:
        lowest = math.ceil(1e4 * (1 - (1 - CONFIDENCE) ** (1 / fewest))) / 1e4 if fewest else None
        raise UserError(
            f"Confirming a false-positive rate of {max_fpr:g} takes {needed:,} validation memes without the label "
            f"{label_names(tasks)[negatives.argmin()]}; found {fewest:,}. Add such memes"
            + (f", or give --max-fpr {lowest:g} or more." if lowest else ".")
        )


def _for_fpr(negatives: np.ndarray, max_fpr: float) -> tuple[float, float]:
    from scipy.special import betaincinv

    passing = np.arange(len(negatives))
    bounds = betaincinv(passing + 1, len(negatives) - passing, CONFIDENCE)  # Clopper-Pearson, one-sided
    allowed = max(int((bounds <= max_fpr).sum()) - 1, 0)
    return float(np.sort(negatives)[::-1][allowed]), float(bounds[allowed])


def _for_f1(scored: TaskScores) -> list[float]:
    """One threshold for the task, which is the optimum for calibrated scores; then frequent labels may leave it."""
    labels = len(scored.task.labels)
    thresholds = np.full(labels, SHARED_TASK_THRESHOLD)
    if scored.gold.all() or not scored.gold.any():
        return thresholds.tolist()
    thresholds = _move_together(scored, thresholds, np.ones(labels, dtype=bool))
    if labels > 1:
        rarer_class = np.minimum(scored.gold.sum(axis=0), (~scored.gold).sum(axis=0))
        for label in np.flatnonzero(rarer_class >= MEMES_FOR_OWN_THRESHOLD):
            thresholds = _move_together(scored, thresholds, np.arange(labels) == label)
    return thresholds.tolist()


def _move_together(scored: TaskScores, thresholds: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Give the `moving` labels the threshold that is best for the task's micro F1.

    The F1 curve is jagged, so this takes the median of its peaks over bootstrap resamples, not the sample's own peak.
    """
    trials = [np.where(moving, cut, thresholds) for cut in _cuts(scored.scores[:, moving], scored.gold[:, moving])]
    gold = scored.reported_gold
    hits, sizes = np.empty((2, len(trials), len(gold)), dtype=np.float32)
    for row, passed in enumerate(map(scored.passed, trials)):
        hits[row], sizes[row] = (passed & gold).sum(axis=1), passed.sum(axis=1) + gold.sum(axis=1)
    peaks = [
        (hits @ counts / np.maximum(sizes @ counts, 1)).argmax(axis=0)
        for counts in measures.resamples(gold, _RESAMPLES)
    ]
    return trials[int(np.median(np.concatenate(peaks)))]


def _cuts(scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """The thresholds worth trying, in rising order: midway below a positive's score, and above every score."""
    levels = np.unique(np.append(scores, [0, 1]))
    positives = np.quantile(scores[gold], np.linspace(0, 1, _CANDIDATES), method="nearest")
    above = np.searchsorted(levels, np.append(positives, levels[-1])).clip(min=1)
    return np.unique((levels[above - 1] + levels[above]) / 2)
