"""Where the cache is, and how a file or a folder is written so that half of it is never seen."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hateful_memes.models.errors import UserError

LOCK_FILE = ".lock"


def cache_dir(name: str) -> Path:
    """A folder of the shared cache, which is `$HATEFUL_MEMES_CACHE` or else lies in Hugging Face's home."""
    from huggingface_hub.constants import HF_HOME

    folder = Path(os.environ.get("HATEFUL_MEMES_CACHE") or Path(HF_HOME, "hateful_memes"), name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def staging(aside: Path, folder: Path) -> Iterator[Path]:
    """Yield `aside` as an empty folder, and rename it to `folder` once the block has finished.

    The caller holds a lock, and `folder` is not there. What a killed run left behind is removed.
    """
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    try:
        yield aside
        aside.rename(folder)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def check_output_file(path: Path, overwrite: bool) -> None:
    """Refuse an `--output` that is a folder, a device or a pipe, or without `overwrite` any file."""
    if path.exists() and not path.is_file():
        raise UserError(f"Expected --output to name a file, but {path} is none. Leave it out to use standard output.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} exists. Choose another --output, or pass --overwrite.")


@contextmanager
def locked(target: Path, wait: float = 0, lock_file: Path | None = None) -> Iterator[None]:
    """Keep other runs out of `target`, by default with a file inside it. The system frees a killed process's lock."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(lock_file or target / LOCK_FILE).acquire(timeout=wait)
    except Timeout:
        raise UserError(f"Another run is writing to {target}. Wait for it, or choose another place.") from None
    with lock:
        yield


def file_stamp(path: Path) -> list[int] | None:
    """A file's size and time, or None if it is not there."""
    try:
        return [path.stat().st_size, path.stat().st_mtime_ns]
    except (OSError, ValueError):
        return None
