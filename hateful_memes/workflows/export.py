"""Write any model as a complete Hub repository, or for ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

from hateful_memes.checkpoint.folder import load_checkpoint, save_checkpoint
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_publishing import CARD_FILE
from hateful_memes.runtime.files import locked, write_text
from hateful_memes.workflows.export_onnx import SOURCE_CARD, require_exporter, save_onnx


def export(
    model: str | os.PathLike[str], *, output_dir: str | os.PathLike[str], onnx: bool = False, **hub_options: Any
) -> Path:
    """Write a checkpoint to a new folder, with the code of this release and its own card. Return the folder.

    With `onnx`, the folder is instead for ONNX Runtime, and runs without torch.
    `hub_options` are `revision`, `token`, `cache_dir` and `local_files_only`.

        >>> export("starter", output_dir="my-model")
        PosixPath('my-model')
    """
    folder = Path(output_dir)
    _require_empty(folder)
    if onnx:
        require_exporter()
    checkpoint = load_checkpoint(model, **hub_options)
    source = checkpoint.model.name_or_path
    card = cached_file(source, CARD_FILE, _raise_exceptions_for_missing_entries=False, **hub_options)
    with locked(folder):
        _require_empty(folder)  # Another run may have filled it meanwhile.
        (save_onnx if onnx else save_checkpoint)(checkpoint, folder)
        if card and not checkpoint.has_outdated_card:  # It may hold its owner's edits, such as a licence.
            write_text(folder / (SOURCE_CARD if onnx else CARD_FILE), Path(card).read_text(encoding="utf-8"))
    return folder


def _require_empty(folder: Path) -> None:
    """Hidden files do not count, so that a fresh clone of a repository will do."""
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise UserError(f"Expected a new or empty folder, but {folder} is neither. Choose another --output-dir.")
