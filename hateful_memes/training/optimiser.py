"""Setting a model up for a recipe: what trains, how fast, and where its head starts."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from hateful_memes.models.encoders import is_encoder
from hateful_memes.training.recipes import Recipe

BASE_WIDTH = 768


def suited_to(model: nn.Module, recipe: Recipe) -> Recipe:
    """The recipe with the learning rate for the width of the model's text encoder."""
    configs = [encoder.config for encoder in filter(is_encoder, model.modules())]
    is_narrow = any(getattr(config, "hidden_size", BASE_WIDTH) < BASE_WIDTH for config in configs)
    return replace(recipe, learning_rate=recipe.narrow_learning_rate) if is_narrow else recipe


def freeze_lower_layers(model: nn.Module, share: float) -> None:
    for encoder in filter(is_encoder, model.modules()):
        parameters = list(encoder.parameters())
        for parameter in parameters[: round(share * len(parameters))]:
            parameter.requires_grad_(False)


def start_at_priors(model: nn.Module, gold: np.ndarray) -> None:
    """Start the last layer at each label's prevalence, so that the first steps need not learn how rare it is."""
    if (layer := label_layer(model, gold.shape[1])) and layer.bias is not None:
        with torch.no_grad():
            layer.bias.copy_(prior_logits(gold))


def label_layer(model: nn.Module, labels: int) -> nn.Linear | None:
    """The last linear layer that trains, if it has an output for each label."""
    layers = [module for module in model.modules() if isinstance(module, nn.Linear) and module.weight.requires_grad]
    return layers[-1] if layers and layers[-1].out_features == labels else None


def prior_logits(gold: np.ndarray) -> torch.Tensor:
    """The logit of each label's share of the memes that are labelled for it."""
    return torch.logit(torch.from_numpy((np.nansum(gold, 0) + 0.5) / (np.isfinite(gold).sum(0) + 1))).float()


def build_optimiser(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Fused AdamW. Each group's `speed` multiplies the learning rate; biases and norms have no weight decay."""
    pretrained = {parameter for encoder in filter(is_encoder, model.modules()) for parameter in encoder.parameters()}
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            speed = 1.0 if parameter in pretrained else recipe.head_speed
            groups.setdefault((speed, recipe.weight_decay * (parameter.ndim > 1)), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": params, "speed": speed, "weight_decay": decay} for (speed, decay), params in groups.items()],
        fused=True,
    )


def set_learning_rate(optimiser: torch.optim.Optimizer, recipe: Recipe, step: int, steps: int) -> None:
    rate = recipe.learning_rate
    if recipe.warmup is not None:
        warm = max(1, round(recipe.warmup * steps))
        rate *= min((step + 1) / warm, (steps - step) / max(1, steps - warm))
    for group in optimiser.param_groups:
        group["lr"] = rate * group["speed"]
