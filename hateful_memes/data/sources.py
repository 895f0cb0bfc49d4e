"""From what a user gives as DATA to the table files of each split."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

from hateful_memes.data import woah
from hateful_memes.data.archives import ARCHIVE_SUFFIXES, is_archive, unpack
from hateful_memes.data.tables import TABLE_SUFFIXES, is_table
from hateful_memes.models.errors import UserError

log = logging.getLogger(__name__)

_SPLIT_FILE = re.compile(r"(train|val|valid|validation|(?:dev|test)(?:_\w+)?)(-\d{5}-of-\d{5}(?:-\w+)?)?")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_DEEPEST = 3  # Enough for a wrapping folder, `data/` and a folder per split.
_WHERE_FROM = (
    "The Hateful Memes data comes from Meta, under its licence: give the zip or folder that you got there. "
    "`woah` downloads the public texts and labels, and `hateful-memes demo` needs no data."
)


@dataclass(frozen=True)
class Source:
    """`name` is safe to publish. Tables that somebody else packed are `confined`: their images lie within `root`."""

    name: str
    root: Path
    tables: dict[str, list[Path]]
    confined: bool = False


def locate(data: str | os.PathLike[str]) -> Source:
    """Find the tables of a folder, an archive, a table file, a Hub dataset id or `woah`. Local paths come first."""
    path = Path(os.path.abspath(Path(data).expanduser()))  # noqa: PTH100 (resolving links would lose the name)
    if path.is_dir():
        return Source(path.name, path, _find_tables(path, data))
    if is_archive(path):
        folder = unpack(path)
        return Source(path.name, folder, _find_tables(folder, data), confined=True)
    if path.exists():
        return Source(path.name, path.parent, {"train": [path]})
    if data == "woah":
        folder = woah.download()
        return Source("woah", folder, _find_tables(folder, data), confined=True)
    names_a_file = path.name.lower().endswith((*TABLE_SUFFIXES, *ARCHIVE_SUFFIXES))
    if isinstance(data, str) and _HUB_ID.fullmatch(data) and not names_a_file:
        folder = _download_repository(data)
        return Source(data, folder, _find_tables(folder, data), confined=True)
    raise UserError(
        f"Expected a folder, a zip, a table file, a Hub dataset id or `woah`, but {data} does not exist. {_WHERE_FROM}"
    )


def visible(folder: Path) -> list[Path]:
    """What a folder holds, in order, less hidden files and those that macOS and Excel leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "~$")))


def _download_repository(repo: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    try:
        return Path(snapshot_download(repo, repo_type="dataset"))
    except (OSError, HFValidationError) as error:
        raise UserError(
            f"{repo} is not a local path, and the Hub did not give a dataset of that name ({type(error).__name__}). "
            "Check the spelling and the connection; for a private dataset, run `hf auth login`."
        ) from None


def _find_tables(root: Path, shown: object) -> dict[str, list[Path]]:
    """The shallowest tables that are named for splits, or else the only table there is."""
    folders, others = [root], list[Path]()
    for _ in range(_DEEPEST + 1):
        entries = [path for folder in folders for path in visible(folder)]
        tables = [path for path in entries if is_table(path) and path.is_file()]
        others += [path for path in tables if not _match_split(path)]
        if splits := _by_split(tables):
            if others:
                log.info("Not named for a split, so not read: %s", ", ".join(path.name for path in others[:10]))
            return splits
        if len(others) == 1 and others[0].suffix.lower() != ".json":  # A lone `.json` may only describe the data.
            break
        folders = [path for path in entries if path.is_dir()]
    if len(others) == 1:
        return {"train": others}
    if others:
        raise UserError(
            f"Expected tables named train, val, dev or test in {shown}, but found "
            f"{', '.join(path.name for path in others[:10])}. Rename them, or give the one file to use."
        )
    raise UserError(f"Expected tables ({', '.join(TABLE_SUFFIXES)}) in {shown}, but found none. {_WHERE_FROM}")


def _match_split(path: Path) -> re.Match[str] | None:
    name = path.parent.name if path.stem == "metadata" else path.stem  # The layout of `datasets`' image folders.
    return _SPLIT_FILE.fullmatch(name.lower())


def _by_split(tables: list[Path]) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    for path in tables:
        if match := _match_split(path):
            name, shard = match.groups()
            files = splits.setdefault("validation" if name == "valid" else name, [])
            if files and not (shard and path.parent == files[0].parent):
                raise UserError(
                    f"Expected one table for the split {name!r}, but found {files[0]} and {path}. "
                    "Move one away, or give the folder or file that you mean."
                )
            files.append(path)
    order = ["tra", "val", "dev", "tes"]
    return {name: splits[name] for name in sorted(splits, key=lambda name: (order.index(name[:3]), name))}
