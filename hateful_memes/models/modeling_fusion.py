"""Fusion: frozen image and text encoders, a small head over all of them, and a vote of the memory."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .config import MemeConfig, config_fields, part_config
from .encoders import Tokens, build_stock
from .errors import UserError
from .fusion_head import FusionHead
from .fusion_memory import added_copies, outline, vote
from .fusion_towers import ImageTower, SentenceEncoder, TextTower, sentence_tokens
from .labels import Task
from .memory import Memory
from .modeling_base import MemeModel, MemeOutput, as_logits


class FusionConfig(MemeConfig):
    """`clip` is the CLIP-like model's config, and `rank` the number of components that the head multiplies."""

    model_type = "meme_fusion"

    clip: dict | None = None
    sentence_encoder: dict | None = None
    rank: int = 1


class FusionModel(MemeModel):
    """Its neighbours are the memes that voted, nearest first. A copy of an added meme gets that meme's labels.

    In training mode, where a meme would find itself, the memory is left out.
    """

    config_class = FusionConfig
    needs_memory = False

    def __init__(
        self, config: FusionConfig, clip: PreTrainedModel | None = None, sentence: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config)
        clip = clip or build_stock(self.config.clip)
        self.image_encoder = ImageTower(clip)
        self.text_encoder = TextTower(clip)
        self.sentence_encoder = SentenceEncoder(sentence or build_stock(self.config.sentence_encoder))
        widths = [self.image_encoder.vector_width, self.text_encoder.width, *[self.sentence_encoder.width // 2] * 2]
        self.head = FusionHead(widths, config.rank, config.num_labels)
        self.memory = Memory()
        self.post_init()

    @classmethod
    def from_encoders(cls, tasks: Sequence[Task], clip: PreTrainedModel, sentence: PreTrainedModel) -> Self:
        parts = {"clip": part_config(clip.config), "sentence_encoder": part_config(sentence.config)}
        return cls(FusionConfig(**config_fields("fusion", tasks), **parts), clip, sentence)

    def _init_weights(self, module: nn.Module) -> None:
        """The head starts at zero, and the default would overwrite the towers' projections."""

    def classify(self, tokens: Tokens, image_embeds: Tensor) -> MemeOutput:
        return self.judge(self.memory_keys(tokens, image_embeds))

    def judge(self, keys: dict[str, Tensor]) -> MemeOutput:
        """All that follows the encoders. `keys` is what `memory_keys` gives."""
        joint, memory = keys["meme"], self.memory  # Read once, since an edit may swap it at any time.
        with torch.autocast(joint.device.type, enabled=False):
            if self.training:
                return MemeOutput(logits=self.head(joint))
            if not len(memory):
                return MemeOutput(logits=as_logits(self.head(joint).sigmoid()))
            picture_width = self.head.widths[0]
            votes, cosines, rows = vote(memory, joint, picture_width)
            # The vote was calibrated on the training memes, and a few added ones cannot stand in for them.
            probabilities = self.head(joint, votes if memory.first_added else None).sigmoid()
            if memory.pictures:
                is_copy, row = added_copies(memory, joint[:, picture_width:], keys["outline"], rows)
                probabilities = memory.column("labels", row.device)[row].where(is_copy[:, None], probabilities)
        return MemeOutput(logits=as_logits(probabilities), neighbours=rows, similarities=cosines)

    def memory_keys(self, tokens: Tokens, image_embeds: Tensor) -> dict[str, Tensor]:
        """The memory's columns, but for `labels`, for a batch of views."""
        if "sentence_ids" not in tokens:
            raise UserError(
                "Fusion needs sentence_ids, and found none. Use the checkpoint's processor, not its tokenizer."
            )
        sentences = self.sentence_encoder(sentence_tokens(tokens["sentence_ids"]))
        return self.keys_of(*self.split(image_embeds, self.text_encoder(tokens), sentences))

    def keys_of(self, vectors: Tensor, thumbnails: Tensor) -> dict[str, Tensor]:
        return {"meme": self.head.join(vectors), "outline": outline(thumbnails)}

    def split(self, image_embeds: Tensor, texts: Tensor, sentences: Tensor) -> tuple[Tensor, Tensor]:
        """The three encoders' outputs as the vectors that the head reads, side by side, and the thumbnails."""
        images, thumbnails = image_embeds.tensor_split([self.head.widths[0]], dim=1)
        return torch.cat([images.float(), texts.float(), sentences.float()], dim=1), thumbnails
