"""Names of data sets and encoders that can be told apart, both in a table and on disk."""

import re
from collections.abc import Sequence


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name)


def distinct(names: Sequence[str]) -> list[str]:
    """Names that some file system would take for the same gain their position, as in `train.csv-2`."""
    keys = [folder_name(name).casefold() for name in names]
    if len(set(keys)) == len(keys):
        return list(names)
    return distinct([name + f"-{row + 1}" * (keys.count(keys[row]) > 1) for row, name in enumerate(names)])
