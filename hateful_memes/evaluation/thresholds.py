"""Choose the thresholds that turn scores into decisions. A label passes when its score is above its threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.rates import negatives_needed, upper_bound
from hateful_memes.evaluation.task_scores import SHARED_TASK_THRESHOLD, TaskScores, scores_by_task
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, label_names

MEMES_FOR_OWN_THRESHOLD = 100  # Of each class. With fewer, a label's own threshold mostly fits noise.
_CANDIDATES = 100
_RESAMPLES = 101


@dataclass(frozen=True)
class Thresholds:
    """One value per label and, when they were chosen for a false-positive rate, that rate's 95% upper bounds.

    The tasks in `unchosen` had no memes to choose by. Their labels get 0.5, and no bound.
    """

    values: list[float]
    fpr_upper_bounds: list[float | None] | None
    unchosen: list[Task]


def choose_thresholds(
    tasks: Sequence[Task],
    scores: np.ndarray,
    gold: np.ndarray,
    max_fpr: float | None = None,
    weights: np.ndarray | None = None,
) -> Thresholds:
    """Thresholds for the best F1 of the real labels, from `[memes, labels]` that the model did not train on.

    `weights`, `[memes]`, says how much each meme counts for in F1. With `max_fpr`, each label instead gets the lowest
    threshold whose false-positive rate is at most that, with 95% confidence.
    """
    by_task = scores_by_task(tasks, scores, gold)
    if max_fpr is not None:
        check_max_fpr(tasks, gold, max_fpr)
    values = np.full(len(label_names(tasks)), SHARED_TASK_THRESHOLD)
    bounds: list[float | None] = [None] * len(values)
    unchosen = []
    for scored in by_task:
        if max_fpr is not None and len(scored.gold):
            chosen = [_for_fpr(each[~own], max_fpr) for each, own in zip(scored.scores.T, scored.gold.T, strict=True)]
            values[scored.columns], bounds[scored.columns] = zip(*chosen, strict=True)
        elif scored.has_both_classes:
            values[scored.columns] = _for_f1(scored, np.ones(len(gold)) if weights is None else weights)
        else:
            unchosen.append(scored.task)
    return Thresholds(values.tolist(), None if max_fpr is None else bounds, unchosen)


def check_share(option: str, share: float) -> None:
    if not 0 < share < 1:
        raise UserError(f"Expected {option} between 0 and 1, found {share:g}. For 5%, give 0.05.")


def check_max_fpr(tasks: Sequence[Task], gold: np.ndarray, max_fpr: float) -> None:
    """Refuse a rate that the negatives in `gold` could not confirm even if none of them passed."""
    check_share("--max-fpr", max_fpr)
    label, fewest = fewest_negatives(tasks, gold)
    if fewest < (needed := negatives_needed(max_fpr)):
        lowest = math.ceil(1e4 * upper_bound(0, fewest)) / 1e4
        raise UserError(
            f"Confirming a false-positive rate of {max_fpr:g} takes {needed:,} memes that the model has not seen, "
            f"without the label {label}; found {fewest:,}. Label {needed - fewest:,} more such memes"
            + (f", or give --max-fpr {lowest:g} or more." if fewest else ".")
        )


def fewest_negatives(tasks: Sequence[Task], gold: np.ndarray) -> tuple[str, int]:
    """The label that the fewest memes are without, and their number. A task that none is labelled for is left out."""
    negatives, unlabelled = (gold == 0).sum(axis=0), np.isnan(gold).all(axis=0)
    column = np.where(unlabelled, np.inf, negatives).argmin()
    return label_names(tasks)[column], int(negatives[column])


def just_above(scores: np.ndarray) -> np.ndarray:
    """Scores raised by more than fp32 rounds them, so that memes which tie with a threshold never pass it by luck."""
    return np.minimum(scores + 1e-4 * scores * (1 - scores) + 2**-22 * scores, 1)


def _for_fpr(negatives: np.ndarray, max_fpr: float) -> tuple[float, float]:
    bounds = upper_bound(np.arange(len(negatives)), len(negatives))
    allowed = max(int((bounds <= max_fpr).sum()) - 1, 0)
    return float(just_above(np.sort(negatives)[::-1][allowed])), float(bounds[allowed])


def _for_f1(scored: TaskScores, weights: np.ndarray) -> np.ndarray:
    """One threshold for the task, which is the optimum for calibrated scores; then frequent labels may leave it."""
    labels, weights = len(scored.task.labels), weights[scored.rows]
    thresholds = _move_together(scored, weights, np.zeros(labels), np.ones(labels, dtype=bool))
    if labels > 1:
        rarer_class = np.minimum(scored.gold.sum(axis=0), (~scored.gold).sum(axis=0))
        for label in np.flatnonzero(rarer_class >= MEMES_FOR_OWN_THRESHOLD):
            thresholds = _move_together(scored, weights, thresholds, np.arange(labels) == label)
    return thresholds


def _move_together(scored: TaskScores, weights: np.ndarray, thresholds: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Give the `moving` labels the threshold that is best for F1 over the task's real labels.

    The empty label is left out: where it is common, counting it would reward a threshold that finds nothing. The F1
    curve is jagged, so this takes the median of its peaks over bootstrap resamples, not the sample's own peak.
    """
    gold = scored.gold
    trials = [np.where(moving, cut, thresholds) for cut in _cuts(scored.scores[:, moving], gold[:, moving])]
    hits, sizes = np.empty((2, len(trials), len(gold)), dtype=np.float32)
    for row, trial in enumerate(trials):
        passed = scored.scores > trial
        hits[row], sizes[row] = weights * (passed & gold).sum(axis=1), weights * (passed.sum(axis=1) + gold.sum(axis=1))
    peaks = [
        (hits @ counts / np.maximum(sizes @ counts, 1e-12)).argmax(axis=0)
        for counts in measures.resamples(gold, _RESAMPLES)
    ]
    return trials[int(np.median(np.concatenate(peaks)))]


def _cuts(scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """The thresholds worth trying, in rising order: midway below a positive's score."""
    levels = np.unique(np.append(scores, [0, 1]))
    positives = np.quantile(scores[gold], np.linspace(0, 1, _CANDIDATES), method="nearest")
    above = np.searchsorted(levels, positives).clip(min=1)
    return np.unique((levels[above - 1] + levels[above]) / 2)
