"""How the user wants data to be read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from hateful_memes.models.errors import UserError

PathName = str | os.PathLike[str]
SCHEMES = ("official", "paper", "grouped")
COLUMN_OPTIONS = ("text_column", "image_column", "split_column")


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `load_memes`, and the data options of every command.

    A column that is None is looked for. With "", no column is taken but one with the usual name, and none for splits.
    """

    task: Sequence[str] = ()
    split: str = "official"
    split_seed: int = 0
    split_column: str | None = None
    image_dir: PathName | None = None
    captions: PathName | None = None
    text_column: str | None = None
    image_column: str | None = None
    label_columns: Sequence[str] = ()
    empty_label: str | Sequence[str] | None = None
    skip_missing: bool = False

    def __post_init__(self) -> None:
        if self.split not in SCHEMES:
            raise UserError(f"Expected the split to be one of {', '.join(SCHEMES)}, but found {self.split!r}.")
        if not 0 <= self.split_seed < 2**32:
            raise UserError(f"Expected a split seed from 0 to {2**32 - 1}, but found {self.split_seed}.")
        object.__setattr__(self, "label_columns", column_names(self.label_columns))
        object.__setattr__(self, "task", column_names(self.task))

    @property
    def named_columns(self) -> tuple[str, ...]:
        named = (*(getattr(self, option) for option in COLUMN_OPTIONS), *self.label_columns)
        return column_names([name for name in named if name])

    @property
    def empty_labels(self) -> tuple[str, ...]:
        return (self.empty_label,) if isinstance(self.empty_label, str) else tuple(self.empty_label or ())


def column_name(name: object) -> str:
    """Column names count in any case and with any padding."""
    return str(name).strip().lower()


def column_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return tuple(map(column_name, [names] if isinstance(names, str) else names or ()))
