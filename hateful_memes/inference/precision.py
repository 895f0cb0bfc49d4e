"""Faster arithmetic for a model's encoders. Heads, memory search and the weights that get saved stay as they are."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hateful_memes.hardware import has_avx2, has_bf16
from hateful_memes.inference.compiled import CompiledTower, OnceBusy, can_compile, pictures_that_repay, twin_of
from hateful_memes.inference.linear import fast_linear
from hateful_memes.models.encoders import Frozen, is_encoder
from hateful_memes.models.errors import UserError
from hateful_memes.models.mnn import MnnModel
from hateful_memes.models.rac import RacModel
from hateful_memes.models.towers import ImageTower, TextTower

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}


def set_precision(model: PreTrainedModel, precision: str) -> None:
    """`auto` is bf16 where the hardware has it, but not for retrieval: another neighbour is another score.

    `fp32` is plain PyTorch, where `auto` may run fp32 through faster kernels.
    """
    device = model.device
    if precision not in ("auto", *DTYPES):
        raise UserError(f"Expected the precision to be auto, fp32, bf16 or int8, but found {precision!r}.")
    if precision == "int8" and not has_avx2(device):
        raise UserError("Expected an x86 CPU for --precision int8, but this is another device. Use auto.")
    for encoder in _encoders(model, retrievers=True):
        vars(encoder).pop("forward", None)  # That of an earlier precision.
    if precision == "fp32":
        return
    dtype = DTYPES.get(precision, torch.bfloat16 if has_bf16(device) else torch.float32)
    bf16 = dtype == torch.bfloat16
    for encoder in _encoders(model, retrievers=precision != "auto"):
        fast: Callable[..., Any] = partial(_run, _with_fast_layers(encoder, dtype), device, bf16)
        if can_compile(encoder, device) and dtype != torch.int8 and bf16 == has_bf16(device):
            fast = OnceBusy(fast, CompiledTower(encoder, bf16), pictures_that_repay(bf16))
        encoder.forward = partial(_unless_training, fast, encoder.forward)


def _encoders(module: nn.Module, retrievers: bool) -> Iterator[nn.Module]:
    for name, child in module.named_children():
        retrieves = isinstance(module, MnnModel) or (isinstance(module, RacModel) and name == "text_encoder")
        if retrieves and not retrievers:
            continue
        if isinstance(child, Frozen) or is_encoder(child):
            yield child
        else:
            yield from _encoders(child, retrievers)


def _with_fast_layers(encoder: nn.Module, dtype: torch.dtype) -> nn.Module:
    twin = twin_of(encoder)
    if dtype == torch.float32 and isinstance(encoder, ImageTower | TextTower):
        return twin  # Packing helps small batches, which they never have, and would double their weights.
    for layer in twin.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = fast_linear(layer, dtype)  # type: ignore[method-assign, assignment]
    return twin


def _unless_training(fast: Callable[..., Any], plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The fast kernels have no gradients."""
    return (plain if torch.is_grad_enabled() else fast)(*args, **kwargs)


def _run(encoder: nn.Module, device: torch.device, bf16: bool, *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        output = encoder.forward(*args, **kwargs)
    if isinstance(output, Tensor):
        return output.float()
    return type(output)(
        **{name: value.float() if isinstance(value, Tensor) else value for name, value in output.items()}
    )
