"""Write any model as a complete Hub repository."""

import os
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

from hateful_memes.checkpoint.folder import load_checkpoint, save_checkpoint
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_publishing import CARD_FILE
from hateful_memes.runtime.files import locked, write_text


def export(model: str | os.PathLike[str], *, output_dir: str | os.PathLike[str], **hub_options: Any) -> Path:
    """Write a checkpoint to a new folder, with the code of this release and its own card. Return the folder.

    `hub_options` are `revision`, `token`, `cache_dir` and `local_files_only`.

        >>> export("starter", output_dir="my-model")
        PosixPath('my-model')
    """
    folder = Path(output_dir)
    _require_empty(folder)
    checkpoint = load_checkpoint(model, **hub_options)
    source = checkpoint.model.name_or_path
    card = cached_file(source, CARD_FILE, _raise_exceptions_for_missing_entries=False, **hub_options)
    with locked(folder):
        _require_empty(folder)  # Another run may have filled it meanwhile.
        save_checkpoint(checkpoint, folder)
        if card:  # It may hold its owner's edits, such as a licence.
            write_text(folder / CARD_FILE, Path(card).read_text(encoding="utf-8"))
    return folder


def _require_empty(folder: Path) -> None:
    """Hidden files do not count, so that a fresh clone of a repository will do."""
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise UserError(f"Expected a new or empty folder, but {folder} is neither. Choose another --output-dir.")
