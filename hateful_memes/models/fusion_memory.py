"""What Fusion asks of its memory: how similar memes were labelled, and whether this very meme was added."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from .fusion_towers import THUMBNAIL
from .memory import Memory

NEIGHBOURS = 32
TEMPERATURE = 0.2

# Cosines from which a meme is a copy. It has to reach both.
SAME_PICTURE = 0.8
SAME_WORDS = 0.8
EQUALLY_CLOSE = 0.02  # Wordings that are this close to the best match are level with it, so the newest wins.


def vote(
    memory: Memory, joint: Tensor, picture_width: int, exclude: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The neighbours' weighted mean labels, `[batch, labels]`, then their cosines and rows, each `[batch, k]`.

    An added meme is only as close as the less alike of its picture and its words, so neither spreads its labels alone.
    """
    cosines, rows = memory.search("meme", joint, NEIGHBOURS, exclude=exclude)
    closeness = cosines
    if memory.pictures:
        found = memory.column("meme", rows.device)[rows]  # [batch, k, width]
        parts = slice(picture_width), slice(picture_width, None)
        lesser = torch.minimum(*(_cosines(normalize(joint[:, part]), found[..., part]) for part in parts))
        closeness = lesser.where(rows >= memory.first_added, cosines)
    labels = memory.column("labels", rows.device)[rows]  # [batch, k, labels]
    weights = (closeness / TEMPERATURE).softmax(1)[..., None] * labels.isfinite()  # NaN is an unknown label.
    return (weights * labels).nansum(1) / weights.sum(1).clamp(min=1e-12), cosines, rows


def outline(thumbnails: Tensor) -> Tensor:
    """Thumbnails to unit vectors of their steps in brightness, which outlast compression and resizing.

    The image tower cannot tell a copy: it reads the words in a picture, and a smaller copy blurs them.
    """
    grey = thumbnails.float().view(-1, 3, THUMBNAIL, THUMBNAIL).mean(1)
    steps = torch.cat([grey.diff(dim=1).flatten(1), grey.diff(dim=2).flatten(1), grey.mean((1, 2))[:, None]], dim=1)
    return normalize(pad(steps, (0, 1), value=0.1))  # The last two entries give a blank picture a direction.


def added_copies(memory: Memory, words: Tensor, outlines: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """Whether each meme is a copy of an added one, and the row of that one, each `[batch]`.

    `words` is the end of the joint vector, which comes from the text. Among memes with the same picture the closest
    wording wins, so twins that differ by a word keep their own labels, even where one is a training meme.
    """
    added, device = slice(memory.first_added, None), words.device
    all_words, all_outlines = memory.column("meme", device)[:, -words.shape[1] :], memory.column("outline", device)
    words = normalize(words)

    def wording(rows: slice | Tensor) -> Tensor:
        """`[batch, rows]` cosines of the words, and 0 where the picture is another."""
        same_picture = _cosines(outlines, all_outlines[rows]) >= SAME_PICTURE
        return _cosines(words, all_words[rows]) * same_picture

    newest_first = wording(added).flip(1)
    best = torch.maximum(newest_first.amax(1), wording(neighbours).amax(1))
    is_copy, age = (newest_first >= (best[:, None] - EQUALLY_CLOSE).clamp(min=SAME_WORDS)).max(1)
    return is_copy, len(memory) - 1 - age


def _cosines(queries: Tensor, rows: Tensor) -> Tensor:
    """`[batch, width]` unit vectors against `[rows, width]`, or against `[batch, rows, width]`."""
    return (queries[:, None] @ rows.mT)[:, 0] / rows.norm(dim=-1).clamp(min=1e-12)
