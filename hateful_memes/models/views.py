"""Scores whole memes. A view is one frame with one window of text, and each label keeps its highest score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from .processor import MemeProcessor, Window

# The size of a batch on a CPU, where small ones stay in the cache. An accelerator takes more at once.
TOKENS_PER_BATCH = 1024
FRAMES_PER_BATCH = 8
PADDING_PER_BATCH = 32  # On a CPU, this many tokens of padding cost about as much as starting another batch.


def batch_scale(device: torch.device) -> int:
    return 1 if device.type == "cpu" else 16


@dataclass
class Encoded:
    """A meme as its windows of tokens and, for a model that reads pictures, its `[frames, width]` embeddings."""

    windows: list[Window]
    frames: Tensor | None = None

    def views(self) -> list[tuple[Window, Any]]:
        return list(product(self.windows, [None] if self.frames is None else self.frames))


def all_views(memes: Sequence[Encoded]) -> list[tuple[int, Window, Any]]:
    """Each view's meme, by its index, its window and its frame."""
    return [(index, window, frame) for index, meme in enumerate(memes) for window, frame in meme.views()]


@dataclass
class Scored:
    """`probabilities` is `[labels]`. `neighbours` holds rows of the memory with their cosines, for the top view."""

    probabilities: np.ndarray
    neighbours: list[tuple[int, float]] = field(default_factory=list)


@torch.no_grad()
def embed_frames(
    embed: Callable[[Tensor], Tensor], processor: MemeProcessor, pictures: Sequence[Tensor], device: torch.device
) -> Sequence[Tensor]:
    """Each picture's resized frames, `[frames, 3, height, width]` bytes, to `[frames, width]` embeddings."""
    batches = torch.cat(list(pictures)).to(device).split(FRAMES_PER_BATCH * batch_scale(device))
    return torch.cat([embed(processor.normalise(batch)) for batch in batches]).split([len(each) for each in pictures])


def view_batches(
    processor: MemeProcessor, memes: Sequence[Encoded], device: torch.device
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Every view, in batches of similar length: the index of each view's meme, and the model's inputs."""
    views = sorted(all_views(memes), key=lambda view: -len(view[1]["input_ids"]))
    lengths = [processor.max_length if processor.pad_to_window else len(view[1]["input_ids"]) for view in views]
    for batch in length_cuts(lengths, device):
        owners, windows, frames = zip(*views[batch], strict=True)
        inputs = processor.pad(windows)
        if shown := [frame for frame in frames if frame is not None]:  # Zeros stand for no picture.
            inputs["image_embeds"] = torch.stack([shown[0] * 0 if frame is None else frame for frame in frames])
        non_blocking = device.type == "cuda"  # On MPS, such a copy of a temporary tensor can be corrupted.
        yield list(owners), {name: values.to(device, non_blocking=non_blocking) for name, values in inputs.items()}


def length_cuts(lengths: Sequence[int], device: torch.device, padding: int = PADDING_PER_BATCH) -> Iterator[slice]:
    """Falling lengths, cut wherever a batch is full or, on a CPU, would have more tokens of padding than that."""
    budget, start = TOKENS_PER_BATCH * batch_scale(device), 0
    allowed = padding if device.type == "cpu" else budget
    while start < len(lengths):
        candidates = np.array(lengths[start : start + max(1, budget // lengths[start])])
        end = start + int(((lengths[start] - candidates).cumsum() <= allowed).sum())
        yield slice(start, end)
        start = end


@torch.no_grad()
def score_views(model: PreTrainedModel, processor: MemeProcessor, memes: Sequence[Encoded]) -> list[Scored]:
    # All batches are queued before any result is read, so that a GPU is never left waiting.
    outputs = [(owners, model(**inputs)) for owners, inputs in view_batches(processor, memes, model.device)]
    scored = [Scored(np.full(model.config.num_labels, -1, np.float32)) for _ in memes]
    for owners, output in outputs:
        probabilities = output.logits.float().sigmoid().cpu().numpy()
        for view, owner in enumerate(owners):
            meme = scored[owner]
            if "similarities" in output and probabilities[view].max() > meme.probabilities.max():
                rows, cosines = output.neighbours[view].tolist(), output.similarities[view].tolist()
                meme.neighbours = list(zip(rows, cosines, strict=True))
            meme.probabilities = np.maximum(meme.probabilities, probabilities[view])
    return scored
