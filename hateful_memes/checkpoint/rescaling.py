"""Make a change of slope and bias part of a model, so that everything that takes its logits sees it."""

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedModel

from hateful_memes.models.config import FORMAT_VERSION
from hateful_memes.models.errors import UserError
from hateful_memes.models.modeling_base import MemeModel


@torch.no_grad()
def rescale(model: PreTrainedModel, rescaling: np.ndarray) -> None:
    """From now on, each logit is `slope * logit + bias`. `rescaling` is those two, `[2, labels]`."""
    slope, bias = torch.from_numpy(rescaling)
    if isinstance(model, MemeModel):  # Not all of ours end in a linear layer, so their `forward` applies it.
        earlier_slope, earlier_bias = torch.tensor(model.config.rescaling or [[1], [0]], dtype=torch.float64)
        model.config.rescaling = [(slope * earlier_slope).tolist(), (slope * earlier_bias + bias).tolist()]
        model.config.format_version = FORMAT_VERSION  # An older release would ignore it without a word.
        return
    last = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
    if last.out_features != len(slope) or last.bias is None:
        raise UserError(
            f"Expected a classifier that ends in a linear layer with a bias, but {type(model).__name__} does not, so "
            "it cannot be calibrated. Train with another --text-model."
        )
    last.weight.copy_(slope[:, None] * last.weight)
    last.bias.copy_(slope * last.bias + bias)
