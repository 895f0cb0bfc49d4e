"""Fitting and calibrating Fusion's head on fixed vectors.

It does not use the training loop. The head is linear in its weights, so ridge regression gives them in closed form,
and with them the exact score of each meme from a head that never saw the meme or its group. Those scores choose the
penalty, the weight of the products, the calibration and the thresholds. Time and memory are linear in the memes.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hateful_memes.models.fusion_head import FusionHead, calibrated
from hateful_memes.models.fusion_memory import vote
from hateful_memes.models.labels import Task, task_columns
from hateful_memes.models.memory import Memory
from hateful_memes.systems.fusion_calibration import calibration, highest
from hateful_memes.systems.ridge import Ridge, spectrum

log = logging.getLogger(__name__)

MAX_RANK = 48
LINEAR_RANK = 512  # The components that the linear terms are fitted on. More only take longer.
MEMES_PER_COMPONENT = 8  # With as many components as memes, the components would spell out each meme's vector.
PRODUCT_SCALES = (0.3, 1.2, 3.0)  # Against the linear terms. The smaller a term, the more the penalty restrains it.
PENALTIES = (50.0, 20.0, 10.0, 5.0, 2.5, 1.5, 0.7, 0.3, 0.1, 0.03)
JUDGED_MEMES = 10_000  # For each task. Scoring every meme against every other would take quadratic time.
FEWEST_NEW_MEMES = 20  # A parent's score is weighed on memes that it has not seen. With fewer, it is not used.
RESTRAINT = 0.3  # On what a few new labels add to a parent's score.
CHUNK = 4096


@dataclass
class Views:
    """Each frame and window of some memes. `vectors` is `[views, width]`, and `owners` each view's meme, in order."""

    vectors: Tensor
    owners: Tensor


@dataclass
class Parent:
    """The head that a run goes on from, with its labels in the run's columns, and which memes it was trained on."""

    head: FusionHead
    has_seen: np.ndarray


@dataclass
class Fitted:
    """The probabilities, `[judged, labels]`, are out of fold, for the memes whose indices are `judged`.

    `chosen` is each task's product scale and penalty.
    """

    head: FusionHead
    judged: np.ndarray
    probabilities: np.ndarray
    probabilities_without_memory: np.ndarray
    chosen: dict[str, dict[str, float]]


@torch.no_grad()
def fit_head(
    views: Views,
    widths: Sequence[int],
    tasks: Sequence[Task],
    gold: np.ndarray,
    groups: np.ndarray,
    parent: Parent | None = None,
) -> Fitted:
    """`gold` is `[memes, labels]`, NaN where unknown. `groups` numbers the memes that are left out together.

    With a parent, the head learns what the parent's scores get wrong. A task without labels stays as the parent has it.
    """
    is_new = np.ones(len(gold), bool) if parent is None else ~np.isin(groups, groups[parent.has_seen])
    builds_on_parent = parent is not None and is_new.sum() >= min(FEWEST_NEW_MEMES, len(gold))
    groups = _usable(groups)
    judged = _judged(gold, groups, is_new if builds_on_parent else np.ones_like(is_new))
    fit = _Fit(views, widths, gold, groups, judged, parent)
    head, chosen = fit.head, {}
    votes, (with_memory, without_memory) = fit.votes(), torch.empty(2, len(judged), gold.shape[1])
    for task, columns in task_columns(tasks).items():
        labels = fit.labels[judged, columns]
        scores = head.scores(fit.joint[fit.judged_rows])[:, columns]  # The parent's.
        if labels.isfinite().any():
            inherits = builds_on_parent and bool(head.weight[columns].any())
            scores, chosen[task.name] = fit.learn(columns, scores if inherits else None)
            evidence = [scores, votes[:, columns]]
            head.alone[:, columns] = calibration(evidence[:1], fit.judged_owners, labels)
            head.with_vote[:, columns] = calibration(evidence, fit.judged_owners, labels, RESTRAINT * inherits)
        for probabilities, factors in ((with_memory, head.with_vote), (without_memory, head.alone)):
            logits = calibrated(factors[:, columns], [scores, votes[:, columns]][: len(factors) - 1])
            probabilities[:, columns] = highest(logits, fit.judged_owners).sigmoid()
    return Fitted(head, judged, with_memory.numpy(), without_memory.numpy(), chosen)


class _Fit:
    """What the tasks share. Its rows are the views in the order of their groups."""

    def __init__(
        self,
        views: Views,
        widths: Sequence[int],
        gold: np.ndarray,
        groups: np.ndarray,
        judged: np.ndarray,
        parent: Parent | None,
    ) -> None:
        self.labels = torch.from_numpy(gold)
        self.groups, order = torch.from_numpy(groups).long()[views.owners].sort(stable=True)
        self.owners = views.owners[order]
        self.weights = 1 / self.owners.bincount()[self.owners]  # A long text or an animation counts as one meme.
        self.judged = torch.from_numpy(judged)
        self.judged_rows = torch.isin(self.owners, self.judged).nonzero()[:, 0]
        self.judged_owners = torch.searchsorted(self.judged, self.owners[self.judged_rows])
        self.chunks = torch.arange(len(order)).split(CHUNK)

        start = parent.head if parent else FusionHead(widths, 0, gold.shape[1])
        if parent is None:
            start.centre.copy_(self._centre(start, views.vectors, order))
        self.joint = torch.empty_like(views.vectors)
        covariance = torch.zeros(sum(widths), sum(widths))
        for rows in self.chunks:
            self.joint[rows] = start.join(views.vectors[order[rows]])
            balanced = start.balanced(self.joint[rows])
            covariance += (balanced.T * self.weights[rows]) @ balanced
        self.basis = spectrum(covariance)[1][:, : min(LINEAR_RANK, len(order))]
        rank = min(max(len(gold) // MEMES_PER_COMPONENT, 1), MAX_RANK, sum(widths))
        self.head = start.with_components(self._further_components(covariance, start.components, rank))

    def _centre(self, head: FusionHead, vectors: Tensor, order: Tensor) -> Tensor:
        """The mean of each encoder's unit vectors, over the memes that have what it reads."""
        total, count = torch.zeros(2, vectors.shape[1])
        for rows in self.chunks:
            total += self.weights[rows] @ head.unit(vectors[order[rows]])
            count += self.weights[rows] @ head.present(vectors[order[rows]]).float()
        return total / count.clamp(min=1e-6)

    def _further_components(self, covariance: Tensor, kept: Tensor, rank: int) -> Tensor:
        if not kept.shape[1]:
            return self.basis[:, :rank]
        rest = torch.eye(len(kept)) - kept @ kept.T
        return spectrum(rest @ covariance @ rest)[1][:, : max(0, rank - kept.shape[1])]

    def votes(self) -> Tensor:
        """`[judged views, labels]`: the vote of a memory without the view's own group."""
        memory, columns = Memory(), {"meme": self.joint, "labels": self.labels[self.owners]}
        memory.fill(self.owners.tolist(), [""] * len(self.owners), columns)
        own = torch.stack([torch.searchsorted(self.groups, self.groups, right=right) for right in (False, True)], dim=1)
        chunks = self.judged_rows.split(512)
        return torch.cat([vote(memory, self.joint[rows], self.head.widths[0], exclude=own[rows])[0] for rows in chunks])

    def learn(self, columns: slice, inherited: Tensor | None) -> tuple[Tensor, dict[str, float]]:
        """Set one task's weights, and give the judged views' out-of-fold scores and the settings that did best.

        `inherited` is the parent's scores of those views, if they are to be built on.
        """
        labels, judged = self.labels[:, columns], self.labels[self.judged, columns]
        if inherited is None:
            targets = (labels - labels.nanmean(0))[self.owners]
        else:
            factors = calibration([inherited], self.judged_owners, judged)
            scores = torch.cat([self.head.scores(self.joint[rows])[:, columns] for rows in self.chunks])
            targets = labels[self.owners] - highest(calibrated(factors, [scores]), self.owners).sigmoid()[self.owners]
        weight, scores, settings = self._best_ridge(targets)
        if inherited is not None:
            _, old, new = calibration([inherited, scores], self.judged_owners, judged, RESTRAINT)
            weight, scores = (
                old[:, None] * self.head.weight[columns] + new[:, None] * weight,
                old * inherited + new * scores,
            )
        self.head.weight[columns] = weight
        return scores, settings

    def _best_ridge(self, targets: Tensor) -> tuple[Tensor, Tensor, dict[str, float]]:
        """A row with unknown `[views, labels]` targets gets next to no weight, and so only a prediction."""
        roots = (self.weights * targets.isfinite().all(1)).sqrt().clamp(min=1e-6)[:, None]
        weighted, gram, moments = targets.nan_to_num() * roots, torch.tensor(0.0), torch.tensor(0.0)
        for rows in self.chunks:
            terms = self._terms(rows) * roots[rows]
            gram, moments = gram + terms.T @ terms, moments + terms.T @ weighted[rows]

        rows, linear = self.judged_rows, self.basis.shape[1]
        terms, goal, trials = self._terms(rows) * roots[rows], highest(targets[rows], self.judged_owners), []
        for product_scale in PRODUCT_SCALES:
            scale = torch.where(torch.arange(len(gram)) < linear, 1, product_scale)
            ridge = Ridge(gram * scale * scale[:, None], moments * scale[:, None])
            left_out = ridge.left_out(terms * scale, weighted[rows], self.groups[rows], PENALTIES) / roots[rows]
            for penalty, scores in zip(PENALTIES, left_out, strict=True):
                settings = {"product_scale": product_scale, "penalty": penalty}
                trials.append((ridge.coefficients(penalty) * scale, scores, settings))
        weight, scores, settings = max(
            trials, key=lambda trial: _explained(highest(trial[1], self.judged_owners), goal)
        )
        return torch.cat([weight[:, :linear] @ self.basis.T, weight[:, linear:]], dim=1), scores, settings

    def _terms(self, rows: Tensor) -> Tensor:
        linear, products = self.head.terms(self.joint[rows]).tensor_split([self.joint.shape[1]], dim=1)
        return torch.cat([linear @ self.basis, products], dim=1)


def _usable(groups: np.ndarray) -> np.ndarray:
    """A group of most of the memes would leave too few to learn from, so its memes are left out one at a time."""
    sizes = np.bincount(groups)
    if sizes.max() <= len(groups) / 2:
        return groups
    log.warning("Most training memes are linked by shared texts or images, so cross-validation flatters the model.")
    return np.where(groups == sizes.argmax(), len(sizes) + np.arange(len(groups)), groups)


def _judged(gold: np.ndarray, groups: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The indices of whole groups, drawn at random and large ones last, until each label has enough memes."""
    sizes = np.bincount(groups)
    turn = (np.random.default_rng(0).random(len(sizes)) + (sizes > JUDGED_MEMES / 10))[groups]
    drawn = np.zeros(len(gold), bool)
    for known in np.unique(np.isfinite(gold).T, axis=0):
        candidates = known & allowed if (known & allowed).any() else known
        drawn |= candidates & (turn <= np.sort(turn[candidates])[:JUDGED_MEMES].max(initial=0))
    return np.flatnonzero(np.isin(groups, groups[drawn]))


def _explained(scores: Tensor, targets: Tensor) -> float:
    """How much of the targets' variance the scores explain, whatever their scale, summed over the labels."""
    known = targets.isfinite().all(1)
    scores = scores[known] - scores[known].mean(0)
    return float(
        ((scores * targets[known]).sum(0).clamp(min=0).square() / scores.square().sum(0).clamp(min=1e-12)).sum()
    )
