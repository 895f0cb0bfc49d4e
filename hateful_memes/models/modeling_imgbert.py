"""ImgBERT: the text's `[CLS]` and the picture's embedding, joined, into a linear layer."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .config import MemeConfig, config_fields, part_config
from .encoders import ImageEncoder, Tokens, build_stock, compute_only_cls
from .labels import Task
from .modeling_base import MemeModel, MemeOutput


class ImgBertConfig(MemeConfig):
    model_type = "meme_imgbert"

    text_encoder: dict | None = None
    image_encoder: dict | None = None
    dropout: float = 0.2


class ImgBertModel(MemeModel):
    config_class = ImgBertConfig

    def __init__(
        self, config: ImgBertConfig, text: PreTrainedModel | None = None, image: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config)
        self.text_encoder = text or build_stock(self.config.text_encoder)
        compute_only_cls(self.text_encoder)
        self.image_encoder = ImageEncoder(image or build_stock(self.config.image_encoder))
        width = self.text_encoder.config.hidden_size
        self.dropout = nn.Dropout(config.dropout)
        self.image_projection = nn.Linear(self.image_encoder.width, width)
        self.classifier = nn.Linear(2 * width, config.num_labels)
        self.post_init()

    @classmethod
    def from_encoders(cls, tasks: Sequence[Task], text: PreTrainedModel, image: PreTrainedModel) -> Self:
        parts = {"text_encoder": part_config(text.config), "image_encoder": part_config(image.config)}
        return cls(ImgBertConfig(**config_fields("imgbert", tasks), **parts), text, image)

    def classify(self, tokens: Tokens, image_embeds: Tensor) -> MemeOutput:
        encoded = self.text_encoder(**tokens)
        text = encoded.get("pooler_output", encoded.last_hidden_state[:, 0])  # [batch, width]
        image = self.image_projection(image_embeds.to(self.classifier.weight.dtype))  # [batch, width]
        logits = self.classifier(torch.cat([self.dropout(text), image], dim=-1))
        return MemeOutput(logits=logits, hidden_states=encoded.hidden_states)
