"""MNN: the labels of the memory's most similar picture and most similar text."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .config import MemeConfig, config_fields, part_config, tasks_in
from .encoders import ImageEncoder, TextEncoder, Tokens, WordCentroid, build_stock, split_tokens
from .labels import Task, task_columns
from .memory import Memory
from .modeling_base import MemeModel, MemeOutput, as_logits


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
        self.image_encoder.retrieves = True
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
        """Where memes are labelled for some tasks only, each task has the nearest among those labelled for it."""
        tokens, wanted = split_tokens(tokens)
        text_embeds, among = self.text_encoder(tokens), torch.tensor(True)
        if self.training:  # As a member of an ensemble that trains.
            among = self.memory.others("image", image_embeds) & self.memory.others("text", text_embeds)
        known = self.memory.column("labels", text_embeds.device).isfinite()  # [rows, labels]
        at_once = not torch.compiler.is_exporting() and known.all()  # A graph cannot branch on its inputs.
        parts = [slice(None)] if at_once else task_columns(tasks_in(self.config)).values()
        found = [self._vote(image_embeds, text_embeds, part, among & known[:, part].all(1)) for part in parts]
        logits, (_, cosines, rows) = as_logits(torch.cat([each[0] for each in found], dim=1)), found[0]
        states = self.text_encoder.hidden_states(tokens) if wanted else None
        return MemeOutput(logits=logits, neighbours=rows, similarities=cosines, hidden_states=states)

    def _vote(self, images: Tensor, texts: Tensor, columns: slice, among: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = self.memory.search("image", images, among=among), self.memory.search("text", texts, among=among)
        cosines, rows = (torch.cat(pair, dim=1) for pair in zip(*found, strict=True))  # [batch, 2]
        labels = self.memory.column("labels", rows.device)[rows][..., columns].nan_to_num()  # [batch, 2, labels]
        labels[:, 1] *= texts.any(-1, keepdim=True)  # A text with no known word has no neighbour.
        on_one = (labels * cosines.clamp(0, 1).unsqueeze(-1)).amax(1)
        return on_one.where(~labels.bool().all(1), 1.0), cosines, rows

    def image_vectors(self, rows: list[int]) -> Tensor:
        """The image encoder's unit vectors for these rows of the memory."""
        return self.memory.columns["image"][rows]
