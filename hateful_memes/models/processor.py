"""The processor of every system: text, caption and picture to a model's inputs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoTokenizer, BatchFeature, PreTrainedTokenizerBase, ProcessorMixin

from .errors import UserError
from .hub_code import code_reference, copy_code
from .hub_publishing import SafePush, pushing_safely
from .images import read_frames
from .meme import ImageSource
from .modeling_base import HUB_OPTIONS
from .outdated import correct_folder
from .preparation import SENTENCE_FOLDER, Preparation, Window


class MemeProcessor(Preparation, SafePush, ProcessorMixin):
    """Prepares memes for one checkpoint, and leaves out whatever its model does not read.

    Args:
        max_length: The encoder's window, in tokens.
        pad_to_window: Pad every text to the whole window, for encoders that were trained so.
        lowercase: Lower-case the text, for encoders whose tokenizer should but does not.
        undisguise: Join spaced letters and spell out leetspeak.
        prefix: What the encoder expects before each text, such as E5's "query: ".
        reads_caption: Put the caption after the text, as the second of a pair.
        captioner: The model that the pipeline writes missing captions with.
        image_size: `[height, width]` to resize pictures to, whole. `None` for a model that reads no picture.
        picture_optional: The model also scores a text that comes without a picture.
        sentence_length: For a Fusion with a text tower, the most tokens of `sentence_tokenizer` that each window gets
            as `sentence_ids`.

    >>> model(**processor(images=["meme.png"], text=["its words"], return_tensors="pt")).logits  # [batch, labels]
    """

    sentence_tokenizer: Any = None  # Not an argument, since Transformers would then require one of every checkpoint.

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        max_length: int = 512,
        pad_to_window: bool = False,
        lowercase: bool = False,
        reads_caption: bool = False,
        captioner: str | None = None,
        image_size: Sequence[int] | None = None,
        image_mean: Sequence[float] = (0.5, 0.5, 0.5),
        image_std: Sequence[float] = (0.5, 0.5, 0.5),
        resample: int = Image.Resampling.BICUBIC,
        sentence_length: int | None = None,
        undisguise: bool = False,
        picture_optional: bool = False,
        prefix: str = "",
    ) -> None:
        super().__init__(tokenizer)
        self.max_length, self.pad_to_window, self.lowercase = max_length, pad_to_window, lowercase
        self.reads_caption, self.captioner = reads_caption, captioner
        self.prefix = prefix
        self.image_size = list(image_size) if image_size else None
        self.image_mean, self.image_std, self.resample = list(image_mean), list(image_std), int(resample)
        self.sentence_length, self.undisguise, self.picture_optional = sentence_length, undisguise, picture_optional
        self.auto_map = {"AutoProcessor": code_reference(type(self))}

    def __call__(
        self,
        images: ImageSource | Sequence[ImageSource] | None = None,
        text: str | Sequence[str] | None = None,
        caption: str | Sequence[str] | None = None,
        *,
        truncation: bool = False,
        padding: bool | str = True,
        return_tensors: str | None = None,
    ) -> BatchFeature:
        """One window and the first frame of each meme. A longer text is an error unless `truncation` is set."""
        if text is None:
            raise UserError('The processor needs text=. Pass "" for a meme without words; the pipeline can read them.')
        texts = _as_list(text)
        captions = _one_each("caption", caption, len(texts)) if self.reads_caption else [None] * len(texts)
        windows = [self.windows(*pair) for pair in zip(texts, captions, strict=True)]
        if not truncation and any(len(each) > 1 for each in windows):
            raise UserError(
                f"A text is longer than the model's window of {self.max_length} tokens. "
                "Use the pipeline, which scores all of it, or pass truncation=True to cut it."
            )
        first = [each[0] for each in windows]
        if padding:
            data = self.pad(first, to_window=padding == "max_length")
        else:
            data = {name: [window[name] for window in first] for name in first[0]}  # type: ignore[misc]
        if self.image_size and (self.needs_picture or images is not None):
            frames = [read_frames(image, frames=1)[0] for image in _one_each("images", images, len(texts))]
            data["pixel_values"] = self.normalise(self.resize(frames))
        return BatchFeature(data, tensor_type=return_tensors)

    def pad(self, windows: Sequence[Window], to_window: bool = False) -> dict[str, Tensor]:
        """Windows to `[batch, length]` tensors."""
        return {name: torch.from_numpy(rows) for name, rows in self.token_arrays(windows, to_window).items()}

    def resize(self, frames: Sequence[Image.Image]) -> Tensor:
        """RGB frames to `[frames, 3, height, width]` bytes."""
        return torch.from_numpy(self.pixel_array(frames)).permute(0, 3, 1, 2)

    def normalise(self, pixels: Tensor) -> Tensor:
        """`[batch, 3, height, width]` bytes to `pixel_values`."""
        mean, std = torch.tensor([self.image_mean, self.image_std], device=pixels.device)[..., None, None]
        return (pixels / 255 - mean) / std

    def settings(self) -> dict[str, Any]:
        """The arguments, less the tokenizer, that build this processor again."""
        return {key: value for key, value in self.to_dict().items() if key not in ("auto_map", "processor_class")}

    @pushing_safely
    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> Any:
        copy_code(Path(save_directory))
        correct_folder(Path(save_directory))  # `Trainer` has just saved the model, whose class may not be one of ours.
        if self.sentence_length:
            self.sentence_tokenizer.save_pretrained(Path(save_directory, SENTENCE_FOLDER))
        return super().save_pretrained(save_directory, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(pretrained_model_name_or_path, **kwargs)
        processor = loaded[0] if isinstance(loaded, tuple) else loaded
        if processor.sentence_length:
            options = {option: kwargs[option] for option in HUB_OPTIONS if option in kwargs}
            options["subfolder"] = Path(options.get("subfolder") or "", SENTENCE_FOLDER).as_posix()
            processor.sentence_tokenizer = AutoTokenizer.from_pretrained(
                pretrained_model_name_or_path, trust_remote_code=False, **options
            )
        return loaded


def _as_list(value: Any) -> list:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]


def _one_each(argument: str, value: Any, count: int) -> list:
    values = [] if value is None else _as_list(value)
    if len(values) != count:
        raise UserError(f"This model needs {argument}= for each text: expected {count}, found {len(values)}.")
    return values
