"""From what a user gives as DATA to the tables of each split."""

import logging
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hateful_memes.data import woah
from hateful_memes.data.archives import ARCHIVE_SUFFIXES, is_archive, unpack
from hateful_memes.data.picture_folders import folder_tables, visible
from hateful_memes.data.rows import a_few
from hateful_memes.data.split_names import exact_split, in_order, split_in
from hateful_memes.data.tables import TABLE_SUFFIXES, Table, is_table, parquet_metadata
from hateful_memes.models.errors import UserError

log = logging.getLogger(__name__)

_SHARD = re.compile(r"(^|[-_ ]|part|shard|chunk)\d+$|-\d{5}-of-\d{5}")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
EXPORT_KEY = "hateful_memes"  # An exported Parquet file keeps its tasks and origin under this metadata key.
_DESCRIPTIONS = ("dataset-metadata.json", "dataset_info.json", "dataset_infos.json")  # Of Kaggle and the Hub.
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
    tables: dict[str, list[Table]]
    confined: bool = False
    notes: dict[str, Any] = field(default_factory=dict)  # The tasks and the origin, where the data states them.


def locate(data: object) -> Source:
    """Find the tables of a folder, an archive, a table file, a Hub dataset id or `woah`. Local paths come first."""
    if not isinstance(data, str | os.PathLike):
        from hateful_memes.data.in_memory import dataset_source

        return dataset_source(data)
    path = Path(os.path.abspath(Path(data).expanduser()))  # noqa: PTH100 (resolving links would lose the name)
    if (path / "dataset_dict.json").is_file() or all(
        (path / name).is_file() for name in ("state.json", "dataset_info.json")
    ):
        from datasets import load_from_disk

        return replace(locate(load_from_disk(str(path))), name=path.name)
    if path.is_dir():
        return _folder_source(path.name, path, data)
    if is_archive(path):
        return _folder_source(path.name, unpack(path), data, confined=True)
    if path.exists():
        return table_source(path)
    if data == "woah":
        return _folder_source("woah", woah.download(), data, confined=True)
    names_a_file = path.name.lower().endswith((*TABLE_SUFFIXES, *ARCHIVE_SUFFIXES))
    if isinstance(data, str) and _HUB_ID.fullmatch(data) and not names_a_file:
        return _folder_source(data, _download_repository(data), data, confined=True)
    raise UserError(
        f"Expected a folder, a zip, a table file, a Hub dataset id or `woah`, but {data} does not exist. {_WHERE_FROM}"
    )


def table_source(data: object) -> Source:
    """One table file or one `Dataset`, which is `train` whatever its name."""
    if not isinstance(data, str | os.PathLike):
        return locate(data)
    file = Path(data).expanduser()
    notes = parquet_metadata(file, EXPORT_KEY) if file.is_file() else {}
    return Source(file.name, file.parent, {"train": [Table(file)]}, notes=notes)


def _folder_source(name: str, root: Path, shown: object, confined: bool = False) -> Source:
    if files := _find_tables(root, shown):
        tables = {split: [Table(path) for path in paths] for split, paths in files.items()}
        return Source(name, root, tables, confined, parquet_metadata(next(iter(files.values()))[0], EXPORT_KEY))
    if tables := folder_tables(root):
        return Source(name, root, tables, confined)
    raise UserError(
        f"Expected tables ({', '.join(TABLE_SUFFIXES)}) or pictures in {shown}, but found none. {_WHERE_FROM}"
    )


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
    """The shallowest tables that are named for splits, or else the only table there is, or else none."""
    folders, others = [root], list[Path]()
    for _ in range(_DEEPEST + 1):
        entries = [path for folder in folders for path in visible(folder)]
        tables = _tables_among(entries)
        named = _splits_of(tables, root)
        others += [path for path in tables if path not in named]
        if named:
            if others:
                log.info("Not taken for a split, so not read: %s", a_few(path.name for path in others))
            return _by_split(named)
        if len(others) == 1 and others[0].suffix.lower() != ".json":  # A lone `.json` may only describe the data.
            break
        folders = [path for path in entries if path.is_dir()]
    if len(others) > 1:
        raise UserError(
            f"Expected tables named train, val, dev or test in {shown}, but found "
            f"{a_few(path.name for path in others)}. Rename them, or give the one file to use."
        )
    return {"train": others} if others else {}


def _tables_among(entries: list[Path]) -> list[Path]:
    """A text file may be a note, and a workbook the origin of the table beside it, so those two give way."""
    tables = [path for path in entries if is_table(path) and path.is_file() and path.name not in _DESCRIPTIONS]
    sure = {path.with_suffix("") for path in tables if path.suffix.lower() not in (".txt", ".xlsx")}

    def gives_way(path: Path) -> bool:
        if path.suffix.lower() == ".txt":
            with path.open("rb") as file:
                return bool(sure) or not re.search(
                    rb"^\W{0,4}[\[{]|\t|\w[,;]\w", file.readline(4096).replace(b"\0", b"")
                )
        return path.suffix.lower() == ".xlsx" and path.with_suffix("") in sure

    return [path for path in tables if not gives_way(path)]


def _splits_of(tables: list[Path], root: Path) -> dict[Path, str]:
    """The split of each table that has one. A name such as `train_v1` counts only for a split that has no exact one."""
    names = {
        path: path.parent.name if path.stem == "metadata" else path.stem for path in tables
    }  # As in `imagefolder`.
    named = {path: split for path in tables if (split := exact_split(names[path]))}
    taken, suffixes = {split[:3] for split in named.values()}, {path.suffix for path in named}
    for path in (path for path in tables if path not in named and (not taken or path.suffix in suffixes)):
        split = split_in(names[path]) or (split_in(path.parent.name) if not taken and path.parent != root else None)
        if split and split[:3] not in taken and (len(tables) > 1 or split == "train"):
            named[path] = split
    return named


def _by_split(named: dict[Path, str]) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    for path, name in named.items():
        files = splits.setdefault(name, [])
        if files and not all(_SHARD.search(file.stem) and file.parent == path.parent for file in (files[0], path)):
            raise UserError(
                f"Expected one table for the split {name!r}, but found {files[0]} and {path}. "
                "Move one away, or give the folder or file that you mean."
            )
        files.append(path)
    return in_order(splits)
