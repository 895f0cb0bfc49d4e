"""Write a folder that scores memes with ONNX Runtime, once it has been seen to agree with PyTorch."""

import io
import json
import logging
import shutil
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from transformers.dynamic_module_utils import get_relative_import_files

import hateful_memes.checkpoint
from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.inference.loading import pipeline
from hateful_memes.models import onnx_classifier
from hateful_memes.models.added import added_to
from hateful_memes.models.config import tasks_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import label_names
from hateful_memes.models.memory import MEMORY_FILE
from hateful_memes.models.onnx_files import ONNX_SETTINGS
from hateful_memes.models.preparation import SENTENCE_FOLDER
from hateful_memes.runtime.files import staging
from hateful_memes.runtime.messages import first_line

log = logging.getLogger(__name__)

TOLERANCE = 1e-4
SOURCE_CARD = "MODEL_CARD.md"
CODE_FOLDER = "meme_onnx"
FIXED_FILES = Path(hateful_memes.checkpoint.__file__).with_name("onnx_folder")

_ADVICE = "Use the checkpoint as it is, or train with other encoders."
_SENTENCE = "We love pizza, jazz and chess, and the weekend is the time for all three of them."


def require_exporter() -> None:
    if not find_spec("onnxscript"):
        raise UserError(
            'Exporting to ONNX needs packages that are not installed. In a clone, run: pip install ".[onnx]"'
        )


def save_onnx(checkpoint: Checkpoint, folder: Path) -> None:
    """Fill an empty `folder`, or leave it empty. The caller holds its lock."""
    from hateful_memes.checkpoint.onnx_graphs import write_graphs

    if added_to(checkpoint.model):
        raise UserError(
            "This model gives copies of its added memes their labels, which an ONNX export cannot do. To export it "
            "without them, make a copy with `hateful-memes export`, and take them out of that with `memory remove`."
        )
    log.info("Converting the model to ONNX. A large one takes a few minutes.")
    shutil.rmtree(written := folder / ".written", ignore_errors=True)  # A killed export may have left it.
    with staging(folder / ".writing", written) as aside:
        try:
            write_graphs(checkpoint, aside)
            _write_settings(checkpoint, aside)
            _write_code(aside)
            difference = _largest_difference(checkpoint, aside)
        except (UserError, OSError):
            raise
        except Exception as error:  # The errors of the exporter and of ONNX Runtime have no common base.
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            raise UserError(
                f"Cannot convert this model to ONNX ({first_line(cause)}), so nothing was written. {_ADVICE}"
            ) from error
        if not difference <= TOLERANCE:
            raise UserError(
                f"Expected ONNX Runtime's scores to be within {TOLERANCE:g} of PyTorch's, but one differs by "
                f"{difference:.2g}, so nothing was written. {_ADVICE}"
            )
    for file in sorted(written.iterdir(), key=lambda file: file.name == ONNX_SETTINGS):  # Nothing loads without it.
        file.rename(folder / file.name)
    written.rmdir()
    log.info("On trial memes, its scores differ from PyTorch's by at most %.1g.", difference)
    if (folder / MEMORY_FILE).exists():
        log.warning("%s holds training data. Share it only where you may share those memes.", folder / MEMORY_FILE)
    if checkpoint.processor.reads_caption:
        log.warning("The export writes no captions, so each meme must come with one.")


def _write_settings(checkpoint: Checkpoint, folder: Path) -> None:
    config, processor = checkpoint.model.config, checkpoint.processor
    processor.tokenizer.save_pretrained(folder)
    if processor.sentence_length:
        processor.sentence_tokenizer.save_pretrained(folder / SENTENCE_FOLDER)
    settings = {
        "thresholds": dict(zip(label_names(tasks_in(config)), config.thresholds, strict=True)),
        "memory": MEMORY_FILE if (folder / MEMORY_FILE).exists() else None,
        "processor": processor.settings() | {"captioner": None},  # It may be a local path.
    }
    (folder / ONNX_SETTINGS).write_text(json.dumps(settings, indent=2))


def _write_code(folder: Path) -> None:
    """The example, and a package of the classifier with all that it imports."""
    for file in FIXED_FILES.glob("*.*"):
        shutil.copyfile(file, folder / file.name)
    (package := folder / CODE_FOLDER).mkdir()
    shutil.copyfile(onnx_classifier.__file__, package / "__init__.py")
    for file in map(Path, get_relative_import_files(onnx_classifier.__file__)):
        shutil.copyfile(file, package / file.name)


def _largest_difference(checkpoint: Checkpoint, folder: Path) -> float:
    memes, classify = _trial_memes(checkpoint), onnx_classifier.OnnxClassifier(folder)
    found = [list(classify(**meme)["scores"].values()) for meme in memes]
    results = pipeline(checkpoint, precision="fp32", device="cpu")(memes)
    return float(np.abs(np.subtract(found, [[entry["score"] for entry in result] for result in results])).max())


def _trial_memes(checkpoint: Checkpoint) -> list[dict[str, Any]]:
    """Texts from none to several windows, a still, an animation and, if the model allows it, no picture."""
    processor, random = checkpoint.processor, np.random.default_rng(0)
    frames = [Image.fromarray(random.integers(256, size=(4, 6, 3), dtype=np.uint8)).resize((96, 64)) for _ in range(3)]
    frames[0].save(animation := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:], duration=500)
    long = " ".join(islice(cycle(_SENTENCE.split()), min(2 * processor.max_length, 1024)))
    memes: list[tuple[Any, str]] = [(frames[0], ""), (frames[1], long), (animation.getvalue(), _SENTENCE)]
    if not processor.needs_picture:
        memes.append((None, "Time for c4ke!"))
    return [{"image": image, "text": text, "caption": "a little jazz"} for image, text in memes]
