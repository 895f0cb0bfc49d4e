"""`starter`, the model that comes with the package. Its name stands for a checkpoint that is assembled on first use."""

import hashlib
import os
from pathlib import Path

from hateful_memes import __version__
from hateful_memes.runtime.files import cache_dir

NAME = "starter"
PARTS = Path(__file__).parent
DESCRIPTION_FILE, WEIGHTS_FILE = "starter.json", "starter.safetensors"


def resolve(model: str | os.PathLike[str], **hub_options: object) -> str:
    """The starter's folder for its name, and any other model as it is. A local path wins."""
    if not _is_name(model):
        return os.fspath(model)
    description = (PARTS / DESCRIPTION_FILE).read_bytes()  # It holds a hash of the weights.
    folder = cache_dir(NAME) / f"{__version__}-{hashlib.sha256(description).hexdigest()[:12]}" / NAME
    if not folder.exists():
        from hateful_memes.starter.assembly import assemble_in

        assemble_in(folder, PARTS, **hub_options)
    return str(folder)


def is_starter(model: str | os.PathLike[str]) -> bool:
    """True of the name and of the folder that it stands for, neither of which may be changed."""
    return _is_name(model) or (Path(model).name == NAME and cache_dir(NAME).resolve() in Path(model).resolve().parents)


def _is_name(model: str | os.PathLike[str]) -> bool:
    return os.fspath(model) == NAME and not Path(NAME).exists()
