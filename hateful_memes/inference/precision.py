"""Faster arithmetic for a model's encoders. Heads, memory search and the weights that get saved stay as they are."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import PreTrainedModel

from hateful_memes.hardware import has_bf16, has_int8
from hateful_memes.models.encoders import Frozen, is_encoder
from hateful_memes.models.errors import UserError
from hateful_memes.models.mnn import MnnModel
from hateful_memes.models.rac import RacModel


def set_precision(model: PreTrainedModel, precision: str) -> None:
    """`auto` is bf16 where the hardware has it, but not for retrieval: another neighbour is another score."""
    if precision not in ("auto", "fp32", "bf16", "int8"):
        raise UserError(f"Expected the precision to be auto, fp32, bf16 or int8, but found {precision!r}.")
    if precision == "int8" and not has_int8(model.device):
        raise UserError("Expected an x86 CPU for --precision int8, but this is another device. Use auto.")
    if precision == "fp32" or (precision == "auto" and not has_bf16(model.device)):
        return
    for encoder in _encoders(model, retrievers=precision != "auto"):
        for layer in encoder.modules():
            if isinstance(layer, nn.Linear):
                layer.forward = _int8(layer) if precision == "int8" else _bf16(layer)  # type: ignore[method-assign, assignment]
        if precision != "int8":
            encoder.forward = partial(_under_autocast, encoder.forward, model.device)


def _encoders(module: nn.Module, retrievers: bool) -> Iterator[nn.Module]:
    for name, child in module.named_children():
        retrieves = isinstance(module, MnnModel) or (isinstance(module, RacModel) and name == "text_encoder")
        if retrieves and not retrievers:
            continue
        if isinstance(child, Frozen) or is_encoder(child):
            yield child
        else:
            yield from _encoders(child, retrievers)


def _under_autocast(forward: Callable[..., Any], device: torch.device, *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(device.type, torch.bfloat16):
        output = forward(*args, **kwargs)
    if isinstance(output, Tensor):
        return output.float()
    return type(output)(
        **{name: value.float() if isinstance(value, Tensor) else value for name, value in output.items()}
    )


def _bf16(layer: nn.Linear) -> Callable[[Tensor], Tensor]:
    """Autocast alone would convert the weights again for every batch."""
    bias = None if layer.bias is None else layer.bias.detach().bfloat16()
    return partial(linear, weight=layer.weight.detach().bfloat16(), bias=bias)


def _int8(layer: nn.Linear) -> Callable[[Tensor], Tensor]:
    """Each output and each token has its own scale, so a meme's scores do not depend on its batch."""
    weight, bias = layer.weight.detach(), 0.0 if layer.bias is None else layer.bias.detach()
    # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
    scales = weight.abs().amax(1).clamp(min=1e-12) / (127 if torch.cpu._is_vnni_supported() else 63)
    packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)
    zeros = torch.zeros(len(scales), dtype=torch.long)

    def forward(inputs: Tensor) -> Tensor:
        step = inputs.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 127
        levels = (inputs / step).add_(128.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products.mul_(step).add_(bias)

    return forward
