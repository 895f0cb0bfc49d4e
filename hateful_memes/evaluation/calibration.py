"""Fit probabilities and thresholds to a user's own labels, and say what they will do in that user's traffic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from hateful_memes.evaluation.rates import Decisions, negatives_needed
from hateful_memes.evaluation.scores import calibration_error
from hateful_memes.evaluation.task_scores import TaskScores, scores_by_task
from hateful_memes.evaluation.thresholds import choose_thresholds, fewest_negatives, just_above
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, Task, label_names

USUAL_RATES = (0.05, 0.01, 0.001)


@dataclass(frozen=True)
class Calibration:
    """`rescaling` is a slope and a bias for each label's logit, `[2, labels]`. `figures` is ready for JSON."""

    rescaling: np.ndarray
    thresholds: list[float]
    figures: dict[str, Any]


def fit_calibration(
    tasks: Sequence[Task],
    scores: np.ndarray,
    gold: np.ndarray,
    thresholds: Sequence[float],
    max_fpr: float | None = None,
    prevalence: float | None = None,
) -> Calibration:
    """Fit to `[memes, labels]` that the model has not seen. A task that they say nothing about keeps its `thresholds`.

    `prevalence` is the traffic's share of hateful memes or, without `hate`, of those with a label in the first task.
    """
    scores, by_task = np.asarray(scores, dtype=np.float64), scores_by_task(tasks, scores, gold)
    usable = [scored for scored in by_task if scored.has_both_classes or (max_fpr and len(scored.gold))]
    if not usable:
        raise UserError(
            f"Expected memes both with and without a label, but the {len(gold):,} that count are all alike. "
            "Label some of the other kind. Harmless memes alone are enough for --max-fpr."
        )
    weights = None if prevalence is None else _traffic_weights(usable, len(gold), prevalence)
    rescaling = np.array([[1.0], [0.0]]).repeat(scores.shape[1], axis=1)
    for scored in usable:
        if scored.has_both_classes:
            rescaling[:, scored.columns] = _fit_task(scored, weights)
    calibrated = rescaled(scores, rescaling)

    if max_fpr is None:
        chosen = np.array(choose_thresholds(tasks, calibrated, gold, weights=weights).values)
    else:  # On the scores as they came, since the bound rests on their order, which rescaling keeps.
        bounded = choose_thresholds(tasks, scores, gold, max_fpr)
        chosen = just_above(rescaled(np.array(bounded.values), rescaling))
    final = np.array(thresholds, dtype=np.float64)
    for scored in usable:
        final[scored.columns] = chosen[scored.columns]
    if max_fpr and len(stuck := np.flatnonzero(np.maximum(chosen, bounded.values) == 1)):
        raise UserError(
            f"No threshold keeps a false-positive rate of {max_fpr:g} for {label_names(tasks)[stuck[0]]}: too many "
            "memes without that label get the highest score there is. Check their labels, or give a higher --max-fpr."
        )

    after = {scored.task: scored for scored in scores_by_task(tasks, calibrated, gold, thresholds=final)}
    fewest = fewest_negatives(tasks, gold)[1]
    figures = {
        "tasks": {each.task.name: _task_figures(each, after[each.task], weights, max_fpr) for each in usable},
        "any_label": _label_figures((calibrated > final).max(axis=1), (gold == 1).max(axis=1), weights),
        "more_negatives_needed": {f"{rate:g}": max(negatives_needed(rate) - fewest, 0) for rate in USUAL_RATES},
    }
    return Calibration(rescaling, final.tolist(), figures)


def rescaled(scores: np.ndarray, rescaling: np.ndarray) -> np.ndarray:
    """The probabilities that a model gives once it is rescaled."""
    return expit(rescaling[0] * _logits(scores) + rescaling[1])


def _logits(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, 1e-30, 1 - 2**-24))  # Above that, fp32 has only 1.


def _traffic_weights(usable: Sequence[TaskScores], memes: int, prevalence: float) -> np.ndarray:
    """How much each meme has to count, for the labelled memes to stand for traffic with that prevalence."""
    scored = next((each for each in usable if each.task == HATE), usable[0])
    positive = scored.gold.any(axis=1)
    if positive.all() or not positive.any():
        raise UserError(
            f"--prevalence needs memes both with and without a label in {scored.task.name}, but found one kind only. "
            "Label some of the other kind, or leave the option out."
        )
    weights = np.ones(memes)
    weights[scored.rows] = np.where(positive, prevalence / positive.mean(), (1 - prevalence) / (1 - positive.mean()))
    return weights


def _fit_task(scored: TaskScores, weights: np.ndarray | None) -> np.ndarray:
    """`[2, labels]`. The odds are fitted on the memes as they are, and then moved to those of the traffic."""
    rescaling = np.column_stack(list(map(_platt_scaling, _logits(scored.scores).T, scored.gold.T)))
    if weights is not None:
        own = weights[scored.rows]
        for column, gold in enumerate(scored.gold.T):
            if gold.any() and not gold.all():
                rescaling[1, column] += np.log(own[gold].mean() / own[~gold].mean())
    return rescaling


def _platt_scaling(logits: np.ndarray, gold: np.ndarray) -> tuple[float, float]:
    """A slope and a bias by logistic regression, with Platt's softened targets, which keep few labels from extremes.

    The slope is positive and drawn towards 1, so the memes keep their order. One class alone says nothing about it.
    """
    targets = np.where(gold, (gold.sum() + 1) / (gold.sum() + 2), 1 / ((~gold).sum() + 2))
    centred = logits - logits.mean()

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_slope, offset = parameters
        stretched = np.exp(log_slope) * centred
        errors = expit(stretched + offset) - targets
        loss = (np.logaddexp(0, stretched + offset) - targets * (stretched + offset)).sum() + log_slope**2 / 2
        return loss, np.array([errors @ stretched + log_slope, errors.sum()])

    start, slopes = [0, logit(targets.mean())], (-5, 5) if gold.any() and not gold.all() else (0, 0)
    log_slope, offset = minimize(loss_and_gradient, start, jac=True, bounds=[slopes, (None, None)]).x
    return np.exp(log_slope), offset - np.exp(log_slope) * logits.mean()


def _task_figures(
    before: TaskScores, after: TaskScores, weights: np.ndarray | None, max_fpr: float | None
) -> dict[str, Any]:
    assert after.thresholds is not None
    own = None if weights is None else weights[after.rows]
    labels = {
        label: {"threshold": float(threshold), **_label_figures(passed, gold, own, max_fpr)}
        for label, threshold, passed, gold in zip(
            after.task.labels, after.thresholds[0], after.passed.T, after.gold.T, strict=True
        )
    }
    errors = {"before": before, "after": after}
    return {
        "memes": len(after.gold),
        "max_fpr": max_fpr,
        "calibration_error": {when: calibration_error(each.scores, each.gold, own) for when, each in errors.items()},
        "labels": labels,
    }


def _label_figures(
    passed: np.ndarray, gold: np.ndarray, weights: np.ndarray | None, max_fpr: float | None = None
) -> dict[str, Any]:
    decisions, share = Decisions.of(passed, gold), float(np.average(gold, weights=weights))
    kinds = {} if weights is None else {weight / weights.sum(): weights == weight for weight in np.unique(weights)}
    figures = decisions.estimates({each: Decisions.of(passed[own], gold[own]) for each, own in kinds.items()})
    if max_fpr is not None:  # The promise is one-sided, so its interval is too.
        figures["false_positive_rate"]["interval"] = [0.0, decisions.check_promise(max_fpr)["at_most"]]
    return {"prevalence": share, **figures, **decisions.counts()}
