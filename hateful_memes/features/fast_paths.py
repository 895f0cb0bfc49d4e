"""A fast way to compute something is used only once it has agreed with plain PyTorch on this machine."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from hateful_memes.runtime.messages import first_line

log = logging.getLogger(__name__)

Function = Callable[[Tensor], Tensor]

# The error that each number format may cause, as a share of the result's length. A wrong kernel is off by far more.
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.1, torch.int8: 0.5}


def checked(name: str, build: Callable[[], Function], plain: Function, sample: Tensor, dtype: torch.dtype) -> Function:
    """What `build` returns, if that runs and agrees with `plain` in fp32 on a sample of input. Otherwise `plain`."""
    try:
        fast = build()
        found = fast(sample).float()
    except Exception as error:  # It is only a speed-up, and no job may end for want of it.
        _warn_once(f"{name} failed ({first_line(error)}), so plain PyTorch takes over.")
        return plain
    with torch.autocast(sample.device.type, enabled=False):
        expected = plain(sample.float())
    if (found - expected).norm() <= TOLERANCES[dtype] * expected.norm():
        return fast
    _warn_once(f"{name} gave wrong results on this machine, so plain PyTorch takes over.")
    return plain


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
