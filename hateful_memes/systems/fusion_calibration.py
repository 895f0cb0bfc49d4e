"""Turning scores into probabilities, for memes that are judged by their highest view."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from hateful_memes.models.fusion_head import calibrated
from hateful_memes.models.modeling_base import label_loss


def highest(scores: Tensor, owners: Tensor) -> Tensor:
    """`[views, labels]` to `[memes, labels]`, as prediction does it. `owners` numbers each view's meme."""
    lowest = scores.new_full((int(owners.max()) + 1, scores.shape[1]), -torch.inf)
    return lowest.scatter_reduce(0, owners[:, None].expand_as(scores), scores, "amax")


@torch.enable_grad()
def calibration(evidence: Sequence[Tensor], owners: Tensor, labels: Tensor, restraint: float = 0) -> Tensor:
    """The factors for `calibrated`: logistic regression of `[memes, labels]`, NaN where unknown, on the highest view.

    Slopes are positive and drawn towards their mean over the labels, so a rare label borrows from the others.
    `restraint` draws all slopes but the first towards zero, so that further evidence has to earn its place.
    """
    stacked = torch.stack(list(evidence)).double()  # [kinds, views, labels]
    mean, spread = stacked.mean(1), stacked.std(1, correction=0).clamp(min=1e-4)
    prior = torch.logit((labels.double().nansum(0) + 0.5) / (labels.isfinite().sum(0) + 1))
    free = torch.zeros(1 + len(evidence), labels.shape[1], dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([free], max_iter=200, line_search_fn="strong_wolfe")

    def factors() -> Tensor:
        slopes = softplus(free[1:]) / spread
        return torch.cat([(prior + free[0] - (slopes * mean).sum(0))[None], slopes])

    def loss() -> Tensor:
        optimiser.zero_grad()
        shared = free[1:].mean(1, keepdim=True)
        penalty = (free[0].square().sum() + shared.square().sum()) / 18 + 2 * (free[1:] - shared).square().sum()
        penalty = penalty + restraint * softplus(free[2:]).sum()
        logits = highest(calibrated(factors(), evidence), owners)
        total = label_loss(logits, labels) * labels.shape[1] + penalty / len(labels)
        total.backward()
        return total

    optimiser.step(loss)
    return factors().detach().float()
