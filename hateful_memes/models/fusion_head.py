"""Fusion's head: a quadratic function of the encoders' vectors, calibrated together with the memory's vote."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

# The parts of a cosine between memes, by how many there are: the image tower, the text tower if there is one, and the
# sentence encoder's two layers.
SHARES = {3: (0.7, 0.15, 0.15), 4: (0.7, 0.12, 0.09, 0.09)}


class FusionHead(nn.Module):
    """Linear in the whole of a meme's joint vector, and quadratic in its first `rank` principal components.

    The products are what lets words mean one thing on one picture and another on the next. All of it runs in fp32.
    """

    centre: Tensor
    components: Tensor

    def __init__(self, widths: Sequence[int], rank: int, labels: int) -> None:
        super().__init__()
        self.widths, self.shares = list(widths), SHARES[len(widths)]
        self.register_buffer("centre", torch.zeros(sum(widths)))
        self.register_buffer("components", torch.zeros(sum(widths), rank))
        self.weight = nn.Parameter(torch.zeros(labels, sum(widths) + rank * (rank + 1) // 2))
        self.alone = nn.Parameter(torch.zeros(2, labels))  # A bias, and the factor of the head's score.
        self.with_vote = nn.Parameter(torch.zeros(3, labels))  # The same, and the factor of the vote.

    def unit(self, vectors: Tensor) -> Tensor:
        """`[batch, width]`, the encoders' vectors side by side, with each scaled to length 1."""
        return torch.cat([normalize(part) for part in vectors.float().split(self.widths, dim=1)], dim=1)

    def present(self, vectors: Tensor) -> Tensor:
        """`[batch, width]`: False all over an encoder's vector of zeros, which stands for a meme without a picture."""
        return torch.cat([part.any(1, keepdim=True).expand_as(part) for part in vectors.split(self.widths, dim=1)], 1)

    def join(self, vectors: Tensor) -> Tensor:
        """The encoders' vectors to one unit vector, `[batch, width]`, less what the training memes have in common."""
        parts = (self.unit(vectors) - self.centre * self.present(vectors)).split(self.widths, dim=1)
        scaled = [share**0.5 * normalize(part, eps=1e-2) for share, part in zip(self.shares, parts, strict=True)]
        return torch.cat(scaled, dim=1)

    def balanced(self, joint: Tensor) -> Tensor:
        """The joint vector with half of it for the picture. Neighbours vote best with more, and the head fits worse."""
        picture, words = joint.tensor_split([self.widths[0]], dim=1)
        return torch.cat([picture * (0.5 / self.shares[0]) ** 0.5, words * (0.5 / sum(self.shares[1:])) ** 0.5], dim=1)

    def terms(self, joint: Tensor) -> Tensor:
        """`[batch, terms]`: the balanced vector, then the product of every two of its components."""
        balanced = self.balanced(joint)
        if not self.components.shape[1]:  # The ONNX exporter fails on empty tensors.
            return balanced
        reduced = balanced @ self.components.float()
        first, second = torch.triu_indices(reduced.shape[1], reduced.shape[1], device=joint.device)
        products = reduced[:, first] * reduced[:, second] * (1 + (first != second).float()).sqrt()
        return torch.cat([balanced, products], dim=1)

    def scores(self, joint: Tensor) -> Tensor:
        """`[batch, labels]`, before calibration."""
        return linear(self.terms(joint), self.weight.float())

    def forward(self, joint: Tensor, vote: Tensor | None = None) -> Tensor:
        """Calibrated `[batch, labels]` logits, with or without the memory's `[batch, labels]` vote."""
        score = self.scores(joint)
        return calibrated(self.alone, [score]) if vote is None else calibrated(self.with_vote, [score, vote])

    @torch.no_grad()
    def with_components(self, more: Tensor) -> Self:
        """A head that gives the same scores, and has `[width, count]` further components to multiply."""
        rank = self.components.shape[1]
        head = type(self)(self.widths, rank + more.shape[1], len(self.weight))
        is_old = torch.triu_indices(*[rank + more.shape[1]] * 2)[1] < rank
        head.weight[:, torch.cat([torch.ones(len(self.centre), dtype=torch.bool), is_old])] = self.weight
        components = torch.cat([self.components, more], dim=1)
        head.load_state_dict(self.state_dict() | {"weight": head.weight, "components": components})
        return head


def calibrated(factors: Tensor, evidence: Sequence[Tensor]) -> Tensor:
    """`factors` is `[1 + len(evidence), labels]`, a bias first. Each piece of evidence is `[batch, labels]`."""
    return factors[0].float() + (factors[1:, None].float() * torch.stack(list(evidence))).sum(0)
