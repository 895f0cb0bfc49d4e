"""One meme as a user gives it, and the plain form of its text."""

import unicodedata
from dataclasses import dataclass
from os import PathLike

from PIL import Image

from .errors import UserError

MAX_CHARACTERS = 20_000

ImageSource = str | PathLike[str] | bytes | Image.Image


@dataclass(frozen=True)
class Meme:
    """`text=None` asks for OCR; `text=""` is a meme without words. `error` marks a row that could not be read."""

    text: str | None = None
    image: ImageSource | None = None
    caption: str | None = None
    id: str | int | None = None
    set_name: str | None = None
    error: str | None = None


def plain_text(text: str) -> str:
    """Compose accents, undo compatibility forms and reduce all white space to single spaces."""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    return " ".join(unicodedata.normalize("NFKC", text).split())
