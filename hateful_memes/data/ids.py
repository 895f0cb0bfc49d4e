"""When two ids name the same meme."""

import re
from collections.abc import Iterable
from typing import Generic, TypeVar

Value = TypeVar("Value")


def written_id(id: object) -> str:
    """pandas writes the id 5429 as 5429.0 once its column has a gap."""
    return re.sub(r"^(\d+)\.0+$", r"\1", str(id).strip())


def canonical_id(id: object) -> str:
    """The id without leading zeros if it is all digits: Meta's releases write one meme as 5429 and as "05429".

    This is for matching one file with another. It is never written out, and within one file "007" and "7" may be two
    memes, which `IdIndex` keeps apart.
    """
    text = written_id(id)
    return (text.lstrip("0") or "0") if text.isascii() and text.isdigit() else text


class IdIndex(Generic[Value]):
    """Values by id. The id as written wins; other zero padding matches only where it can mean one thing."""

    def __init__(self, items: Iterable[tuple[object, Value]]) -> None:
        self._spellings: dict[str, dict[str, Value]] = {}
        for id, value in items:
            self._spellings.setdefault(canonical_id(id), {})[written_id(id)] = value

    def get(self, id: object) -> Value | None:
        spellings = self._spellings.get(canonical_id(id), {})
        return next(iter(spellings.values())) if len(spellings) == 1 else spellings.get(written_id(id))
