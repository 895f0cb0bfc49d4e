"""Labelled memes as the rows of a model's memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import normalize

from hateful_memes.features.cached import embed_windows, encode
from hateful_memes.models.meme import Meme
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.views import all_views


def fill_memory(model: Any, processor: MemeProcessor, memes: Sequence[Meme], gold: np.ndarray) -> list[int]:
    """Make these memes the model's memory, with a row for each view, and return the index of each row's meme.

    The model has a frozen `text_encoder` and, if the picture is to be remembered too, an `image_encoder`.
    """
    encoded = encode(model if hasattr(model, "image_encoder") else nn.Identity(), processor, memes)
    owners, windows, frames = zip(*all_views(encoded), strict=True)
    columns = {
        "labels": torch.from_numpy(gold[list(owners)]),
        "text": normalize(embed_windows(model.text_encoder, processor, windows), dim=-1),
    }
    if frames[0] is not None:
        columns["image"] = normalize(torch.stack(frames), dim=-1)
    model.memory.fill([memes[index].id for index in owners], [memes[index].text for index in owners], columns)
    return list(owners)
