"""BatchNorm over the whole batch, of which each process holds a share.

Without it, more processes would mean statistics of fewer pictures, and a poorer model. PyTorch's `SyncBatchNorm` runs
on GPUs only, replaces the model's layers, and cannot leave out a share that is only a filler.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.overrides import TorchFunctionMode


def uses_batch_statistics(model: nn.Module) -> bool:
    return any(isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training for module in model.modules())


class WholeBatchNorm(TorchFunctionMode):
    """A context for one forward pass, which all processes make together. Without `counts`, this one's adds nothing."""

    def __init__(self, counts: bool) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is nn.functional.batch_norm and kwargs["training"]:
            return self._normalised(*args, **{name: value for name, value in kwargs.items() if name != "training"})
        return function(*args, **kwargs or {})

    def _normalised(
        self,
        values: Tensor,  # [share, channels, ...]
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        momentum: float,
        eps: float,
    ) -> Tensor:
        exact = values.float()
        variance, mean = (each.double() for each in torch.var_mean(exact, (0, *range(2, values.ndim)), correction=0))
        moments = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (values[:, 0].numel() * self.counts)
        count, total, squares = _Summed.apply(moments)  # Each [channels]
        mean = total / count
        variance = squares / count - mean**2
        if running_mean is not None and running_var is not None:
            with torch.no_grad():
                running_mean.lerp_(mean.float(), momentum)
                running_var.lerp_((variance * count / (count - 1).clamp(min=1)).float(), momentum)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        shape = (-1, *[1] * (values.ndim - 2))
        return torch.addcmul(shift.float().view(shape), exact, scale.float().view(shape)).to(values.dtype)


class _Summed(torch.autograd.Function):
    """The sum over all processes. Every process's loss depends on it, so its gradient is such a sum too."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        distributed.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Summed.forward(context, gradient)
