"""Linear layers for prediction, with their weights converted once and not for every batch."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from hateful_memes.hardware import has_avx2, has_bf16
from hateful_memes.models.views import TOKENS_PER_BATCH

Layer = Callable[[Tensor], Tensor]


def fast_linear(layer: nn.Linear, dtype: torch.dtype) -> Layer:
    """The layer in fp32, bf16 or int8. Its weights are converted at the first call."""
    weight, device = layer.weight.detach(), layer.weight.device
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
    packs = has_avx2(device) and (dtype == torch.float32 or has_bf16(device))
    prepare = _int8 if dtype == torch.int8 else partial(_packed if packs else _plain, dtype=dtype)
    prepared = cache(partial(prepare, weight, bias))
    return lambda inputs: prepared()(inputs)


def _plain(weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Layer:
    return partial(linear, weight=weight.to(dtype), bias=bias.to(dtype))


def _packed(weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Layer:
    """In oneDNN's own layout, by the two calls that `torch.compile` makes for frozen weights."""
    packed, bias = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), TOKENS_PER_BATCH), bias.to(dtype)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs.to(dtype), packed, bias, "none", [], "")


def _int8(weight: Tensor, bias: Tensor) -> Layer:
    """Each output and each token has its own scale, so a meme's scores do not depend on its batch."""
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
