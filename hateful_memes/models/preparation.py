"""From a meme's text and frames to arrays. It needs no torch, so that an ONNX export prepares memes the same way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from .errors import UserError
from .text_preparation import readable_text, undisguised

Window = dict[str, list[int]]  # The unpadded tokens of as much text as the encoder reads at once.

SENTENCE_FOLDER = "sentence_tokenizer"
NO_SENTENCE_TOKEN = -1  # Pads `sentence_ids`, which come without a mask.


class Preparation:
    """A subclass sets these attributes, which `MemeProcessor` describes."""

    tokenizer: Any
    sentence_tokenizer: Any
    max_length: int
    sentence_length: int | None
    pad_to_window: bool
    lowercase: bool
    undisguise: bool
    prefix: str
    reads_caption: bool
    image_size: list[int] | None
    resample: int
    picture_optional: bool

    @property
    def needs_picture(self) -> bool:
        return bool(self.image_size) and not self.picture_optional

    def windows(self, text: str, caption: str | None = None) -> list[Window]:
        """The whole text, in overlapping windows that each fit the encoder together with the caption."""
        texts = [self.prefix + readable_text(text)]
        if self.reads_caption:
            texts.append(self._checked_caption(caption))
        encoded = self.tokenizer(
            *([self._spelled(each)] for each in texts),
            max_length=self.max_length,
            truncation="only_first",
            stride=self.max_length // 8,
            return_overflowing_tokens=True,
            return_attention_mask=True,
            split_special_tokens=True,  # "[SEP]" in a meme is text.
        )
        count = len(encoded.pop("overflow_to_sample_mapping"))
        if self.sentence_length:
            options = {"truncation": True, "max_length": self.sentence_length, "split_special_tokens": True}
            encoded["sentence_ids"] = self.sentence_tokenizer(texts[:1], **options).input_ids * count
        return [{name: values[index] for name, values in encoded.items()} for index in range(count)]

    def token_arrays(self, windows: Sequence[Window], to_window: bool = False) -> dict[str, np.ndarray]:
        """Windows to padded `[batch, length]` arrays."""
        whole = to_window or self.pad_to_window
        padded, fillers = {}, {"input_ids": self.tokenizer.pad_token_id, "sentence_ids": NO_SENTENCE_TOKEN}
        for name in windows[0]:
            length = self.max_length if whole else max(len(window[name]) for window in windows)
            if name == "sentence_ids":
                length = (to_window and self.sentence_length) or max(len(window[name]) for window in windows)
            rows = np.full((len(windows), length), fillers.get(name, 0), np.int64)
            for row, window in zip(rows, windows, strict=True):
                row[: len(window[name])] = window[name]
            padded[name] = rows
        return padded

    def pixel_array(self, frames: Sequence[Image.Image]) -> np.ndarray:
        """RGB frames to `[frames, height, width, 3]` bytes. Nothing is cropped: a meme's edges carry its meaning."""
        height, width = self.image_size or frames[0].size[::-1]
        return np.stack([np.asarray(frame.resize((width, height), self.resample)) for frame in frames])

    def _spelled(self, text: str) -> str:
        text = text.lower() if self.lowercase else text
        return undisguised(text, self.tokenizer.tokenize) if self.undisguise else text

    def _checked_caption(self, caption: str | None) -> str:
        if caption is None:
            raise UserError(
                "This model was trained on supplied captions, and this meme has none. "
                "Give one (a caption column, or --captions FILE), or name a model to write it with --captioner."
            )
        caption = readable_text(caption)
        length, limit = len(self.tokenizer.tokenize(caption, split_special_tokens=True)), self.max_length // 2
        if length > limit:
            raise UserError(f"The caption has {length} tokens; the limit is {limit}. Shorten it.")
        return caption
