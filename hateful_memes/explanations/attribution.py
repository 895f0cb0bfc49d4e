"""How much each part of a meme adds to one score, found by scoring the meme with parts taken out.

This needs no gradients, so it is the same for a classifier, a nearest-neighbour search and a vote.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, permutations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from hateful_memes.models.copy_words import WORD
from hateful_memes.models.modeling_base import embed_images
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.models.views import Encoded, embed_frames, score_views

GRID = 5  # A picture has GRID x GRID regions.
# It is taken out in 3 x 3 patches, which overlap, since an object seldom keeps to one. These are their sides, in
# halves of a region. Each patch costs two passes of the image encoder, which is most of an explanation's time.
PATCH_SIDES = torch.tensor([[start <= half < start + 4 for half in range(2 * GRID)] for start in (0, 3, 6)]).float()
SINGLE_WORDS = 64  # A longer text is weighed in phrases, so that the work grows no faster than the text.
FEWEST_PHRASES = 8


@dataclass(frozen=True)
class Variant:
    """What a model reads of a meme, or None where it reads no such thing. `picture` is one resized frame."""

    text: str
    caption: str | None = None
    picture: Tensor | None = None


Score = Callable[[Sequence[Variant]], Tensor]  # One label's probability for each variant.


def score_variants(classify: MemeClassificationPipeline, column: int, variants: Sequence[Variant]) -> Tensor:
    """The probability that the pipeline would give each variant for the label in `column`."""
    model, processor = classify.model, classify.processor
    encoded = [Encoded(processor.windows(each.text, each.caption)) for each in variants]
    if pictures := [each.picture[None] for each in variants if each.picture is not None]:
        embeddings = embed_frames(partial(embed_images, model), processor, pictures, classify.device)
        encoded = [replace(each, frames=frames) for each, frames in zip(encoded, embeddings, strict=True)]
    return torch.tensor([float(each.probabilities[column]) for each in score_views(model, processor, encoded)])


def weigh_sources(score: Score, whole: Variant) -> tuple[float, dict[str, float]]:
    """The score of a blank meme, and the exact Shapley values of text, caption and picture, which add the rest."""
    blanks: dict = {"text": ""}
    if whole.caption is not None:
        blanks["caption"] = ""
    if whole.picture is not None:
        blanks["picture"] = masked(whole.picture, torch.zeros(GRID, GRID))

    kept = [frozenset(some) for count in range(len(blanks) + 1) for some in combinations(blanks, count)]
    variants = [replace(whole, **{name: blanks[name] for name in blanks.keys() - some}) for some in kept]
    scores, values = dict(zip(kept, score(variants).tolist(), strict=True)), dict.fromkeys(blanks, 0.0)
    for order in (orders := list(permutations(blanks))):
        for place, name in enumerate(order):
            values[name] += (scores[frozenset(order[: place + 1])] - scores[frozenset(order[:place])]) / len(orders)
    return scores[frozenset()], values


def weigh_words(score: Score, whole: Variant, source: str) -> list[tuple[str, float]]:
    """Each word or phrase of the `text` or the `caption`, with the white space after it, and its weight."""
    if not (parts := phrases(getattr(whole, source) or "")):
        return []

    def variant(kept: Tensor) -> Variant:
        rest: dict = {source: "".join(part for part, stays in zip(parts, kept, strict=True) if stays)}
        return replace(whole, **rest)

    return list(zip(parts, _weigh(score, variant, torch.eye(len(parts))).tolist(), strict=True))


def weigh_regions(score: Score, whole: Variant) -> list[list[float]]:
    """`[GRID, GRID]` weights. A region has the mean weight of the patches that it lies in."""
    if (picture := whole.picture) is None:
        return []
    patches = torch.stack([rows.outer(columns) for rows in PATCH_SIDES for columns in PATCH_SIDES])
    weights = _weigh(score, lambda kept: replace(whole, picture=masked(picture, kept)), patches)
    return avg_pool2d((weights[:, None, None] * patches).sum(0, keepdim=True) / patches.sum(0), 2)[0].tolist()


def phrases(text: str) -> list[str]:
    words = re.findall(rf"(?:{WORD.pattern})\s*", text)
    if len(words) <= SINGLE_WORDS:
        return words
    runs = np.array_split(np.arange(len(words)), max(FEWEST_PHRASES, SINGLE_WORDS**2 // len(words)))
    return ["".join(words[run[0] : run[-1] + 1]) for run in runs]


def masked(picture: Tensor, kept: Tensor) -> Tensor:
    """`[3, height, width]` pixels, in their median colour wherever the `[rows, columns]` grid `kept` is 0."""
    stays = interpolate(kept[None, None].float(), picture.shape[1:], mode="nearest-exact")[0].bool()
    return picture.where(stays, picture.flatten(1).median(1).values[:, None, None])


def _weigh(score: Score, variant: Callable[[Tensor], Variant], parts: Tensor) -> Tensor:
    """For each 0/1 mask of `parts`, the mean of what the score loses without it, and of what it gains from it alone.

    The first misses a reason that the meme gives twice, and the second one that takes two parts. Where parts interact
    in pairs at most, their mean is the Shapley value, at two scores a part.
    """
    masks = [torch.ones_like(parts[0]), torch.zeros_like(parts[0]), *(1 - parts), *parts]
    everything, nothing, without, alone = score([variant(mask) for mask in masks]).split([1, 1, *[len(parts)] * 2])
    return (everything - without + alone - nothing) / 2
