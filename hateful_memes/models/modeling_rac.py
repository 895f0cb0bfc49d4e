"""TxtRAC and Txt+Img RAC: a classifier that reads the meme's text, then the most similar text in the memory."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from transformers import PreTrainedModel

from .config import MemeConfig, config_fields, part_config
from .encoders import TextEncoder, Tokens, build_stock, longest, split_tokens
from .labels import Task
from .memory import Memory
from .modeling_base import MemeModel, MemeOutput, image_encoders

NO_TOKEN = -1  # Pads the memory's `tokens` column.


class RacConfig(MemeConfig):
    """`retrieved_type` is the token type that the tokenizer gives to the second text of a pair."""

    model_type = "meme_rac"

    retriever: dict | None = None
    classifier: dict | None = None
    retrieved_type: int = 1
    pad_token_id: int = 0


class RacModel(MemeModel):
    """`forward` also takes `neighbours`, `[batch, 1]` rows of the memory, to use in place of its own search.

    In training mode its own search passes over identical texts, so that a meme never retrieves itself.
    Its hidden states are the classifier's, of the text followed by the retrieved one.
    """

    config_class = RacConfig

    def __init__(
        self, config: RacConfig, retriever: PreTrainedModel | None = None, classifier: PreTrainedModel | None = None
    ) -> None:
        from .registry import build_classifier

        super().__init__(config)
        self.text_encoder = TextEncoder(retriever or build_stock(self.config.retriever))
        self.classifier = classifier or build_classifier(self.config.classifier)
        self.memory = Memory()
        self.post_init()

    @classmethod
    def from_parts(
        cls, tasks: Sequence[Task], retriever: PreTrainedModel, classifier: PreTrainedModel, **token_fields: int
    ) -> Self:
        fields = config_fields("txtimgrac" if image_encoders(classifier) else "txtrac", tasks)
        parts = {"retriever": part_config(retriever.config), "classifier": part_config(classifier.config)}
        return cls(RacConfig(**fields, **parts, **token_fields), retriever, classifier)

    def classify(self, tokens: Tokens, image_embeds: Tensor | None) -> MemeOutput:
        tokens, wanted = split_tokens(tokens)
        cosines, rows = None, tokens.pop("neighbours", None)
        if rows is None and self.training:
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):  # Rounded, it could miss itself.
                text = self.text_encoder(tokens)
            cosines, rows = self.memory.search("text", text, among=self.memory.others("text", text))
        elif rows is None:
            cosines, rows = self.memory.search("text", self.text_encoder(tokens))
        joined = self._join(tokens, self.memory.column("tokens", rows.device)[rows[:, 0]].long())
        pictures = {} if image_embeds is None else {"image_embeds": image_embeds}
        output = self.classifier(**joined, **pictures, **wanted)
        return MemeOutput(
            logits=output.logits, neighbours=rows, similarities=cosines, hidden_states=output.hidden_states
        )

    def _join(self, tokens: Tokens, retrieved: Tensor) -> Tokens:
        """Append the retrieved tokens to each text, and move the padding from between them to the end."""
        second = {
            "input_ids": retrieved.masked_fill(retrieved == NO_TOKEN, self.config.pad_token_id),
            "attention_mask": (retrieved != NO_TOKEN).long(),
            "token_type_ids": torch.full_like(retrieved, self.config.retrieved_type),
        }
        both = {name: torch.cat([values, second[name]], dim=1) for name, values in tokens.items()}
        mask = both["attention_mask"]
        order = mask.argsort(dim=1, descending=True, stable=True)[:, : longest(mask)]
        return {name: values.gather(1, order) for name, values in both.items()}
