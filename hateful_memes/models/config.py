"""What every checkpoint's config records, whether its model is a stock classifier or one of ours."""

from collections.abc import Sequence
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from .errors import UserError
from .labels import Task, label_names, tasks_from_json, tasks_to_json

FORMAT_VERSION = 2
FINGERPRINT = "weights_fingerprints"  # The entry that says which weights the thresholds and the record are about.


def config_fields(system: str, tasks: Sequence[Task]) -> dict[str, Any]:
    """The config entries that make a sequence classifier a meme classifier."""
    names = label_names(tasks)
    return {
        "format_version": FORMAT_VERSION,
        "system": system,
        "tasks": tasks_to_json(tasks),
        "thresholds": [0.5] * len(names),
        "rescaling": None,
        "id2label": dict(enumerate(names)),
        "label2id": {name: index for index, name in enumerate(names)},
        "problem_type": "multi_label_classification",
    }


def tasks_in(config: PreTrainedConfig) -> list[Task]:
    return tasks_from_json(config.tasks)


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"This checkpoint has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade hateful-memes."
        )


def part_config(config: PreTrainedConfig) -> dict[str, Any]:
    """A config as it is nested in another: without its local path, and with dtype and code left to the whole."""
    dropped = {"_name_or_path", "dtype", "auto_map", "custom_pipelines", "transformers_version", "run", FINGERPRINT}
    return {key: value for key, value in config.to_dict().items() if key not in dropped}


class MemeConfig(PreTrainedConfig):
    """`thresholds` has one value per label. `run` is the record of the training run, from which the card is made.

    `rescaling` is a slope and a bias for each label's logit, `[2, labels]`, as `calibrate` fitted them.
    """

    # `Trainer` then predicts the logits alone.
    keys_to_ignore_at_inference: ClassVar = ["neighbours", "similarities", "hidden_states"]

    format_version: int = FORMAT_VERSION
    system: str | None = None
    tasks: list[dict] | None = None
    thresholds: list[float] | None = None
    rescaling: list[list[float]] | None = None
    run: dict | None = None
    pad_token_id: int | None = None  # `Trainer` compares it with the tokenizer's.

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version)
        super().__post_init__(**kwargs)

    def get_text_config(self, *args: Any, **kwargs: Any) -> PreTrainedConfig:
        """Transformers would take a `text_encoder` for a config, but the parts here are plain dicts."""
        return self
