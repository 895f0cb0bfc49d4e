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
    if not isinstance(text, str):
        raise UserError(f"Expected the text as a string, but found {text!r:.40}. Pass None to have it read by OCR.")
    if len(text) <= MAX_CHARACTERS:  # One ligature can stand for 18 characters, so those count.
        text = unicodedata.normalize("NFKC", whole_characters(text))
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    return " ".join(text.split())


def whole_characters(text: str) -> str:
    """JSON and command lines can hold half of an emoji, which no tokenizer or Arrow table takes."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
