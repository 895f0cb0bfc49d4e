"""Labelled memes as the rows of a model's memory."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hateful_memes.features.cached import embed_windows, encode
from hateful_memes.models.meme import Meme
from hateful_memes.models.memory import Memory
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.views import all_views


def memory_of(memes: Sequence[Meme], gold: np.ndarray, owners: Sequence[int], keys: Mapping[str, Tensor]) -> Memory:
    """A memory with a row for each view. `owners` has the index of each view's meme, and `keys` its vectors."""
    memory, columns = Memory(), {**keys, "labels": torch.from_numpy(gold[list(owners)])}
    rows: list[Any] = [memes[index] for index in owners]  # Training memes have their id and their text.
    memory.fill([meme.id for meme in rows], [meme.text for meme in rows], columns)
    return memory


def fill_memory(model: Any, processor: MemeProcessor, memes: Sequence[Meme], gold: np.ndarray) -> list[int]:
    """Make these memes the model's memory, and return the index of each row's meme.

    The model has a frozen `text_encoder` and, if the picture is to be remembered too, an `image_encoder`.
    """
    encoded = encode(model if hasattr(model, "image_encoder") else nn.Identity(), processor, memes)
    owners, windows, frames = zip(*all_views(encoded), strict=True)
    keys = {"text": normalize(embed_windows(model.text_encoder, processor, windows), dim=-1)}
    if frames[0] is not None:
        keys["image"] = normalize(torch.stack(frames), dim=-1)
    model.memory = memory_of(memes, gold, owners, keys)
    return list(owners)


def without(memory: Memory, ids: Collection[str]) -> Memory:
    """A new memory that lacks the memes with these ids."""
    rows, rest = [row for row, id_ in enumerate(memory.ids) if str(id_) not in ids], Memory()
    columns = {name: column[rows].cpu() for name, column in memory.columns.items() if rows}
    rest.fill([memory.ids[row] for row in rows], [memory.texts[row] for row in rows], columns)
    return rest
