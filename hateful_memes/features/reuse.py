"""Keeps what a model's encoders gave, so that a picture or a text that comes again is not encoded again."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from hateful_memes.models.encoders import Frozen, Tokens
from hateful_memes.models.modeling_base import MemeModel

ROWS_KEPT = 2048  # For each encoder. A row is a few kilobytes.

_ONE_AT_A_TIME = RLock()  # Blocks that overlapped would restore each other's `forward`.

Rows = OrderedDict[bytes, Any]  # By a digest of the input, the least recently used first.


class Encodings:
    """The recent outputs of each encoder. They do not depend on the memory, so they outlast an edit of it."""

    def __init__(self, model: nn.Module) -> None:
        self._rows: dict[nn.Module, Rows] = {encoder: OrderedDict() for encoder in _readers(model)}

    @contextmanager
    def reused(self) -> Iterator[None]:
        """Inside the block, each encoder runs only on those rows of a batch that are new to it."""
        with _ONE_AT_A_TIME:
            before = {encoder: vars(encoder).get("forward") for encoder in self._rows}
            try:
                for encoder, rows in self._rows.items():
                    encoder.forward = partial(_encode_new, encoder.forward, rows)
                yield
            finally:
                for encoder, forward in before.items():
                    del encoder.forward
                    if forward:
                        encoder.forward = forward


def _readers(module: nn.Module) -> Iterator[nn.Module]:
    """The parts that read a picture alone or a text alone. A stock classifier is one as a whole."""
    if isinstance(module, Frozen | PreTrainedModel) and not isinstance(module, MemeModel):
        yield module
    else:
        for child in module.children():
            yield from _readers(child)


def _encode_new(forward: Callable[..., Any], rows: Rows, batch: Tensor | Tokens | None = None, **tokens: Tensor) -> Any:
    """Our encoders take their `batch` as one argument, and those of Transformers take `tokens` by name."""
    keys = _digests(tokens if batch is None else batch)
    if new := {key: index for index, key in enumerate(keys) if key not in rows}:
        indices = list(new.values())
        output = forward(**_take(tokens, indices)) if batch is None else forward(_take(batch, indices))
        rows.update((key, _row(output, index)) for index, key in enumerate(new))
    for key in keys:
        rows.move_to_end(key)
    found = [rows[key] for key in keys]
    while len(rows) > ROWS_KEPT:
        rows.popitem(last=False)
    if isinstance(found[0], Tensor):
        return torch.stack(found)
    return type(found[0])(**{name: torch.stack([row[name] for row in found]) for name in found[0]})


def _digests(batch: Tensor | Tokens) -> list[bytes]:
    """One for each row. Padding is left out, since it depends on the rest of the batch."""
    if isinstance(batch, Mapping):
        ids = torch.stack([batch[name] for name in ("input_ids", "token_type_ids") if name in batch], dim=-1).cpu()
        contents = [row[mask] for row, mask in zip(ids, batch["attention_mask"].bool().cpu(), strict=True)]
    else:
        contents = list(batch.cpu())
    return [hashlib.sha256(content.numpy().tobytes()).digest() for content in contents]


def _take(batch: Tensor | Tokens, indices: list[int]) -> Any:
    return {name: values[indices] for name, values in batch.items()} if isinstance(batch, Mapping) else batch[indices]


def _row(output: Tensor | ModelOutput, index: int) -> Any:
    """A copy, which does not keep its batch alive. Of a text's hidden states, the models read only the first."""
    if isinstance(output, Tensor):
        return (output[index, :1] if output.ndim == 3 else output[index]).clone()
    return type(output)(**{name: _row(each, index) for name, each in output.items() if isinstance(each, Tensor)})
