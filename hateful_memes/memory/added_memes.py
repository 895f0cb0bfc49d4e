"""Making added memes for a model, and taking them along to the model that replaces it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from safetensors import SafetensorError, safe_open

from hateful_memes.checkpoint.folder import read_config
from hateful_memes.models.added import AddedMeme, AddedMemes, Labels, added_id, added_to, bare_picture
from hateful_memes.models.added_format_1 import added_rows
from hateful_memes.models.copy_search import key_of, vectors_of
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_bytes, read_frames
from hateful_memes.models.labels import Task, tasks_from_json
from hateful_memes.models.meme import Meme, whole_characters
from hateful_memes.models.memory import ADDED_FILE, MEMORY_FILE, MEMORY_FILES, Memory, under
from hateful_memes.models.modeling_base import embed_images
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.registry import MODEL_CLASSES
from hateful_memes.models.tensor_files import read_tensors
from hateful_memes.models.views import embed_frames
from hateful_memes.runtime.processes import progress

SAME_ENCODER = 0.95  # One encoder gives a meme's keys this cosine, whatever its precision and the file's compression.


def is_editable(model_type: str | None) -> bool:
    return getattr(MODEL_CLASSES.get(model_type or ""), "editable_memory", False)


def as_added(model: Any, processor: MemeProcessor, meme: Meme, labels: Labels) -> AddedMeme:
    file, text = image_bytes(meme.image or b""), whole_characters(meme.text or "")
    frames = read_frames(meme.image if isinstance(meme.image, str | Path) else file)  # An error then names the file.
    return AddedMeme(added_id(file, text), text, labels, _key(model, processor, frames, text), bare_picture(frames))


def _key(model: Any, processor: MemeProcessor, frames: Sequence[Image.Image], text: str) -> bytes:
    (vectors,) = embed_frames(partial(embed_images, model), processor, [processor.resize(frames)], model.device)
    return key_of(vectors, text)


def has_key_of(model: Any, processor: MemeProcessor, meme: AddedMeme) -> bool:
    """Whether the meme's key was made by this model's image encoder, as it was if only the head has been retrained."""
    stored, fresh = vectors_of([meme.key, _key(model, processor, read_frames(meme.picture), meme.text)])[:, 0]
    return bool(stored @ fresh >= SAME_ENCODER)


def with_keys_of(model: Any, processor: MemeProcessor, memes: Iterable[AddedMeme], count: int) -> Iterator[AddedMeme]:
    with progress("Embedding added memes", count) as bar:
        for meme in memes:
            yield replace(meme, key=_key(model, processor, read_frames(meme.picture), meme.text))
            bar.update()


def added_memes(model: Any) -> list[AddedMeme]:
    """The memes that were added to a loaded model, oldest first."""
    return list(added_to(model))


def keep_added(model: Any, processor: MemeProcessor, memes: Sequence[AddedMeme]) -> None:
    """Make these the added memes of a new model, to be saved with it. Of two with one id, the later counts."""
    if memes and not all(has_key_of(model, processor, meme) for meme in (memes[0], memes[-1])):
        memes = list(with_keys_of(model, processor, memes, len(memes)))
    model.added = AddedMemes(unsaved=memes)


def stored_memory(folder: Path) -> Memory:
    """The training memes of a Fusion or MNN checkpoint as they are on disk now, without the model."""
    memory, file = Memory(), folder / MEMORY_FILE
    try:
        if file.exists():
            memory.load_tensors(under("memory/", read_tensors(file)))
    except (SafetensorError, KeyError, ValueError) as error:
        raise UserError(f"Expected a memory, but {file} is damaged ({error}). Restore it, or delete it.") from error
    return memory


def has_added_rows(folder: Path) -> bool:
    """Whether added memes are among the training memes, as in format 1. Calibration leaves them there."""
    with suppress(FileNotFoundError, SafetensorError), safe_open(folder / MEMORY_FILE, "pt") as file:
        return any(name.startswith("memory/picture/") for name in file.keys())  # noqa: SIM118 (it is no dict)
    return False


def stored_added(folder: Path) -> AddedMemes:
    """The added memes of a checkpoint as they are on disk now, without the model."""
    config, file = read_config(folder), folder / ADDED_FILE
    if config["format_version"] > 1 or file.exists() or not is_editable(config["model_type"]):
        return AddedMemes(file)
    return AddedMemes(file, added_rows(stored_memory(folder), tasks_from_json(config["tasks"])))


def memes_to_keep(folder: Path, model_type: str | None, tasks: Sequence[Task]) -> list[AddedMeme]:
    """The memes that were added to the checkpoint in `folder`, oldest first. Refuse a successor that would lose any."""
    if not any((folder / name).exists() for name in MEMORY_FILES):
        return []
    memes = list(stored_added(folder))
    if memes and (obstacle := _obstacle(memes, model_type, tasks)):
        raise UserError(
            f"The memory in {folder} has added memes ({len(memes):,}), which this would lose: {obstacle}. "
            "Choose another folder, or first take them out with `hateful-memes memory remove`."
        )
    return memes


def _obstacle(memes: Sequence[AddedMeme], model_type: str | None, tasks: Sequence[Task]) -> str | None:
    if not is_editable(model_type):
        return "the new model cannot hold them"
    known = {task.name: task.labels for task in tasks}
    if lacking := {task for meme in memes for task in meme.labels} - known.keys():
        return f"they are labelled for the tasks {sorted(lacking)}, and the new model has {list(known)}"
    lost = {label for meme in memes for task, own in meme.labels.items() for label in own if label not in known[task]}
    return f"the new model lacks their labels {sorted(lost)}" if lost else None
