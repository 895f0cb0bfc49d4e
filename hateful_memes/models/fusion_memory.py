"""What Fusion asks of its memory: how similar memes were labelled."""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from .memory import Memory

NEIGHBOURS = 32
TEMPERATURE = 0.2


def vote(
    memory: Memory, joint: Tensor, picture_width: int, exclude: Tensor | None = None, among: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The neighbours' weighted mean labels, `[batch, labels]`, then their cosines and rows, each `[batch, k]`.

    In a memory of format 1 added memes vote too, each as close as the less alike of its picture and its words.
    """
    cosines, rows = memory.search("meme", joint, NEIGHBOURS, exclude=exclude, among=among)
    closeness = cosines
    if memory.pictures:
        found = memory.column("meme", rows.device)[rows]  # [batch, k, width]
        parts = slice(picture_width), slice(picture_width, None)
        lesser = torch.minimum(*(cosine_similarity(joint[:, None, part], found[..., part], dim=2) for part in parts))
        closeness = lesser.where(rows >= memory.first_added, cosines)
    labels = memory.column("labels", rows.device)[rows]  # [batch, k, labels]
    weights = (closeness / TEMPERATURE).softmax(1)[..., None] * labels.isfinite()  # NaN is an unknown label.
    return (weights * labels).nansum(1) / weights.sum(1).clamp(min=1e-12), cosines, rows
