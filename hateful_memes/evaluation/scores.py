"""How good a system's scores are. `scores` and `gold` are `[memes, labels]`, with columns as in `task_columns`.

`gold` is NaN where a meme is not labelled for a task, and the meme then does not count for that task.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.measures import defined
from hateful_memes.evaluation.rates import Decisions
from hateful_memes.evaluation.task_scores import SHARED_TASK_THRESHOLD, EmptyScores, TaskScores, scores_by_task
from hateful_memes.models.labels import Task

Result = dict[str, dict[str, Any]]
"""Figures by task name, as plain Python values. A figure that is undefined is None."""


def score_tasks(
    tasks: Sequence[Task],
    scores: np.ndarray,
    gold: np.ndarray,
    thresholds: Sequence[float] | None = None,
    *,
    empty_scores: EmptyScores | None = None,
) -> Result:
    """Score each task over all the memes. `thresholds`, one per label, add the figures that depend on them.

    >>> score_tasks([Task("spam", ("spam",))], np.array([[0.9], [0.2]]), np.array([[1], [0]]))["spam"]["roc_auc"]
    1.0
    """
    by_task = scores_by_task(tasks, scores, gold, empty_scores, thresholds)
    return {scored.task.name: score_task(scored) for scored in by_task}


def score_task(scored: TaskScores) -> dict[str, Any]:
    scores, gold, once = scored.reported_scores, scored.reported_gold, measures.each_once(len(scored.gold))
    passed = scores > SHARED_TASK_THRESHOLD
    macro, micro = scored.roc_aucs(once)[:, 0]
    figures = {"macro_roc_auc": defined(macro), "roc_auc": defined(micro), "f1_micro": measures.f1(passed, gold)}
    aucs = measures.label_roc_aucs(scores, gold, once)[:, 0]
    labels = {
        label: {
            "roc_auc": defined(aucs[i]),
            "f1": measures.f1(passed[:, i], gold[:, i]),
            "positives": int(gold[:, i].sum()),
        }
        for i, label in enumerate(scored.task.reported_labels)
    }
    return {**figures, "memes": len(gold), "labels": labels, **_at_thresholds(scored)}


def _at_thresholds(scored: TaskScores) -> dict[str, Any]:
    """The rates pool the real labels. For tuned F1, the empty label is predicted when no other is."""
    if scored.thresholds is None:
        return {}
    return {
        **Decisions.of(scored.passed, scored.gold).rates(),
        "f1_micro_tuned": measures.f1(scored.task.with_empty(scored.passed) == 1, scored.reported_gold),
        "at_thresholds": {label: each.rates() | each.counts() for label, each in scored.decisions().items()},
    }


def score_groups(
    tasks: Sequence[Task],
    scores: np.ndarray,
    gold: np.ndarray,
    thresholds: Sequence[float] | None,
    groups: Sequence[str],
) -> Result:
    """Figures by task and then by group, where `groups` names each meme's group.

    The rates and their denominators, `positives` and `negatives`, count one decision per meme and real label.
    """
    result = {}
    for scored in scores_by_task(tasks, scores, gold, thresholds=thresholds):
        members: dict[str, list[int]] = {}
        for position, row in enumerate(scored.rows):
            members.setdefault(str(groups[row]), []).append(position)
        passed = scored.passed
        result[scored.task.name] = {
            group: _score_group(scored.scores[rows], scored.gold[rows], passed[rows])
            for group, rows in sorted(members.items())
        }
    return result


def _score_group(scores: np.ndarray, gold: np.ndarray, passed: np.ndarray) -> dict[str, float | None]:
    decisions = Decisions.of(passed, gold)
    macro = measures.macro_roc_auc(scores, gold, measures.each_once(len(gold)))[0]
    return {"macro_roc_auc": defined(macro), **decisions.rates(), "memes": len(gold), **decisions.counts()}


def prevalence(gold: np.ndarray) -> np.ndarray:
    """Each label's share of the memes that are labelled for it, `[labels]`. It is 0 where none is."""
    return (gold == 1).sum(axis=0) / np.maximum(np.isfinite(gold).sum(axis=0), 1)


def constant_scores(train_gold: np.ndarray, memes: int) -> np.ndarray:
    """The scores `[memes, labels]` of a system that never looks at a meme: each label's share of the training memes."""
    return np.tile(prevalence(train_gold), (memes, 1))


def no_better_than_constant(
    tasks: Sequence[Task], scores: np.ndarray, gold: np.ndarray, train_gold: np.ndarray
) -> list[str]:
    """The names of the tasks that `fails_to_beat` constant scores."""
    constants = constant_scores(train_gold, len(gold))
    return [
        scored.task.name
        for scored in scores_by_task(tasks, scores, gold)
        if fails_to_beat(
            scored.task,
            scored.resampled_roc_aucs,
            replace(scored, scores=constants[scored.rows, scored.columns]).resampled_roc_aucs,
        )
    ]


def fails_to_beat(task: Task, resampled_roc_aucs: np.ndarray, constant: np.ndarray) -> bool:
    """Whether the 95% interval of the gain over `constant` reaches down to zero, in macro or in micro ROC AUC.

    Macro catches scores that only follow how common each label is. Micro catches a faint signal that is worth less
    than knowing that, as with the paper's ImgBERT on `pc` (macro 0.57, micro 0.818 against 0.82). With one label,
    micro only adds which side of 0.5 the scores lie on, so it is left out.
    """
    macro, micro = map(measures.interval, resampled_roc_aucs - constant)
    gains = (macro, micro) if len(task.labels) > 1 else (macro,)
    return any(gain is not None and gain[0] <= 0 for gain in gains)


def calibration_error(scores: np.ndarray, gold: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Expected calibration error over all labelled cells, in ten bins of equal width. `weights` is `[memes]`."""
    labelled = np.isfinite(gold)
    counts = np.broadcast_to(1.0 if weights is None else weights[:, None], gold.shape)[labelled]
    scores, gold = np.asarray(scores, dtype=np.float64)[labelled], gold[labelled]
    cell_bins = np.digitize(scores, np.linspace(0, 1, 11)[1:-1], right=True)
    return float(np.abs(np.bincount(cell_bins, weights=counts * (scores - gold))).sum() / counts.sum())
