"""The pictures in a store, named by their content, and the previews that are shown in their place."""

import hashlib
import math
import os
from pathlib import Path, PurePosixPath
from threading import Semaphore

from PIL import Image

from hateful_memes.models.images import read_frames
from hateful_memes.runtime.files import replacing

PREVIEW_AREAS = {"small": 240**2, "large": 1100**2}  # By area, so that a tall strip stays wide enough to read.
LONGEST_SIDE = 60_000  # JPEG goes no further.

_DECODERS = Semaphore(2)  # A page asks for dozens of previews at once.


def picture_path(data: bytes, name: str) -> str:
    digest, suffix = hashlib.sha256(data).hexdigest(), PurePosixPath(name).suffix.lower()
    known = suffix.isascii() and suffix[1:].isalnum() and len(suffix) <= 5
    return f"memes/{digest[:2]}/{digest}{suffix if known else '.img'}"


def digest_of(picture: str) -> str:
    return PurePosixPath(picture).stem


def save_picture(folder: Path, picture: str, data: bytes) -> None:
    if not (folder / picture).exists():
        with replacing(folder / picture) as temporary, temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def delete_picture(folder: Path, picture: str) -> None:
    for file in [folder / picture, *_previews(folder, picture).glob(f"{digest_of(picture)}-*")]:
        file.unlink(missing_ok=True)


def preview_file(folder: Path, picture: str, frame: int, size: str) -> Path:
    """One frame as a new JPEG. An upload itself is never served, since it could be anything and holds metadata."""
    file = _previews(folder, picture) / f"{digest_of(picture)}-{frame}-{size}.jpg"
    if not file.exists():
        with _DECODERS, replacing(file) as temporary:
            frames = read_frames(folder / picture)
            _reduced(frames[min(frame, len(frames) - 1)], PREVIEW_AREAS[size]).save(temporary, "JPEG", quality=88)
    return file


def _previews(folder: Path, picture: str) -> Path:
    return folder / ".previews" / digest_of(picture)[:2]


def _reduced(frame: Image.Image, area: int) -> Image.Image:
    scale = min(1, math.sqrt(area / (frame.width * frame.height)), LONGEST_SIDE / max(frame.size))
    return frame.resize((max(1, round(frame.width * scale)), max(1, round(frame.height * scale))), reducing_gap=3)
