"""What is computed once per meme and cached: text read by OCR, captions and embeddings."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers.utils import cached_file

from hateful_memes.data.archives import file_digest
from hateful_memes.data.fingerprints import image_keys
from hateful_memes.features.compiled import CompiledTower, can_compile, pictures_that_repay
from hateful_memes.features.digests import tensors_digest
from hateful_memes.models.captions import PROMPT, Captioner
from hateful_memes.models.encoders import Frozen, ImageEncoder
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_digest, read_frames
from hateful_memes.models.meme import ImageSource, Meme
from hateful_memes.models.modeling_base import image_encoders
from hateful_memes.models.ocr import Reading, ocr_identity, read_picture
from hateful_memes.models.pipeline import for_captioner
from hateful_memes.models.processor import MemeProcessor, Window
from hateful_memes.models.views import Encoded, embed_frames, view_batches
from hateful_memes.runtime.cache import recall, remember
from hateful_memes.runtime.devices import current_device
from hateful_memes.runtime.hardware import fast_math, has_bf16
from hateful_memes.runtime.processes import launched, on_main, progress, require_same, sharded

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

IMAGES_PER_STEP = 64  # Results are stored a step at a time, so a kill costs no more than this.
TEXTS_PER_STEP = 2048
FRAMES_VERSION = 2  # Part of the keys: raise it when `read_frames` gives other frames for the same file.


def cached(
    activity: str, kind: object, items: dict[str, T], compute: Callable[[Sequence[T]], Sequence[bytes]], step: int
) -> dict[str, bytes]:
    """`compute`'s result for each item, by the item's key. What the cache lacks is shared among the processes.

    Only the main process's cache is read and written, so that all agree on what is missing.
    """
    if not items:
        return {}
    require_same(lambda: {f"model, precision and inputs for {activity.lower()}": [kind, list(items)]})
    name = hashlib.sha256(json.dumps([activity, kind]).encode()).hexdigest()[:24]
    known = on_main(lambda: recall(name, list(items)))
    missing, step = [key for key in items if key not in known], step * launched().num_processes
    with progress(activity, len(missing)) as bar:
        for start in range(0, len(missing), step):
            keys = missing[start : start + step]
            fresh = dict(zip(keys, sharded(compute, [items[key] for key in keys]), strict=True))
            on_main(partial(remember, name, fresh))
            known |= fresh
            bar.update(len(keys))
    return known


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, items))


def image_digests(memes: Sequence[Meme]) -> list[str]:
    return in_threads(image_digest, [_image_of(meme) for meme in memes])


def _per_image(
    activity: str, kind: object, memes: Sequence[Meme], compute: Callable[[Sequence[ImageSource]], Sequence[bytes]]
) -> list[bytes]:
    digests = image_digests(memes)
    images = dict(zip(digests, map(_image_of, memes), strict=True))
    results = cached(activity, [kind, FRAMES_VERSION], images, compute, IMAGES_PER_STEP)
    return [results[digest] for digest in digests]


def _image_of(meme: Meme) -> ImageSource:
    if meme.image is None:
        lacks = "text" if meme.text is None else "caption" if meme.caption is None else "picture"
        raise UserError(f"The meme {meme.id} has no image, and so no {lacks}. Complete that row, or remove it.")
    return meme.image


def require_readable(memes: Sequence[Meme]) -> None:
    """Fail now, and not an hour into training, if an image cannot be decoded."""
    images = list(map(_image_of, memes))
    keys = sharded(image_keys, images)
    broken = [image for image, key in zip(images, keys, strict=True) if key is None]
    try:
        for image in broken:
            read_frames(image)
    except UserError as error:
        count = f"{len(broken):,} of {len(images):,} images cannot be read; --skip-missing leaves them out."
        raise UserError(f"{count} The first: {error}") from None


def with_texts(memes: Sequence[Meme]) -> list[Meme]:
    """The memes, with text read from the image wherever none was given."""

    def read(images: Sequence[ImageSource]) -> list[bytes]:
        return [json.dumps(reading).encode() for reading in in_threads(lambda x: read_picture(read_frames(x)), images)]

    stored = _per_image("Reading text", ocr_identity(), [meme for meme in memes if meme.text is None], read)
    readings = [Reading(*json.loads(each)) for each in stored]
    if unread := sum(reading.unread for reading in readings):
        log.warning(f"{unread:,} of {len(memes):,} memes hold text that could not be read. Type it in a text column.")
    texts = (reading.text for reading in readings)
    return [replace(meme, text=next(texts)) if meme.text is None else meme for meme in memes]


def with_captions(memes: Sequence[Meme], captioner: str) -> list[Meme]:
    """The memes, with a caption written wherever none was given."""
    load = cache(lambda: Captioner(captioner, current_device()))

    def first_frame(image: ImageSource) -> Image.Image:
        return for_captioner(read_frames(image, frames=1)[0])

    def write(images: Sequence[ImageSource]) -> list[bytes]:
        return [caption.encode() for caption in load()(in_threads(first_frame, images))]

    if not (bare := [meme for meme in memes if meme.caption is None]):
        return list(memes)
    captions = iter(_per_image("Writing captions", [_version(captioner), PROMPT], bare, write))
    return [replace(meme, caption=next(captions).decode()) if meme.caption is None else meme for meme in memes]


def _version(model: str) -> object:
    """What changes when a model does: its files in a folder, its commit on the Hub."""
    if Path(model).is_dir():
        return [(file.name, file_digest(file)) for file in sorted(Path(model).glob("[!.]*")) if file.is_file()]
    return [model, Path(cached_file(model, "config.json")).parent.name]


def encode(model: nn.Module, processor: MemeProcessor, memes: Sequence[Meme]) -> list[Encoded]:
    """Tokenize memes that have their text and caption, and embed their pictures as the model does."""
    encoded = [Encoded(_windows(processor, meme)) for meme in memes]
    require_same(lambda: {"tokenizer": [meme.windows for meme in encoded]})
    if encoders := image_encoders(model):
        rows = [row for row, meme in enumerate(memes) if processor.needs_picture or meme.image is not None]
        by_encoder = [embed_pictures(encoder, processor, [memes[row] for row in rows]) for encoder in encoders]
        for row, *parts in zip(rows, *by_encoder, strict=True):
            encoded[row].frames = torch.cat(parts, dim=-1)
    return encoded


def _windows(processor: MemeProcessor, meme: Meme) -> list[Window]:
    try:
        return processor.windows(meme.text or "", meme.caption)
    except UserError as error:
        raise UserError(f"The meme {meme.id}: {error}") from None


def embed_pictures(encoder: Frozen, processor: MemeProcessor, memes: Sequence[Meme]) -> list[Tensor]:
    """`[frames, width]` for each meme."""
    device = current_device()
    bf16 = has_bf16(device)
    # For all pictures or none, whichever are cached, so that a resumed run rounds as an unbroken one does.
    compiles = can_compile(encoder, device) and len(memes) > pictures_that_repay(bf16)
    run = CompiledTower(encoder, bf16, after=-1) if compiles else encoder.to(device)

    def embed(images: Sequence[ImageSource]) -> list[bytes]:
        pixels = in_threads(lambda image: processor.resize(read_frames(image)), images)
        with fast_math(device, _may_round(encoder)):
            return [_as_bytes(frames) for frames in embed_frames(run, processor, pixels, device)]

    preparation = [processor.image_size, processor.image_mean, processor.image_std, processor.resample]
    results = _per_image("Embedding images", [*_identity(encoder), preparation], memes, embed)
    return [_as_tensor(result).view(-1, encoder.width) for result in results]


def embed_windows(encoder: Frozen, processor: MemeProcessor, windows: Sequence[Window]) -> Tensor:
    """`[windows, width]`."""
    device = current_device()

    @torch.no_grad()
    def embed(windows: Sequence[Window]) -> list[bytes]:
        results: dict[int, bytes] = {}
        for owners, tokens in view_batches(processor, [Encoded([window]) for window in windows], device):
            with fast_math(device, _may_round(encoder)):
                results.update(zip(owners, map(_as_bytes, encoder.to(device)(tokens).cpu()), strict=True))
        return [results[index] for index in range(len(windows))]

    keys = [hashlib.sha256(json.dumps(window).encode()).hexdigest() for window in windows]
    kind = [*_identity(encoder), processor.pad_to_window and processor.max_length]
    results = cached("Embedding texts", kind, dict(zip(keys, windows, strict=True)), embed, TEXTS_PER_STEP)
    return torch.stack([_as_tensor(results[key]) for key in keys])


def _may_round(encoder: Frozen) -> bool:
    """ImgBERT's image encoder retrieves nothing, but shares its cached embeddings with MNN's, which does."""
    return not (encoder.retrieves or isinstance(encoder, ImageEncoder))


def _identity(encoder: Frozen) -> list[Any]:
    """All that an encoder's output depends on but its input: its class, its weights and the precision."""
    return [
        type(encoder).__name__,
        encoder.width,
        getattr(encoder, "pooling", None),
        tensors_digest(encoder.state_dict().values()),
        has_bf16(current_device()) and _may_round(encoder),
    ]


def _as_bytes(values: Tensor) -> bytes:
    return values.float().cpu().numpy().tobytes()


def _as_tensor(data: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(data, np.float32).copy())
