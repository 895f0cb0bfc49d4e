"""Push a checkpoint or an export to the Hub. The rules of every upload are in `models/hub_repository.py`."""

import json
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download

from hateful_memes import starter
from hateful_memes.checkpoint.card import model_card, naming_repository
from hateful_memes.checkpoint.folder import CONFIG_FILE, ENDPOINT_FOLDER, read_config
from hateful_memes.models.added import AddedMemes
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_publishing import (
    CARD_FILE,
    ENDPOINT_FILES,
    PROCESSOR_FILE,
    checkpoint_files,
    upload_checkpoint,
)
from hateful_memes.models.hub_repository import Repository, is_data
from hateful_memes.models.memory import ADDED_FILE, MEMORY_FILE, MEMORY_FILES
from hateful_memes.models.modeling_base import works_without_memory
from hateful_memes.models.outdated import TRAINER_FILE, correct_folder
from hateful_memes.runtime.files import write_text

log = logging.getLogger(__name__)

_SHARDS = f"data/*-?????-of-?????-{'[0-9a-f]' * 16}.parquet"
_SNAPSHOT_ATTEMPTS = 10


def check_access(
    repo: str, *, repo_type: str = "model", public: bool = False, holds_data: bool, include_data: bool = False
) -> Repository:
    """Refuse now, before any long work, an upload that would be refused later. This creates the repository."""
    repository = Repository(repo, repo_type, public, include_data)
    repository.prepare(holds_data)
    return repository


def push_dataset(
    folder: str | os.PathLike[str], repo: str, *, public: bool = False, include_data: bool = False
) -> None:
    """Upload what `export_dataset` wrote, in place of any earlier export."""
    folder = Path(folder)
    shards = {f"data/{file.name}": file for file in sorted(folder.glob(_SHARDS))}
    if not shards or not (folder / CARD_FILE).is_file():
        raise UserError(f"Expected an export in {folder}, but found none. Write one with `hateful-memes data export`.")
    repository = check_access(repo, repo_type="dataset", public=public, holds_data=True, include_data=include_data)
    card = (folder / CARD_FILE).read_text(encoding="utf-8").replace('"this/repository"', f'"{repository.name}"')
    try:
        repository.upload({CARD_FILE: card.encode(), **shards}, replaces=[_SHARDS], commit_message="Upload memes")
    except OSError as error:
        raise OSError(f"{error} The export is complete in {folder}. Run the command again to upload it.") from error
    log.info("Uploaded the export to %s.", repository.name)


def push(
    model: str | os.PathLike[str],
    repo: str,
    *,
    public: bool = False,
    include_data: bool = False,
    without_memory: bool = False,
    token: str | None = None,
) -> str:
    """Upload a checkpoint, from a folder or the Hub, or the starter. Return the repository's full id.

    A new repository is private unless `public` is set. A memory goes to a public one only with `include_data`,
    and `trained_on.json` is left out of one without it. `without_memory` leaves both out of any repository.

        >>> push("runs/fusion", "your-name/memes", public=True, without_memory=True)
        'your-name/memes'
    """
    if include_data and without_memory:
        raise UserError("Expected --include-data or --without-memory, but found both. Choose one.")
    name = starter.resolve(model, token=token)
    config = read_config(name, token=token)
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, token=token))
    if without_memory and (folder / MEMORY_FILE).exists() and not works_without_memory(config):
        raise UserError(
            f"{model} is {config['system']}, which cannot work without its memory. "
            "Push it to a private repository, or pass --include-data."
        )
    repository = Repository(repo, public=public, include_data=include_data, token=token)
    push_folder(folder, repository, without_memory)
    return repository.name


def push_folder(folder: Path, repository: Repository, without_memory: bool = False) -> None:
    """Upload the checkpoint that is in `folder` now, whatever is written there meanwhile."""
    with snapshot(folder) as copy:
        if not (copy / PROCESSOR_FILE).exists():
            raise UserError(f"Expected a whole checkpoint, but {folder} has no {PROCESSOR_FILE}. Save its processor.")
        if (folder / TRAINER_FILE).exists():
            (copy / TRAINER_FILE).touch()
        correct_folder(copy, is_copy=True)
        for name in ENDPOINT_FILES:
            if not (copy / name).exists():
                shutil.copyfile(ENDPOINT_FOLDER / name, copy / name)
        drops_memory = without_memory and (copy / MEMORY_FILE).exists()
        for name in filter(is_data, checkpoint_files(copy) if without_memory else ()):
            (copy / name).unlink()
        # This also gives the card the owner's name.
        repository.prepare(holds_data=any((copy / name).exists() for name in MEMORY_FILES))
        # The saved card may have its owner's edits, but its results were found with the memory.
        is_current = (copy / CARD_FILE).exists() and not drops_memory
        card = (copy / CARD_FILE).read_text(encoding="utf-8") if is_current else model_card(copy)
        write_text(copy / CARD_FILE, naming_repository(card, repository.name))
        config = json.loads((copy / CONFIG_FILE).read_bytes())
        state = " (best epoch so far)" if (config.get("run") or {}).get("finished") is False else ""
        upload_checkpoint(copy, repository, commit_message=f"Upload {config['system']}{state}")


@contextmanager
def snapshot(folder: Path) -> Iterator[Path]:
    """A temporary folder with the uploadable files of one whole checkpoint. Replace its files; never write into them.

    It needs no lock, which training holds. A save removes the config first and puts a new one in last, so if the config
    is the same file before and after, no save came between.
    """
    for attempt in range(_SNAPSHOT_ATTEMPTS):
        time.sleep(attempt / 10)
        with TemporaryDirectory(prefix="hateful-memes-upload-") as copy:
            if _copied_whole(folder, Path(copy)):
                yield Path(copy)
                return
    raise UserError(f"Expected a whole checkpoint, but {folder} lacks files or keeps changing. Push it again later.")


def _copied_whole(folder: Path, copy: Path) -> bool:
    with suppress(FileNotFoundError):
        before = _version(folder / CONFIG_FILE)
        for name, file in checkpoint_files(folder).items():
            (copy / name).parent.mkdir(exist_ok=True)
            if name == ADDED_FILE:  # It is edited in place.
                AddedMemes(file).save(copy / name)
                continue
            try:
                (copy / name).hardlink_to(file.resolve())
            except OSError:  # Another file system.
                shutil.copyfile(file, copy / name)
        return _version(folder / CONFIG_FILE) == before
    return False


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns
