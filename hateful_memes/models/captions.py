"""One sentence about each picture, from any `image-text-to-text` model."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from .encoders import WEIGHTS_ONLY
from .errors import UserError

DEFAULT_CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPT = "Describe the picture in one short sentence."
MAX_NEW_TOKENS = 30
BATCH_SIZE = 8


class Captioner:
    """Greedy captions that do not depend on the batch. `hub_options` (`revision`, `token`...) go to `from_pretrained`.

    >>> Captioner(DEFAULT_CAPTIONER)(read_frames("meme.png", frames=1))
    ['The image is a simple, cartoon-style illustration of a tree.']
    """

    def __init__(self, name: str, device: torch.device | str = "cpu", **hub_options: Any) -> None:
        options = {**hub_options, "trust_remote_code": False}
        dtype = torch.float32 if torch.device(device).type == "cpu" else "auto"
        try:
            self.processor = AutoProcessor.from_pretrained(name, **options)
            model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, **WEIGHTS_ONLY, **options)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(
                f"Expected an image-text-to-text model as the captioner, but {name} could not be loaded as one "
                f"({cause}). Name one such as {DEFAULT_CAPTIONER}, or supply the captions."
            ) from error
        self.model = model.to(device).eval()
        self.processor.tokenizer.padding_side = "left"
        # Tiles let a model read small print, at up to 17 times the cost. A caption needs only the whole view.
        if hasattr(self.processor.image_processor, "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = False

    def __call__(self, images: Sequence[Image.Image]) -> list[str]:
        """A caption for each RGB image, in order."""
        batches = (images[start : start + BATCH_SIZE] for start in range(0, len(images), BATCH_SIZE))
        return [caption for batch in batches for caption in self._describe(batch)]

    @torch.inference_mode()
    def _describe(self, images: Sequence[Image.Image]) -> list[str]:
        inputs = self._inputs(images).to(self.model.device, self.model.dtype)
        tokens = self.model.generate(**inputs, max_new_tokens=MAX_NEW_TOKENS, do_sample=False, num_beams=1)
        if "input_ids" in inputs and not self.model.config.is_encoder_decoder:
            tokens = tokens[:, inputs["input_ids"].shape[1] :]
        return [_first_sentence(text) for text in self.processor.batch_decode(tokens, skip_special_tokens=True)]

    def _inputs(self, images: Sequence[Image.Image]) -> Any:
        if not self.processor.chat_template:  # BLIP, GIT and their kind caption unprompted
            return self.processor(images=list(images), return_tensors="pt")
        chats = [
            [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": PROMPT}]}]
            for image in images
        ]
        return self.processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        )


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\w{3}[.!?]) ", " ".join(text.split()), maxsplit=1)[0]
