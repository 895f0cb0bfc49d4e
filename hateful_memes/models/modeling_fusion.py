"""Fusion: frozen image and text encoders, a small head over all of them, and a vote of the memory."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from .config import MemeConfig, config_fields, part_config
from .encoders import Tokens, build_stock, split_tokens
from .errors import UserError
from .fusion_head import FusionHead
from .fusion_memory import vote
from .fusion_towers import ImageTower, SentenceEncoder, TextTower, sentence_tokens
from .labels import Task
from .memory import Memory
from .modeling_base import MemeModel, MemeOutput, as_logits


class FusionConfig(MemeConfig):
    """`clip` is the CLIP-like model's config, and `rank` the number of components that the head multiplies.

    Checkpoints of format 1 have that model's `text_tower` too. `pooling` is the sentence encoder's, `mean` or `cls`.
    """

    model_type = "meme_fusion"

    clip: dict | None = None
    text_tower: bool = True
    sentence_encoder: dict | None = None
    pooling: str = "mean"
    picture_optional: bool = False
    rank: int = 1


class FusionModel(MemeModel):
    """Its neighbours are the memes that voted, nearest first. Its hidden states are the sentence encoder's.

    In training mode a meme does not vote on itself, and half of the memes are scored without the vote, so that the
    head goes on working without its memory too.
    """

    config_class = FusionConfig
    needs_memory = False
    editable_memory = True

    def __init__(
        self, config: FusionConfig, clip: PreTrainedModel | None = None, sentence: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config)
        clip = clip or build_stock(self.config.clip)
        self.image_encoder = ImageTower(clip)
        self.text_encoder = TextTower(clip) if config.text_tower else None
        self.sentence_encoder = SentenceEncoder(sentence or build_stock(self.config.sentence_encoder), config.pooling)
        tower = [self.text_encoder.width] if self.text_encoder else []
        widths = [self.image_encoder.width, *tower, *[self.sentence_encoder.width // 2] * 2]
        self.head = FusionHead(widths, config.rank, config.num_labels)
        self.memory = Memory()
        self.post_init()

    @classmethod
    def from_encoders(
        cls, tasks: Sequence[Task], clip: PreTrainedModel, sentence: PreTrainedModel, pooling: str
    ) -> Self:
        parts = {"clip": part_config(clip.config), "sentence_encoder": part_config(sentence.config)}
        config = FusionConfig(**config_fields("fusion", tasks), **parts, text_tower=False, pooling=pooling, rank=0)
        return cls(config, clip, sentence)

    def _init_weights(self, module: nn.Module) -> None:
        """The head starts at zero, and the default would overwrite the towers' projections."""

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        pixel_values: Tensor | None = None,
        image_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        sentence_ids: Tensor | None = None,
        has_picture: Tensor | None = None,
        **more: Any,
    ) -> MemeOutput:
        """Beside a text tower, the sentence encoder has tokens of its own, `sentence_ids`.

        In a batch where only some memes have a picture, `has_picture`, `[batch]`, says which.
        """
        if pixel_values is None and image_embeds is None and self.config.picture_optional:
            image_embeds = torch.zeros(len(input_ids), self.image_encoder.width, device=input_ids.device)
        elif has_picture is not None:
            image_embeds = self.image_encoder(pixel_values) * has_picture[:, None]
        more["sentence_ids"] = sentence_ids
        return super().forward(input_ids, attention_mask, token_type_ids, pixel_values, image_embeds, labels, **more)

    def classify(self, tokens: Tokens, image_embeds: Tensor) -> MemeOutput:
        tokens, wanted = split_tokens(tokens)
        joint = self.head.join(torch.cat([each.float() for each in (image_embeds, *self._texts(tokens))], dim=1))
        memory = self.memory  # Read once, since an edit may swap it at any time.
        votes = cosines = rows = None
        with torch.autocast(joint.device.type, enabled=False):
            if memory.first_added:
                among = memory.others("meme", joint) if self.training else None
                votes, cosines, rows = vote(memory, joint, self.head.widths[0], among=among)
            logits = self.head(joint, votes)
            if self.training:
                logits = logits.where(torch.rand_like(logits[:, :1]) < 0.5, self.head(joint))
            else:
                logits = as_logits(logits.sigmoid())
        states = self.sentence_encoder.hidden_states(self._sentence(tokens)) if wanted else None
        return MemeOutput(logits=logits, neighbours=rows, similarities=cosines, hidden_states=states)

    def _texts(self, tokens: Tokens) -> list[Tensor]:
        tower = [self.text_encoder(tokens)] if self.text_encoder else []
        return [*tower, self.sentence_encoder(self._sentence(tokens))]

    def _sentence(self, tokens: Tokens) -> Tokens:
        if self.text_encoder is None:
            return tokens
        if "sentence_ids" not in tokens:
            raise UserError("This Fusion needs sentence_ids, and found none. Use its processor, not its tokenizer.")
        return sentence_tokens(tokens["sentence_ids"])

    def image_vectors(self, rows: list[int]) -> Tensor:
        """The image tower's unit vectors for rows of the memory, which has their directions from the centre."""
        width = self.head.widths[0]
        centre, directions = (
            self.head.centre[:width].float().cpu(),
            normalize(self.memory.columns["meme"][rows, :width]),
        )
        along = directions @ centre
        return centre + directions * ((along**2 + 1 - centre @ centre).sqrt() - along)[:, None]
