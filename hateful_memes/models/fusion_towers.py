"""Fusion's frozen encoders: the towers of a CLIP-like model, and a sentence encoder."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from .encoders import Frozen, Tokens, exact_convolutions
from .preparation import NO_SENTENCE_TOKEN


def reads_padding(clip: PreTrainedConfig) -> bool:
    """SigLIP was trained on whole, unmasked windows, and pools the last position, which is usually padding."""
    return clip.model_type.startswith("siglip")


class ImageTower(Frozen):
    """`[batch, 3, height, width]` pixels to `[batch, width]`."""

    def __init__(self, clip: PreTrainedModel) -> None:
        super().__init__(clip.vision_model)
        self.projection = getattr(clip, "visual_projection", nn.Identity()).requires_grad_(False)
        self.width = getattr(self.projection, "out_features", None) or clip.config.vision_config.hidden_size

    def forward(self, pixel_values: Tensor) -> Tensor:
        with exact_convolutions():
            return self.projection(self.encoder(pixel_values=pixel_values).pooler_output).float()


class TextTower(Frozen):
    """One window of tokens to `[batch, width]`, in the space that the towers share."""

    def __init__(self, clip: PreTrainedModel) -> None:
        super().__init__(clip.text_model)
        self.projection = getattr(clip, "text_projection", nn.Identity()).requires_grad_(False)
        self.width = getattr(self.projection, "out_features", None) or clip.config.text_config.projection_size
        self.reads_padding = reads_padding(clip.config)

    def forward(self, tokens: Tokens) -> Tensor:
        mask = None if self.reads_padding else tokens["attention_mask"]
        encoded = self.encoder(input_ids=tokens["input_ids"], attention_mask=mask)
        return self.projection(encoded.get("pooler_output", encoded.last_hidden_state[:, 0]))


class SentenceEncoder(Frozen):
    """Tokens to `[batch, width]`: their pooled state in the middle layer, then in the last.

    The last layer says what a text is about. The middle one still knows how it is worded.
    """

    def __init__(self, encoder: PreTrainedModel, pooling: str = "mean") -> None:
        super().__init__(encoder)
        self.width, self.pooling = 2 * encoder.config.hidden_size, pooling
        if hasattr(encoder, "pooler"):
            encoder.pooler = None

    def forward(self, tokens: Tokens) -> Tensor:
        mask = tokens["attention_mask"]
        layers = self.encoder(tokens["input_ids"], attention_mask=mask, output_hidden_states=True).hidden_states
        states = torch.cat([layers[len(layers) // 2], layers[-1]], dim=-1).float()  # [batch, length, width]
        if self.pooling == "cls":
            return states[:, 0]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def sentence_tokens(sentence_ids: Tensor) -> Tokens:
    """The processor's `[batch, length]` `sentence_ids` as the sentence encoder reads them."""
    return {"input_ids": sentence_ids.clamp(min=0), "attention_mask": (sentence_ids != NO_SENTENCE_TOKEN).long()}
