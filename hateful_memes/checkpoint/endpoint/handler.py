"""Serves this checkpoint on Hugging Face Inference Endpoints."""

import base64
from typing import Any

from PIL import Image
from transformers import pipeline


class EndpointHandler:
    """`inputs` is a meme or a list of them. A meme is a picture, or an object with `image`, `text` and `caption`.

    A picture is the request's body, or else base64, with or without a `data:` prefix.
    """

    def __init__(self, path: str = ".") -> None:
        self.classify = pipeline(
            "meme-classification", model=str(path), trust_remote_code=True, model_kwargs={"use_kernels": False}
        )

    def __call__(self, request: dict[str, Any]) -> list:
        inputs = request.get("inputs")
        return self.classify([*map(_meme, inputs)] if isinstance(inputs, list) else _meme(inputs))


def _meme(given: Any) -> dict[str, Any]:
    meme = given if isinstance(given, dict) else {"image": given}
    return {"image": _picture(meme.get("image")), "text": meme.get("text"), "caption": meme.get("caption")}


def _picture(given: Any) -> Image.Image | bytes | None:
    """No string reaches the pipeline, which would open it as a file on the server."""
    if given is None or isinstance(given, Image.Image | bytes):
        return given
    try:
        return base64.b64decode("".join(given.rpartition(";base64,")[2].split()), validate=True)
    except (AttributeError, ValueError):
        raise ValueError(
            f'Expected a picture in base64, but found {given!r:.60}. Send a text as {{"text": ...}}.'
        ) from None
