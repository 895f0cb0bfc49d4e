"""Labelled memes as the rows of a model's memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hateful_memes.models.meme import Meme
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.training.features import embed_windows, encode


def memory_rows(
    model: Any, processor: MemeProcessor, memes: Sequence[Meme], gold: np.ndarray
) -> tuple[list[int], dict[str, Tensor]]:
    """A row for each view: the index of each row's meme, and the columns `labels`, `text` and `image`.

    The model has a frozen `text_encoder` and, if the picture is to be remembered too, an `image_encoder`.
    """
    encoded = encode(model if hasattr(model, "image_encoder") else nn.Identity(), processor, memes)
    views = [(index, window, frame) for index, meme in enumerate(encoded) for window, frame in meme.views()]
    owners, windows, frames = zip(*views, strict=True)
    columns = {
        "labels": torch.from_numpy(gold[list(owners)]),
        "text": normalize(embed_windows(model.text_encoder, processor, windows), dim=-1),
    }
    if frames[0] is not None:
        columns["image"] = normalize(torch.stack(frames), dim=-1)
    return list(owners), columns


def fill_memory(model: Any, processor: MemeProcessor, memes: Sequence[Meme], gold: np.ndarray) -> list[int]:
    """Make these memes the model's memory, and return the index of each row's meme."""
    owners, columns = memory_rows(model, processor, memes, gold)
    model.memory.fill([memes[index].id for index in owners], [memes[index].text for index in owners], columns)
    return owners
