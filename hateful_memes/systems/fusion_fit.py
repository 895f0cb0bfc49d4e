"""Fitting and calibrating Fusion's head on fixed vectors.

It does not use the training loop. The head is linear in its weights, so ridge regression gives them in closed form,
and with them the exact score of each meme from a head that never saw the meme or its group. Those scores choose the
penalty, the weight of the products, the calibration and the thresholds.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from hateful_memes.models.fusion_head import FusionHead, calibrated
from hateful_memes.models.fusion_memory import vote
from hateful_memes.models.labels import Task, task_columns
from hateful_memes.models.memory import Memory
from hateful_memes.systems.ridge import Ridge, spectrum

log = logging.getLogger(__name__)

MAX_RANK = 48
LINEAR_RANK = 512  # The components that the linear terms are fitted on. More only take longer.
MEMES_PER_COMPONENT = 8  # With as many components as memes, the components would spell out each meme's vector.
PRODUCT_SCALES = (0.3, 1.2, 3.0)  # Against the linear terms. The smaller a term, the more the penalty restrains it.
PENALTIES = (50.0, 20.0, 10.0, 5.0, 2.5, 1.5, 0.7, 0.3, 0.1, 0.03)


@dataclass
class Views:
    """Each frame and window of some memes. `vectors` is `[views, width]`, and `owners` each view's meme."""

    vectors: Tensor
    owners: Tensor

    def highest(self, scores: Tensor) -> Tensor:
        """`[views, labels]` to `[memes, labels]`, as prediction does it."""
        lowest = scores.new_full((int(self.owners.max()) + 1, scores.shape[1]), -torch.inf)
        return lowest.scatter_reduce(0, self.owners[:, None].expand_as(scores), scores, "amax")


@dataclass
class Fitted:
    """The probabilities, `[memes, labels]`, are out of fold. `chosen` is each task's product scale and penalty."""

    head: FusionHead
    probabilities: np.ndarray
    probabilities_without_memory: np.ndarray
    chosen: dict[str, dict[str, float]]


@dataclass
class _Trial:
    """The head's `weight` under some settings, and its out-of-fold `[views, labels]` scores."""

    settings: dict[str, float]
    weight: Tensor
    scores: Tensor


@torch.no_grad()
def fit_head(
    views: Views, widths: Sequence[int], tasks: Sequence[Task], gold: np.ndarray, groups: np.ndarray
) -> Fitted:
    """`gold` is `[memes, labels]`. `groups` numbers the memes that are left out together."""
    labels, view_groups = torch.from_numpy(gold), torch.from_numpy(_usable(groups)).long()[views.owners]
    weights = 1 / views.owners.bincount()[views.owners]  # A long text or an animation counts as one meme.
    rank = min(max(len(gold) // MEMES_PER_COMPONENT, 1), MAX_RANK, sum(widths))
    head = FusionHead(widths, rank, gold.shape[1])
    head.centre.copy_(weights @ head.unit(views.vectors) / len(gold))
    joint = head.join(views.vectors)
    balanced = head.balanced(joint)
    components = spectrum((balanced.T * weights) @ balanced)[1][:, :LINEAR_RANK]
    head.components.copy_(components[:, :rank])

    linear, products = head.terms(joint).tensor_split([joint.shape[1]], dim=1)
    targets = (labels - labels.mean(0))[views.owners]
    trials = []
    for scale in PRODUCT_SCALES:
        ridge = Ridge(torch.cat([linear @ components, scale * products], dim=1), weights, view_groups)
        for penalty in PENALTIES:
            on_components, on_products = ridge.coefficients(targets, penalty).tensor_split([components.shape[1]], dim=1)
            weight = torch.cat([on_components @ components.T, scale * on_products], dim=1)
            trials.append(
                _Trial({"product_scale": scale, "penalty": penalty}, weight, ridge.left_out(targets, penalty))
            )

    explained = torch.stack([_explained(views.highest(trial.scores), labels) for trial in trials])
    scores, chosen = torch.empty_like(targets), {}
    for task, columns in task_columns(tasks).items():
        best = trials[explained[:, columns].sum(1).argmax()]
        head.weight[columns], scores[:, columns] = best.weight[columns], best.scores[:, columns]
        chosen[task.name] = best.settings

    evidence = [scores, _votes_of_other_groups(joint, widths[0], labels[views.owners], view_groups)]
    head.with_vote.copy_(_calibration(evidence, views, labels))
    head.alone.copy_(_calibration(evidence[:1], views, labels))
    logits = calibrated(head.with_vote, evidence), calibrated(head.alone, evidence[:1])
    with_memory, without_memory = (views.highest(each).sigmoid().numpy() for each in logits)
    return Fitted(head, with_memory, without_memory, chosen)


def _usable(groups: np.ndarray) -> np.ndarray:
    """A group of most of the memes would leave too few to learn from, so its memes are left out one at a time."""
    sizes = np.bincount(groups)
    if sizes.max() <= len(groups) / 2:
        return groups
    log.warning("Most training memes are linked by shared texts or images, so cross-validation flatters the model.")
    return np.where(groups == sizes.argmax(), len(sizes) + np.arange(len(groups)), groups)


def _explained(scores: Tensor, labels: Tensor) -> Tensor:
    """`[labels]`: how much of each label's variance the scores explain, whatever their scale."""
    scores = scores - scores.mean(0)
    return (scores * labels).sum(0).clamp(min=0).square() / scores.square().sum(0).clamp(min=1e-12)


def _votes_of_other_groups(joint: Tensor, picture_width: int, labels: Tensor, groups: Tensor) -> Tensor:
    in_order, order = groups.sort(stable=True)
    memory = Memory()
    memory.fill(order.tolist(), [""] * len(order), {"meme": joint[order], "labels": labels[order]})
    own_rows = torch.stack([torch.searchsorted(in_order, groups, right=right) for right in (False, True)], dim=1)
    chunks = zip(joint.split(1024), own_rows.split(1024), strict=True)
    return torch.cat([vote(memory, queries, picture_width, exclude=own)[0] for queries, own in chunks])


@torch.enable_grad()
def _calibration(evidence: Sequence[Tensor], views: Views, labels: Tensor) -> Tensor:
    """The factors for `calibrated`: logistic regression of each meme's labels on its highest view.

    Slopes are positive and drawn towards their mean over the labels, so a rare label borrows from the others.
    """
    stacked = torch.stack(list(evidence)).double()  # [kinds, views, labels]
    mean, spread = stacked.mean(1), stacked.std(1).clamp(min=1e-4)
    prior = torch.logit((labels.double().sum(0) + 0.5) / (len(labels) + 1))
    free = torch.zeros(1 + len(evidence), labels.shape[1], dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([free], max_iter=200, line_search_fn="strong_wolfe")

    def factors() -> Tensor:
        slopes = softplus(free[1:]) / spread
        return torch.cat([(prior + free[0] - (slopes * mean).sum(0))[None], slopes])

    def loss() -> Tensor:
        optimiser.zero_grad()
        shared = free[1:].mean(1, keepdim=True)
        penalty = (free[0].square().sum() + shared.square().sum()) / 18 + 2 * (free[1:] - shared).square().sum()
        logits = views.highest(calibrated(factors(), evidence))
        total = (binary_cross_entropy_with_logits(logits, labels, reduction="sum") + penalty) / len(labels)
        total.backward()
        return total

    optimiser.step(loss)
    return factors().detach()
