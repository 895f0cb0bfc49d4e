"""OpenCV, which a model needs only for OCR and for recognising copies."""

from functools import cache
from typing import Any

from .errors import UserError


@cache
def opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise UserError(f"Comparing or reading pictures needs OpenCV: `pip install rapidocr` ({error}).") from error
    return cv2
