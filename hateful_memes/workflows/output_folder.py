"""An output folder: who may write to it, and whether a run there resumes."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hateful_memes.models.errors import UserError
from hateful_memes.models.onnx_files import ONNX_SETTINGS
from hateful_memes.runtime.files import LOCK_FILE, locked, write_text

WORK_FOLDER = ".run"  # The state that a run resumes from. It is never uploaded.
_SETTINGS = "settings.json"
_HASHED = {"data": "other data", "parent": "another model to start from"}


@contextmanager
def claimed(folder: Path, settings: dict[str, Any] | None, overwrite: bool) -> Iterator[bool]:
    """Hold the folder for a run with these settings, and yield whether that very run has already finished there.

    An unfinished run with the same settings is resumed, with or without `overwrite`. Any other content is refused
    unless `overwrite` is set. `None` stands for work that cannot be resumed.
    """
    if folder.is_file():
        raise UserError(f"Expected a folder for the output, but {folder} is a file. Choose another --output-dir.")
    if (folder / ONNX_SETTINGS).exists():
        raise UserError(f"{folder} is an ONNX export, which would not follow a new model. Choose another --output-dir.")
    with locked(folder):
        work = folder / WORK_FOLDER
        record, earlier = work / _SETTINGS, recorded_settings(folder)
        settings, finished = json.loads(json.dumps(settings)), (work / "finished").exists()
        same = bool(earlier and settings and not _changes(earlier, settings))
        if not same and not overwrite and _holds_work(folder):
            found = f"holds a run with {_changes(earlier, settings)}" if earlier and settings else "is not empty"
            raise UserError(f"{folder} {found}. Choose another folder, or pass --overwrite.")
        if not same or (finished and overwrite):
            record.unlink(missing_ok=True)  # First, so that half-deleted state is never resumed.
            shutil.rmtree(work, ignore_errors=True)
            earlier = {}
        if settings is not None:
            write_text(record, json.dumps(earlier | settings, indent=2))
        for leftover in work.rglob(".*.part"):
            leftover.unlink()
        yield same and finished and not overwrite


def recorded_settings(folder: Path) -> dict[str, Any]:
    record = folder / WORK_FOLDER / _SETTINGS
    return json.loads(record.read_text(encoding="utf-8")) if record.exists() else {}


def mark_finished(folder: Path, keep_stages: bool = False) -> None:
    write_text(folder / WORK_FOLDER / "finished", "")
    if not keep_stages:
        shutil.rmtree(stages_folder(folder), ignore_errors=True)


def mark_unfinished(folder: Path) -> None:
    (folder / WORK_FOLDER / "finished").unlink(missing_ok=True)


def stages_folder(folder: Path) -> Path:
    return folder / WORK_FOLDER / "stages"


def logs_folder(folder: Path) -> Path:
    return folder / WORK_FOLDER / "logs"


def _holds_work(folder: Path) -> bool:
    """A run that stopped before its first epoch ended has left nothing to lose."""
    others = [entry for entry in folder.iterdir() if entry.name not in (LOCK_FILE, WORK_FOLDER, ".writing")]
    return bool(others) or any(stages_folder(folder).rglob("*.safetensors"))


def _changes(earlier: dict[str, Any], settings: dict[str, Any]) -> str:
    """A setting that the earlier run had no use for is no change."""
    return ", ".join(
        _HASHED.get(name) or f"{name.replace('_', '-')} {earlier[name]!r} (now {value!r})"
        for name, value in settings.items()
        if earlier.get(name, value) != value
    )
