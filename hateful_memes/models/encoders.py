"""The text and image encoders that the models are built from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import CONFIG_MAPPING, AutoModel, PreTrainedConfig, PreTrainedModel

from .errors import UserError

Tokens = Mapping[str, Tensor]  # input_ids, attention_mask and perhaps token_type_ids, each [batch, length]

# Weights only: nothing is unpickled, and no compiled kernel is fetched from the Hub when the model moves to a GPU.
WEIGHTS_ONLY = {"use_safetensors": True, "use_kernels": False}


def split_tokens(inputs: Mapping[str, Any]) -> tuple[dict[str, Tensor], dict[str, bool]]:
    """What `classify` is given, as the tokens and the request for hidden states, which is empty if there is none."""
    tokens = dict(inputs)
    return tokens, {"output_hidden_states": True} if tokens.pop("output_hidden_states", False) else {}


def build_stock(config: dict[str, Any], auto_class: Any = AutoModel) -> PreTrainedModel:
    """An untrained Transformers model from a nested config."""
    config_class, fields = CONFIG_MAPPING[config["model_type"]], deepcopy(config)
    # For its log, `from_dict` builds each sub-config's defaults, and SigLIP's warn of their own token ids.
    parsed = config_class(**fields) if config_class.sub_configs else config_class.from_dict(fields)
    return auto_class.from_config(without_side_files(parsed), trust_remote_code=False)


def without_side_files(config: PreTrainedConfig) -> PreTrainedConfig:
    """Refuse a config that would have timm fetch or unpickle a file of its choosing."""
    arguments = getattr(config, "model_args", None) or {}
    named = [name for name in arguments if name.startswith(("checkpoint", "pretrained"))]
    if named or ":" in getattr(config, "architecture", ""):
        raise UserError(
            f"The image encoder's config points to another file ({named or config.architecture}), which is never read. "
            "Remove that entry."
        )
    return config


def is_encoder(module: nn.Module) -> bool:
    """Whether this is a pretrained model that holds no other, as a classifier would."""
    inside = [inner for inner in module.modules() if isinstance(inner, PreTrainedModel)]
    return inside == [module]


def longest(mask: Tensor) -> int | None:
    """Where a `[batch, length]` mask can be cut. A traced graph cuts nothing: its shapes cannot depend on values."""
    return None if torch.compiler.is_exporting() else int(mask.sum(1).max())


def compute_only_cls(encoder: PreTrainedModel) -> None:
    """Where only `[CLS]` is read, spare the other tokens the last feed-forward layer. The result is the same."""
    if encoder.config.model_type in ("bert", "roberta", "xlm-roberta", "electra"):
        encoder.encoder.layer[-1].attention.register_forward_hook(_keep_first_token, with_kwargs=True)


def _keep_first_token(module: nn.Module, args: tuple, options: dict[str, Any], outputs: tuple) -> tuple:
    return outputs if options.get("output_hidden_states") else (outputs[0][:, :1], *outputs[1:])


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """cuDNN would round fp32 convolutions to TF32, and a GPU's scores would then differ from a CPU's."""
    # `cudnn.flags` reads the older `allow_tf32`, which raises once anything has set `fp32_precision`, as `Trainer` may.
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


class Frozen(nn.Module):
    """An encoder that never trains. It stays in eval mode, or BatchNorm would drift and dropout blur its output."""

    width: int
    retrieves = False  # Whether one nearest neighbour is picked by its output, which a rounding error could change.

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def hidden_states(self, tokens: Tokens) -> tuple[Tensor, ...]:
        """Of an encoder of text: the embeddings, then each layer's output."""
        return self.encoder(**tokens, output_hidden_states=True).hidden_states


class ImageEncoder(Frozen):
    """`[batch, 3, height, width]` pixels to a timm model's pooled `[batch, width]`."""

    def __init__(self, encoder: PreTrainedModel) -> None:
        super().__init__(encoder)
        self.width = encoder.timm_model.head_hidden_size

    def forward(self, pixel_values: Tensor) -> Tensor:
        with exact_convolutions():
            return self.encoder(pixel_values.contiguous(memory_format=torch.channels_last)).pooler_output


class TextEncoder(Frozen):
    """Tokens to the last hidden `[CLS]`, `[batch, width]`."""

    retrieves = True

    def __init__(self, encoder: PreTrainedModel) -> None:
        super().__init__(encoder)
        self.width = encoder.config.hidden_size
        compute_only_cls(encoder)
        if hasattr(encoder, "pooler"):  # It is not used, and some classifiers' encoders come without one.
            encoder.pooler = None

    def forward(self, tokens: Tokens) -> Tensor:
        return self.encoder(**tokens).last_hidden_state[:, 0]


class WordCentroid(Frozen):
    """Tokens to the mean vector of the known words, `[batch, width]`. Other tokens have a vector of zeros."""

    retrieves = True

    def __init__(self, vectors: nn.Embedding) -> None:
        super().__init__(vectors)
        self.width = vectors.embedding_dim

    def forward(self, tokens: Tokens) -> Tensor:
        vectors = self.encoder(tokens["input_ids"])  # [batch, length, width]
        return vectors.sum(1) / vectors.any(-1).sum(1, keepdim=True).clamp(min=1)

    def hidden_states(self, tokens: Tokens) -> tuple[Tensor, ...]:
        return (self.encoder(tokens["input_ids"]),)
