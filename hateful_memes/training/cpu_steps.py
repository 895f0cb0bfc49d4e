"""Training steps that compute the same with less work on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hateful_memes.models.encoders import is_encoder


@contextmanager
def cheaper_steps(model: nn.Module, device: torch.device) -> Iterator[None]:
    """On a CPU, use `sliced_dropout` and plain attention. With dropout, PyTorch's own would leave bf16 for fp32."""
    modules: list[Any] = list(model.modules()) if device.type == "cpu" else []
    dropouts: list[Any] = [module for module in modules if type(module) is nn.Dropout and 0 < module.p < 1]
    encoders = [each for each in modules if is_encoder(each) and each.config._attn_implementation == "sdpa"]
    for module in dropouts:
        module.forward = partial(sliced_dropout, module)
    for encoder in encoders:
        encoder.set_attn_implementation("eager")
    try:
        yield
    finally:
        for module in dropouts:
            del module.forward
        for encoder in encoders:
            encoder.set_attn_implementation("sdpa")


def sliced_dropout(module: nn.Dropout, values: Tensor) -> Tensor:
    """What `module` does, but each 64-bit random number is cut into four, where PyTorch draws one for each element."""
    if not module.training:
        return values
    bits = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: values.numel()].view(values.shape) >= int(module.p * 2**16) - 2**15
    return values * kept.view(torch.uint8).to(values.dtype) * (1 / (1 - module.p))
