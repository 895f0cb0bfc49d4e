"""The `meme-classification` pipeline: from memes as users have them to scores."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, Pipeline

from .captions import Captioner
from .config import check_format, tasks_in
from .errors import UserError
from .hub_code import attach_code
from .hub_publishing import SafePush, pushing_safely
from .images import read_frames
from .meme import Meme
from .modeling_base import embed_images
from .ocr import read_picture
from .views import Encoded, batch_scale, embed_frames, score_views

# Memes are scored a chunk at a time: enough of them to batch by length, few enough that results keep coming.
TEXTS_PER_CHUNK = 512
IMAGES_PER_CHUNK = 32
CAPTION_PIXELS = 1024


@dataclass
class Prediction:
    """`meme` has its text and caption filled in. If it could not be scored, `meme.error` says why."""

    meme: Meme
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0))
    neighbours: list[tuple[int, float]] = field(default_factory=list)
    text_was_read: bool = False
    caption_was_written: bool = False
    unread: bool = False  # The picture holds text that could not be read.
    match: str | None = None  # The id of the added meme that this is a copy of.


@dataclass
class _Opened:
    """A prediction in the making, with the picture reduced to what the model and the captioner need."""

    prediction: Prediction
    pixels: Tensor | None = None
    to_caption: Image.Image | None = None


class MemeClassificationPipeline(SafePush, Pipeline):
    """Scores memes whole: it reads missing text by OCR, writes missing captions, and covers all frames and windows.

    A meme is a dict of `image`, `text` and `caption`, or an image alone (a path, bytes or a PIL image).

    >>> classify({"image": "meme.png", "text": "its words"})
    [{'task': 'hate', 'label': 'hateful', 'score': 0.03}, ...]

    Where the text was read from the image, each entry also has it as `text`. A list of memes gives a list of results,
    and any other iterable an iterator. `score` is the same with a result for every meme, failed ones included.
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: Any, processor: Any = None, captioner: str | None = None, **kwargs: Any) -> None:
        if not hasattr(model.config, "format_version"):
            raise UserError(f"{model.name_or_path} is not a meme classifier. Train one with `hateful-memes train`.")
        check_format(model.config.format_version)
        processor = processor or AutoProcessor.from_pretrained(model.name_or_path, trust_remote_code=False)
        self.hub_options = kwargs.pop("hub_options", {"local_files_only": kwargs.get("local_files_only", False)})
        super().__init__(model=model.eval(), processor=processor, **kwargs)
        self.tasks = tasks_in(model.config)
        self.captioner_name = captioner or processor.captioner
        self._ocr_lock = Lock()

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        self._sanitize_parameters(**kwargs)
        if isinstance(inputs, Mapping | str | bytes) or not isinstance(inputs, Iterable):
            return self([inputs])[0]
        results = map(self.postprocess, self.score(map(as_meme, inputs)))
        return list(results) if isinstance(inputs, list | tuple) else results

    def score(self, memes: Iterable[Meme]) -> Iterator[Prediction]:
        """A prediction for each meme, in order. The next chunk's images are decoded while this one is scored."""
        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            waiting: list[Future[_Opened] | _Opened] = []
            for chunk in self._chunks(memes):
                ready = [item.result() if isinstance(item, Future) else item for item in waiting]
                waiting = [pool.submit(self.preprocess, m) if self._opens(m) else self.preprocess(m) for m in chunk]
                yield from self._forward(ready)
        finally:
            pool.shutdown(cancel_futures=True)

    def preprocess(self, meme: Meme) -> _Opened:
        opened = _Opened(Prediction(meme))
        if not self._opens(meme):
            return opened
        try:
            if meme.image is None:
                wanted = "an image" if self.processor.needs_picture or meme.text is not None else "text or an image"
                raise UserError(f"This model needs {wanted} for each meme, and this one has none.")
            frames = read_frames(meme.image)
            if meme.text is None:
                with self._ocr_lock:
                    reading = read_picture(frames)
                opened.prediction = Prediction(
                    replace(meme, text=reading.text), text_was_read=True, unread=reading.unread
                )
        except UserError as error:
            return _Opened(Prediction(replace(meme, error=str(error))))
        if self.processor.image_size:
            opened.pixels = self.processor.resize(frames)
        if self._captions(meme):
            opened.to_caption = for_captioner(frames[0])
        return opened

    @torch.no_grad()
    def _forward(self, chunk: list[_Opened]) -> list[Prediction]:
        self._write_captions([opened for opened in chunk if opened.to_caption])
        usable, encoded = [], []
        for opened in chunk:
            meme = opened.prediction.meme
            try:
                if meme.error is None:
                    encoded.append(Encoded(self.processor.windows(meme.text, meme.caption)))
                    usable.append(opened)
            except UserError as error:
                opened.prediction.meme = replace(meme, error=str(error))
        if pictures := [opened.pixels for opened in usable if opened.pixels is not None]:
            embeddings = embed_frames(partial(embed_images, self.model), self.processor, pictures, self.device)
            with_picture = [meme for meme, opened in zip(encoded, usable, strict=True) if opened.pixels is not None]
            for each, frames in zip(with_picture, embeddings, strict=True):
                each.frames = frames
        for opened, scored in zip(usable, score_views(self.model, self.processor, encoded), strict=True):
            opened.prediction.probabilities, opened.prediction.neighbours = scored.probabilities, scored.neighbours
        return [opened.prediction for opened in chunk]

    def postprocess(self, prediction: Prediction) -> list[dict[str, Any]]:
        if prediction.meme.error is not None:
            raise UserError(prediction.meme.error)
        read = {"text": prediction.meme.text} if prediction.text_was_read else {}
        read |= {name: value for name in ("unread", "match") if (value := getattr(prediction, name))}
        names = [(task.name, label) for task in self.tasks for label in task.labels]
        return [
            {"task": task, "label": label, "score": score, **read}
            for (task, label), score in zip(names, prediction.probabilities.tolist(), strict=True)
        ]

    @pushing_safely
    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        attach_code(self.model, Path(save_directory))
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict, dict, dict]:
        # Batches and workers are sized here, and Transformers hands its loading options on to the pipeline.
        if unknown := parameters.keys() - {"batch_size", "num_workers", "local_files_only"}:
            raise TypeError(f"The meme-classification pipeline does not take {sorted(unknown)}.")
        return {}, {}, {}

    def _chunks(self, memes: Iterable[Meme]) -> Iterator[list[Meme]]:
        """The memes in chunks, then an empty chunk that flushes the last."""
        scale = batch_scale(self.device)
        chunk, images = [], 0
        for meme in memes:
            chunk.append(meme)
            images += self._opens(meme)
            if len(chunk) == TEXTS_PER_CHUNK * scale or images == IMAGES_PER_CHUNK * scale:
                yield chunk
                chunk, images = [], 0
        yield from (chunk, [])

    def _opens(self, meme: Meme) -> bool:
        reads_picture = self.processor.needs_picture if meme.image is None else self.processor.image_size
        return meme.error is None and bool(reads_picture or meme.text is None or self._captions(meme))

    def _captions(self, meme: Meme) -> bool:
        return bool(self.processor.reads_caption and meme.caption is None and self.captioner_name)

    def _write_captions(self, chunk: list[_Opened]) -> None:
        captions = self._captioner([opened.to_caption for opened in chunk if opened.to_caption]) if chunk else []
        for opened, caption in zip(chunk, captions, strict=True):
            opened.prediction.meme = replace(opened.prediction.meme, caption=caption)
            opened.prediction.caption_was_written = True

    @cached_property
    def _captioner(self) -> Captioner:
        return Captioner(self.captioner_name, self.device, **self.hub_options)


def for_captioner(frame: Image.Image) -> Image.Image:
    """The frame, reduced so that a chunk of large pictures does not fill the memory."""
    return frame.reduce(max(1, max(frame.size) // CAPTION_PIXELS))


def as_meme(given: Any) -> Meme:
    if isinstance(given, Meme):
        return given
    if isinstance(given, Mapping):
        image = given.get("image")
        if isinstance(image, Mapping):  # An undecoded `datasets.Image`.
            image = image["bytes"] or image["path"]
        return Meme(text=given.get("text"), image=image, caption=given.get("caption"))
    if isinstance(given, str) and not os.path.isfile(given):  # noqa: PTH113 (Path raises on a long string)
        raise UserError(f'A bare string is the path of an image, and {given[:80]!r} is not one. Pass {{"text": ...}}.')
    return Meme(image=given)
