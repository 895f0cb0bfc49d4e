"""Hashes by which a model is recognised in a cache, in a resumed run and on another machine."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hateful_memes.models.added import added_to
from hateful_memes.models.modeling_base import memories


def tensors_digest(tensors: Iterable[Tensor], start: bytes = b"") -> str:
    digest = hashlib.sha256(start)
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def model_digest(model: Any) -> str:
    """A hash of a trained model's tasks, thresholds, weights, memories and added memes."""
    filled = [memory for memory in memories(model).values() if len(memory)]
    facts = [model.config.tasks, model.config.thresholds, [memory.ids for memory in filled]]
    facts += [(meme.id, meme.labels) for meme in added_to(model)]
    tensors = [*model.state_dict().values(), *(memory.columns["labels"] for memory in filled)]
    return tensors_digest(tensors, json.dumps(facts).encode())
