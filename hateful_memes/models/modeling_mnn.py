"""MNN: the labels of the memory's most similar picture and most similar text."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from .config import MemeConfig, config_fields, part_config
from .encoders import ImageEncoder, TextEncoder, Tokens, WordCentroid, build_stock
from .labels import Task
from .memory import Memory
from .modeling_base import MemeModel, MemeOutput, as_logits

COPY_MARGIN = 0.002  # An added meme this close in cosine to the best match counts as a copy of it, and outranks it.


class MnnConfig(MemeConfig):
    """MNN:BERT has a `text_encoder`; MNN:base has `word_vectors`, the shape of their table."""

    model_type = "meme_mnn"

    text_encoder: dict | None = None
    word_vectors: list[int] | None = None
    image_encoder: dict | None = None


class MnnModel(MemeModel):
    """Its two neighbours are the nearest picture, then the nearest text."""

    config_class = MnnConfig
    editable_memory = True

    def __init__(self, config: MnnConfig, text: nn.Module | None = None, image: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.text_encoder: WordCentroid | TextEncoder
        if config.word_vectors:
            self.text_encoder = WordCentroid(text or nn.Embedding(*self.config.word_vectors))  # type: ignore[arg-type]
        else:
            self.text_encoder = TextEncoder(text or build_stock(self.config.text_encoder))
        self.image_encoder = ImageEncoder(image or build_stock(self.config.image_encoder))
        self.memory = Memory()
        self.post_init()

    @classmethod
    def from_encoders(cls, tasks: Sequence[Task], text: nn.Embedding | PreTrainedModel, image: PreTrainedModel) -> Self:
        if isinstance(text, nn.Embedding):
            fields = {**config_fields("mnn-base", tasks), "word_vectors": list(text.weight.shape)}
        else:
            fields = {**config_fields("mnn-bert", tasks), "text_encoder": part_config(text.config)}
        return cls(MnnConfig(**fields, image_encoder=part_config(image.config)), text, image)

    def _init_weights(self, module: nn.Module) -> None:
        """MNN has no weights of its own, and the default would overwrite the word vectors."""

    def classify(self, tokens: Tokens, image_embeds: Tensor) -> MemeOutput:
        text_embeds = self.text_encoder(tokens)
        found = self._nearest("image", image_embeds), self._nearest("text", text_embeds)
        cosines, rows = (torch.cat(pair, dim=1) for pair in zip(*found, strict=True))  # [batch, 2]
        labels = self.memory.column("labels", rows.device)[rows]  # [batch, 2, labels]
        labels[:, 1] *= text_embeds.any(-1, keepdim=True)  # A text with no known word has no neighbour.
        on_one = (labels * cosines.clamp(0, 1).unsqueeze(-1)).amax(1)
        return MemeOutput(
            logits=as_logits(on_one.where(~labels.bool().all(1), 1.0)), neighbours=rows, similarities=cosines
        )

    def memory_keys(self, tokens: Tokens, image_embeds: Tensor) -> dict[str, Tensor]:
        """The memory's columns, but for `labels`, for a batch of views."""
        return {"text": normalize(self.text_encoder(tokens).float()), "image": normalize(image_embeds.float())}

    def _nearest(self, column: str, queries: Tensor) -> tuple[Tensor, Tensor]:
        cosine, row = self.memory.search(column, queries)
        if self.memory.first_added == len(self.memory):
            return cosine, row
        newest_first = self.memory.similarities(column, queries, slice(self.memory.first_added, None)).flip(1)
        is_copy, age = (newest_first >= cosine - COPY_MARGIN).max(1, keepdim=True)
        return newest_first.gather(1, age).where(is_copy, cosine), (len(self.memory) - 1 - age).where(is_copy, row)
