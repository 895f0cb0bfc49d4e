"""Which split the name of a file, a folder or a sheet stands for, or the value in a column."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")

_EXACT = re.compile(r"(train|val|valid|validation|(?:dev|test)(?:_\w+)?)(?:-\d{5}-of-\d{5}(?:-\w+)?)?")
# The keywords of `datasets`, which takes too long to import for them. Here `dev` is held out, as it is in WOAH.
_KEYWORDS = {
    "train": "train|training",
    "validation": "val|valid|validation",
    "dev": "dev|development",
    "test": "test|testing|eval|evaluation|hold[-_ ]?out|held[-_ ]?out",
}


def exact_split(name: str) -> str | None:
    """The split of a name such as `train`, `dev_seen` or `test-00000-of-00002`."""
    match = _EXACT.fullmatch(name.strip().lower())
    return match and ("validation" if match[1] == "valid" else match[1])


@lru_cache(maxsize=256)
def split_in(name: str, alone: bool = False) -> str | None:
    """The one split that a name such as `Training_set` or `memes.test.v2` mentions. If `alone`, it says no more."""
    search = re.fullmatch if alone else re.search
    patterns = {split: rf"(?<![a-z])({words})([-_ ]?(set|data))?(?![a-z])" for split, words in _KEYWORDS.items()}
    found = [split for split, pattern in patterns.items() if search(pattern, name.strip().lower())]
    return found[0] if len(found) == 1 else None


def split_named(value: object) -> str | None:
    return (split_in(value, alone=True) or exact_split(value)) if isinstance(value, str) else None


def in_order(splits: Mapping[str, Value]) -> dict[str, Value]:
    order = ["tra", "val", "dev", "tes"]
    return {name: splits[name] for name in sorted(splits, key=lambda name: (order.index(name[:3]), name))}
