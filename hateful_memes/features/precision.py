"""Faster arithmetic for a model's encoders. Heads, memory search and the weights that get saved stay as they are."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from transformers import PreTrainedModel

from hateful_memes.features.compiled import CompiledTower, can_compile, pictures_that_repay
from hateful_memes.features.linear import set_linear_layers
from hateful_memes.models.encoders import Frozen, is_encoder
from hateful_memes.models.errors import UserError
from hateful_memes.models.fusion_towers import ImageTower, TextTower
from hateful_memes.runtime.hardware import has_avx2, has_bf16

DTYPES = {"bf16": torch.bfloat16, "int8": torch.int8}


def set_precision(model: PreTrainedModel, precision: str) -> None:
    """`auto` is bf16 where the hardware has it, but not for retrieval: another neighbour is another score.

    `fp32` is plain PyTorch, where `auto` may run fp32 through faster kernels.
    """
    device = model.device
    if precision not in ("auto", "fp32", *DTYPES):
        raise UserError(f"Expected the precision to be auto, fp32, bf16 or int8, but found {precision!r}.")
    if precision == "int8" and not has_avx2(device):
        raise UserError("Expected an x86 CPU for --precision int8, but this is another device. Use auto.")
    for encoder in _encoders(model, retrievers=True):  # Undo any earlier precision.
        vars(encoder).pop("forward", None)
        set_linear_layers(encoder, None)
    if precision != "fp32":
        dtype = DTYPES.get(precision, torch.bfloat16 if has_bf16(device) else torch.float32)
        for encoder in _encoders(model, retrievers=precision != "auto"):
            _speed_up(encoder, dtype, device)


def _speed_up(encoder: nn.Module, dtype: torch.dtype, device: torch.device) -> None:
    bf16 = dtype == torch.bfloat16
    # In fp32 a copy of the weights helps only small batches, which Fusion's large towers never have.
    if dtype != torch.float32 or not isinstance(encoder, ImageTower | TextTower):
        set_linear_layers(encoder, dtype)
    if bf16:
        encoder.forward = partial(_under_autocast, encoder.forward, device)
    if can_compile(encoder, device) and dtype != torch.int8 and bf16 == has_bf16(device):
        encoder.forward = CompiledTower(encoder, bf16, after=pictures_that_repay(bf16))


def _encoders(module: nn.Module, retrievers: bool) -> Iterator[nn.Module]:
    for child in module.children():
        if getattr(child, "retrieves", False) and not retrievers:
            continue
        if isinstance(child, Frozen) or is_encoder(child):
            yield child
        else:
            yield from _encoders(child, retrievers)


def _under_autocast(forward: Callable[..., Any], device: torch.device, *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(device.type, torch.bfloat16):
        output = forward(*args, **kwargs)
    return tree_map_only(Tensor, Tensor.float, output)
