"""The words on an image, in reading order."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from PIL import Image

from .errors import UserError

OCR_VERSION = "0"


def read_text(frames: Sequence[Image.Image]) -> str:
    """The words on the frames."""
    return " ".join(dict.fromkeys(line for frame in frames for line in _engine()(frame).txts or ()))


@cache
def _engine() -> Any:
    try:
        from rapidocr import RapidOCR
    except ImportError as error:
        raise UserError("Reading text from images needs `pip install rapidocr onnxruntime`.") from error
    params = {"Global.log_level": "error", "Global.use_cls": False, "Det.limit_type": "max", "Det.limit_side_len": 640}
    return RapidOCR(params=params)
