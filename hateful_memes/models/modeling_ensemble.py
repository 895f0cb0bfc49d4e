"""The Ensemble: for each task, the mean probability of the members that have it."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .config import MemeConfig, config_fields, part_config, tasks_in
from .encoders import Tokens, longest, split_tokens
from .errors import UserError
from .labels import Task, task_columns
from .modeling_base import MemeModel, MemeOutput, as_logits, image_encoders


class EnsembleConfig(MemeConfig):
    """Where only some members read the caption, `text_only` lists the others, whose input ends at `sep_token_id`."""

    model_type = "meme_ensemble"

    members: list[dict] | None = None
    text_only: list[int] | None = None
    sep_token_id: int | None = None


class EnsembleModel(MemeModel):
    """Its neighbours are those of the first member that has a memory, and its hidden states the first member's."""

    config_class = EnsembleConfig

    def __init__(self, config: EnsembleConfig, members: Sequence[PreTrainedModel] | None = None) -> None:
        from .registry import build_classifier

        super().__init__(config)
        self.members = nn.ModuleList(members or [build_classifier(member) for member in self.config.members])
        columns = task_columns(tasks_in(config))
        self.columns = [
            [column for task in tasks_in(member.config) for column in range(columns[task].start, columns[task].stop)]
            for member in self.members
        ]
        self.post_init()

    @classmethod
    def from_members(
        cls, members: Sequence[PreTrainedModel], text_only: Sequence[int] = (), sep_token_id: int | None = None
    ) -> Self:
        tasks: dict[str, Task] = {}
        for task in (task for member in members for task in tasks_in(member.config)):
            if tasks.setdefault(task.name, task) != task:
                raise UserError(
                    f"The members must agree on the labels of the task {task.name!r}, but one has "
                    f"{list(tasks[task.name].labels)} and another {list(task.labels)}. Train them on the same labels."
                )
        config = EnsembleConfig(
            **config_fields("ensemble", list(tasks.values())),
            members=[part_config(member.config) for member in members],
            text_only=list(text_only),
            sep_token_id=sep_token_id,
        )
        model = cls(config, members)
        thresholds = [torch.tensor([member.config.thresholds], dtype=torch.float64) for member in members]
        model.config.thresholds = model.average(thresholds)[0].tolist()
        return model

    def classify(self, tokens: Tokens, image_embeds: Tensor | None) -> MemeOutput:
        tokens, wanted = split_tokens(tokens)
        outputs, start = [], 0
        for index, member in enumerate(self.members):
            inputs = dict(self._without_caption(tokens) if index in self.config.text_only else tokens)
            if image_embeds is not None and (width := sum(encoder.width for encoder in image_encoders(member))):
                inputs["image_embeds"] = image_embeds[:, start : start + width]
                start += width
            outputs.append(member(**inputs, **(wanted if index == 0 else {})))
        found: Any = next((output for output in outputs if "neighbours" in output), {})
        return MemeOutput(
            logits=as_logits(self.average([output.logits.float().sigmoid() for output in outputs])),
            neighbours=found.get("neighbours"),
            similarities=found.get("similarities"),
            hidden_states=outputs[0].hidden_states,
        )

    def average(self, values: Sequence[Tensor]) -> Tensor:
        """Each member's `[batch, its labels]` to `[batch, labels]`."""
        total = values[0].new_zeros(values[0].shape[0], self.config.num_labels)
        votes = values[0].new_zeros(self.config.num_labels)
        for columns, value in zip(self.columns, values, strict=True):
            total[:, columns] += value
            votes[columns] += 1
        return total / votes

    def _without_caption(self, tokens: Tokens) -> Tokens:
        is_sep = (tokens["input_ids"] == self.config.sep_token_id).long()
        mask = tokens["attention_mask"] * (is_sep.cumsum(1) - is_sep == 0)
        length = longest(mask)
        return {name: values[:, :length] for name, values in {**tokens, "attention_mask": mask}.items()}
