"""Where a data set came from, and how it was read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from hateful_memes.data.options import ReadOptions

# Joined data says where each meme is from, and which id it had there.
SOURCE_COLUMN, SOURCE_ID_COLUMN = "data_source", "data_source_id"


@dataclass(frozen=True)
class Origin:
    """What a checkpoint records about its data. It is safe to publish: `name` is a base name or a Hub id."""

    name: str = "unnamed data"
    split: str = "official"
    split_seed: int = 0
    label_version: str | None = None
    skipped: int = 0  # Memes left out of all splits together for want of an image.
    is_woah: bool = False  # The shared task's own annotations, so published figures compare.
    validation_from_train: bool = False
    has_ids: bool = True  # Or else the ids are row numbers.
    text_column: str | None = None
    image_column: str | None = None
    split_column: str | None = None
    label_columns: tuple[str, ...] = ()
    empty_label: str | Sequence[str] | None = None
    sources: tuple["Origin", ...] = ()  # Of data that was joined from several.

    def __post_init__(self) -> None:
        object.__setattr__(self, "label_columns", tuple(self.label_columns))  # JSON gives a list.
        sources = (source if isinstance(source, Origin) else Origin.from_json(source) for source in self.sources)
        object.__setattr__(self, "sources", tuple(sources))

    def read_with(self, options: ReadOptions) -> "Origin":
        """With those of the options that a checkpoint records. Paths are not among them."""
        return Origin.from_json(asdict(self) | asdict(options))

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Origin":
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})
