"""Linear layers for prediction, with their weights converted once and not for every batch."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from hateful_memes.features.fast_paths import Function, checked
from hateful_memes.models.views import TOKENS_PER_BATCH
from hateful_memes.runtime.hardware import has_avx2

CHECKED_TOKENS = 16


class FastLinear(nn.Linear):
    """Predicts from a converted copy of its weights, made again when they change. It trains as a plain layer does."""

    runs_in: torch.dtype
    _converted: tuple[object, Function] | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight
        if torch.is_grad_enabled() or torch.jit.is_tracing() or weight.dtype != torch.float32:
            self._converted = None
            return super().forward(inputs)
        stamp = (weight.data_ptr(), weight.is_inference() or weight._version)
        if not (converted := self._converted) or converted[0] != stamp:
            bias = weight.new_zeros(len(weight)) if self.bias is None else self.bias
            build = partial(_convert, weight.detach(), bias.detach(), self.runs_in)
            sample = inputs.reshape(-1, inputs.shape[-1])[:CHECKED_TOKENS]
            layer = checked("A fast linear layer", build, super().forward, sample, self.runs_in)
            converted = self._converted = (stamp, layer)
        return converted[1](inputs)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_converted": None}


def set_linear_layers(module: nn.Module, dtype: torch.dtype | None) -> None:
    """Have the module's linear layers run in fp32, bf16 or int8. None makes them plain again."""
    for layer in module.modules():
        if type(layer) in (nn.Linear, FastLinear):
            layer.__class__ = FastLinear if dtype else nn.Linear
            vars(layer).update(runs_in=dtype, _converted=None)


def _convert(weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Function:
    if dtype == torch.int8:
        return _int8(weight, bias)
    weight, bias = weight.to(dtype), bias.to(dtype)
    if has_avx2(weight.device) and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return _packed(weight, bias)
    return partial(linear, weight=weight, bias=bias)


def _packed(weight: Tensor, bias: Tensor) -> Function:
    """In oneDNN's own layout, by the two calls that `torch.compile` makes for frozen weights."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, TOKENS_PER_BATCH)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs.to(bias.dtype), packed, bias, "none", [], "")


def _int8(weight: Tensor, bias: Tensor) -> Function:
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
