"""Scores memes with an ONNX export. Neither this file nor any that it imports needs torch."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from PIL import Image
from safetensors.numpy import load_file
from transformers import AutoTokenizer

from .errors import UserError
from .images import read_frames
from .meme import ImageSource
from .ocr import read_picture
from .onnx_files import IMAGE_GRAPH, MODEL_GRAPH, ONNX_SETTINGS
from .preparation import SENTENCE_FOLDER, Preparation, Window

WINDOWS_PER_BATCH = 8


class OnnxClassifier(Preparation):
    """The model in an export's folder. `session_options`, such as `providers`, go to ONNX Runtime.

    >>> OnnxClassifier("my-model")(image="meme.png", text="its words")
    {'scores': {'hateful': 0.03, ...}, 'labels': []}
    """

    def __init__(self, folder: str | os.PathLike[str], **session_options: Any) -> None:
        folder = Path(folder)
        if (folder / "config.json").exists():
            raise UserError(f"Expected an ONNX export, but {folder} holds a checkpoint. Export that with --onnx.")
        settings = json.loads((folder / ONNX_SETTINGS).read_bytes())
        vars(self).update(settings["processor"])
        self.thresholds: dict[str, float] = settings["thresholds"]  # In the order of the graph's output.
        self.tokenizer = _tokenizer(folder)
        self.sentence_tokenizer = _tokenizer(folder / SENTENCE_FOLDER) if self.sentence_length else None
        self._memory = load_file(folder / settings["memory"]) if settings["memory"] else {}
        self._model = InferenceSession(folder / MODEL_GRAPH, **session_options)
        self._image_encoder: Any = self.image_size and InferenceSession(folder / IMAGE_GRAPH, **session_options)

    def __call__(
        self, image: ImageSource | None = None, text: str | None = None, caption: str | None = None
    ) -> dict[str, Any]:
        """Each label's score, and the `labels` that pass their thresholds. `image` is a path, bytes or a PIL image.

        Without `text`, it is read from the image and returned as `text`. `unread` then marks text that was illegible.
        """
        if image is None and (self.needs_picture or text is None):
            wanted = "an image" if self.needs_picture else "text or an image"
            raise UserError(f"This model needs {wanted} for each meme, and this one has none.")
        if self.reads_caption and caption is None:
            raise UserError("This model needs a caption for each meme, and an ONNX export cannot write one. Give it.")
        read: dict[str, Any] = {}
        frames: Any = read_frames(image) if image is not None and (self.image_size or text is None) else []
        if text is None:
            reading = read_picture(frames)
            text, read = reading.text, {"text": reading.text, **({"unread": True} if reading.unread else {})}
        highest = self._score_views(self.windows(text, caption), frames).max(axis=0)
        scores = dict(zip(self.thresholds, highest.tolist(), strict=True))
        return {"scores": scores, "labels": [name for name in scores if scores[name] > self.thresholds[name]], **read}

    def _score_views(self, windows: Sequence[Window], frames: Sequence[Image.Image]) -> np.ndarray:
        """`[views, labels]` probabilities, for every window with every frame."""
        pictures, scored = self._picture_inputs(frames), []
        for start in range(0, len(windows), WINDOWS_PER_BATCH):
            tokens = self.token_arrays(batch := windows[start : start + WINDOWS_PER_BATCH])
            for picture in pictures:
                repeated = {name: np.tile(row, (len(batch), 1)) for name, row in picture.items()}
                scored += self._model.run(None, tokens | repeated | self._memory)
        return np.concatenate(scored)

    def _picture_inputs(self, frames: Sequence[Image.Image]) -> list[dict[str, np.ndarray]]:
        if not self.image_size:
            return [{}]
        if frames:
            (rows,) = self._image_encoder.run(None, {"pixels": self.pixel_array(frames)})
        else:  # Zeros stand for no picture.
            rows = np.zeros((1, self._image_encoder.get_outputs()[0].shape[1]), np.float32)
        return [{"image_embeds": row} for row in rows]


def _tokenizer(folder: Path) -> Any:
    (folder / "tokenizer.json").stat()  # Without it, Transformers builds an empty tokenizer.
    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
