"""The `meme-classification` pipeline: from memes as users have them to scores."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, Pipeline

from .added import added_to
from .captions import Captioner
from .config import check_format, tasks_in
from .copy_match import Matcher
from .copy_search import key_of
from .errors import UserError
from .hub_code import attach_code
from .hub_publishing import SafePush, pushing_safely
from .images import read_frames
from .meme import Meme
from .modeling_base import embed_images
from .ocr import read_picture
from .pipeline_inputs import as_meme, several
from .tensor_files import apply_umask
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
    key: bytes | None = field(default=None, repr=False)  # What `CopySearch` looks a meme with a picture up by.


@dataclass
class _Opened:
    """A prediction in the making, with the picture reduced to what the model and the captioner need."""

    prediction: Prediction
    pixels: Tensor | None = None
    to_caption: Image.Image | None = None
    read_text: str | None = None


class MemeClassificationPipeline(SafePush, Pipeline):
    """Scores memes whole: it reads missing text by OCR, writes missing captions, and covers all frames and windows.

    A meme is a dict of `image`, `text` and `caption`, or an image alone: a path, bytes, base64, an open file, a PIL
    image or an array. `top_k` keeps only that many labels, the highest first.

    >>> classify({"image": "meme.png", "text": "its words"})
    [{'task': 'hate', 'label': 'hateful', 'score': 0.03}, ...]

    Where the text was read from the image, each entry also has it as `text`. A list of memes, a DataFrame or a batch of
    columns gives a list of results, and a data set or any other iterable an iterator. `score` is the same with a result
    for every meme, failed ones included.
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
        self._matcher = Matcher(added_to(model), self.tasks)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        finish = partial(self.postprocess, **self._postprocess_params | self._sanitize_parameters(**kwargs)[2])
        if (memes := several(inputs)) is None:
            return self([inputs], **kwargs)[0]
        results = map(finish, self.score(map(as_meme, memes)))
        return list(results) if isinstance(memes, list) else results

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
        try:
            return self._open(meme) if self._opens(meme) else _Opened(Prediction(meme))
        except UserError as error:
            return _Opened(Prediction(replace(meme, error=str(error))))
        except (MemoryError, OverflowError, ValueError) as error:  # What Pillow and NumPy make of an extreme shape.
            problem = f"The image cannot be brought to the model's size ({error!r}). Give it a more usual shape."
            return _Opened(Prediction(replace(meme, error=problem)))

    def _open(self, meme: Meme) -> _Opened:
        if meme.image is None:
            wanted = "an image" if self.processor.needs_picture or meme.text is not None else "text or an image"
            raise UserError(f"This model needs {wanted} for each meme, and this one has none.")
        opened, frames = _Opened(Prediction(meme)), read_frames(meme.image)
        if meme.text is None:
            reading = read_picture(frames)
            opened.prediction = Prediction(replace(meme, text=reading.text), text_was_read=True, unread=reading.unread)
            opened.read_text = reading.text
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
        for opened, each, scored in zip(usable, encoded, score_views(self.model, self.processor, encoded), strict=True):
            prediction = opened.prediction
            prediction.probabilities, prediction.neighbours = scored.probabilities, scored.neighbours
            prediction.key = None if each.frames is None else key_of(each.frames, prediction.meme.text or "")
        self._match(usable)
        return [opened.prediction for opened in chunk]

    def _match(self, chunk: list[_Opened]) -> None:
        if self._matcher.added is not added_to(self.model):
            self._matcher = Matcher(added_to(self.model), self.tasks)
        # A caller may have put more words to what was read, and no picture can vouch for those.
        self._matcher.decide([(opened.prediction, opened.read_text == opened.prediction.meme.text) for opened in chunk])

    def postprocess(self, prediction: Prediction, top_k: int | None = None) -> list[dict[str, Any]]:
        if prediction.meme.error is not None:
            raise UserError(prediction.meme.error)
        read = {"text": prediction.meme.text} if prediction.text_was_read else {}
        read |= {name: value for name in ("unread", "match") if (value := getattr(prediction, name))}
        names = [(task.name, label) for task in self.tasks for label in task.labels]
        entries = [
            {"task": task, "label": label, "score": score, **read}
            for (task, label), score in zip(names, prediction.probabilities.tolist(), strict=True)
        ]
        return entries if top_k is None else sorted(entries, key=lambda entry: -entry["score"])[:top_k]

    @pushing_safely
    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        attach_code(self.model, Path(save_directory))
        self.model.save_pretrained(save_directory, **kwargs)
        apply_umask(Path(save_directory).glob("model*.safetensors"))
        self.processor.save_pretrained(save_directory)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict, dict, dict]:
        # Batches and workers are sized here, and Transformers hands its loading options on to the pipeline.
        if unknown := parameters.keys() - {"batch_size", "num_workers", "local_files_only", "top_k"}:
            raise TypeError(f"The meme-classification pipeline does not take {sorted(unknown)}.")
        if (top_k := parameters.get("top_k")) is not None and (not isinstance(top_k, int) or top_k < 1):
            raise UserError(f"Expected top_k to be a whole number from 1, or None for all labels, but found {top_k!r}.")
        return {}, {}, {"top_k": top_k} if "top_k" in parameters else {}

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
