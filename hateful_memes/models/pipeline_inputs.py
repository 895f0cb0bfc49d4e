"""Memes in the forms in which the pipelines of Transformers take their inputs."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers.pipelines.pt_utils import KeyDataset

from .errors import UserError
from .image_formats import format_of
from .images import MAX_BYTES
from .meme import ImageSource, Meme

FIELDS = ("image", "text", "caption")
_MISNAMED = ("img", "images", "picture", "file_name", "image_path")  # A model may score a meme without its picture.

_BASE64 = re.compile(r"(?:data:image/[\w.+-]+;base64,)?((?:[A-Za-z0-9+/\r\n]{40,}+)={0,2})\s*")


def several(inputs: Any) -> Iterable[Any] | None:
    """The memes in `inputs`, or None if it is one meme. It is a list unless `inputs` is a data set or a stream."""
    if isinstance(inputs, KeyDataset):  # A column of texts cannot be told from one of paths but by its name.
        field = inputs.key if inputs.key in FIELDS else None
        return ({field: inputs[row]} if field else inputs[row] for row in range(len(inputs)))
    if hasattr(inputs, "iterrows"):  # A DataFrame, in which an empty cell is NaN.
        return inputs.astype(object).where(inputs.notna(), None).to_dict("records")
    if isinstance(inputs, Mapping):
        columns = {name: inputs[name] for name in (*FIELDS, *_MISNAMED) if name in inputs}
        return _rows(columns) if any(isinstance(cells, list | tuple) for cells in columns.values()) else None
    if isinstance(inputs, np.ndarray | torch.Tensor):
        return list(inputs) if inputs.ndim not in (2, 3) else None
    if isinstance(inputs, str | bytes) or hasattr(inputs, "read"):
        return None
    if isinstance(inputs, list | tuple):
        return list(inputs)
    if isinstance(inputs, torch.utils.data.Dataset) and not isinstance(inputs, Iterable):
        return (inputs[row] for row in range(len(inputs)))  # type: ignore[arg-type]
    return inputs if isinstance(inputs, Iterable) else None


def _rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    lengths = {name: len(cells) if isinstance(cells, list | tuple) else "one value" for name, cells in columns.items()}
    if len(set(lengths.values())) > 1:
        raise UserError(f"Expected a batch of columns to be lists of one length, but found {lengths}.")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def as_meme(given: Any) -> Meme:
    if isinstance(given, Meme):
        return given
    if isinstance(given, Mapping) and not _is_undecoded(given):
        if "image" not in given and (name := next((name for name in _MISNAMED if name in given), None)):
            raise UserError(f"Expected a meme's picture under 'image', but found {name!r}. Rename it, or leave it out.")
        return Meme(text=given.get("text"), image=_as_image(given.get("image")), caption=given.get("caption"))
    image = _as_image(given)
    if isinstance(given, str) and image is given and not os.path.isfile(given):  # noqa: PTH113 (Path may raise)
        raise UserError(f'A bare string is the path of an image, and {given[:80]!r} is not one. Pass {{"text": ...}}.')
    return Meme(image=image)


def _is_undecoded(image: Any) -> bool:
    return isinstance(image, Mapping) and image.keys() == {"bytes", "path"}  # A `datasets.Image`.


def _as_image(image: Any) -> ImageSource | None:
    if isinstance(image, Mapping):
        return image.get("bytes") or image.get("path") or b""  # An empty image is an error, and not no image.
    if isinstance(image, np.ndarray | torch.Tensor):
        return _from_array(image)
    if hasattr(image, "read"):
        return image.read(MAX_BYTES + 1)
    if isinstance(image, str) and (found := _BASE64.fullmatch(image)) and not os.path.isfile(image):  # noqa: PTH113
        with suppress(ValueError):
            file = base64.b64decode(found[1] + "==")
            return file if format_of(file) else image
    return image


def _from_array(array: np.ndarray | torch.Tensor) -> Image.Image:
    """Bytes, or fractions from 0 to 1, with the channels first, last or left out."""
    pixels = array.detach().cpu().numpy() if isinstance(array, torch.Tensor) else array
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] > 4:
        pixels = pixels.transpose(1, 2, 0)
    is_picture = pixels.size and pixels.dtype.kind in "iuf" and pixels.shape[2:] in ((), (1,), (3,), (4,))
    if not is_picture or pixels.ndim < 2 or not 0 <= pixels.min() <= pixels.max() <= 255:
        raise UserError(
            "Expected an array of an image to be [height, width, channels] or [channels, height, width], from 0 to "
            f"255 or from 0.0 to 1.0, but found {array.dtype} {list(array.shape)}. Pass it before it is normalised."
        )
    pixels = pixels * 255 if pixels.dtype.kind == "f" and pixels.max() <= 1 else pixels
    return Image.fromarray((pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).round().astype(np.uint8))
