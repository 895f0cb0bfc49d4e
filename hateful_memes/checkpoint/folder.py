"""Writing a checkpoint folder whole, and loading one with the installed code alone."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel
from transformers.utils import cached_file
from transformers.utils.hub import resolve_revision

import hateful_memes.auto  # noqa: F401
from hateful_memes import starter
from hateful_memes.checkpoint.card import write_card
from hateful_memes.models.config import FINGERPRINT, check_format
from hateful_memes.models.encoders import WEIGHTS_ONLY, compute_only_cls
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_code import attach_code
from hateful_memes.models.hub_errors import hub_refusal
from hateful_memes.models.hub_publishing import ENDPOINT_FILES
from hateful_memes.models.hub_repository import TRAINED_ON_FILE
from hateful_memes.models.memory import MEMORY_FILES
from hateful_memes.models.modeling_base import require_all_weights
from hateful_memes.models.onnx_files import ONNX_SETTINGS
from hateful_memes.models.outdated import CONFIG_FILE, TRAINER_FILE, corrections, fingerprints
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.tensor_files import apply_umask
from hateful_memes.runtime.files import locked, staging
from hateful_memes.runtime.messages import first_line, quiet_transformers
from hateful_memes.runtime.plugins import load_plugins

ENDPOINT_FOLDER = Path(__file__).with_name("endpoint")
_WRITING, _WRITTEN = ".writing", ".written"


@dataclass
class Checkpoint:
    """`trained_on` holds the `meme_keys` of the training memes.

    `has_outdated_card` says that the card beside the loaded weights, if there is one, is about earlier weights.
    """

    model: PreTrainedModel
    processor: MemeProcessor
    trained_on: set[str] = field(default_factory=set)
    has_outdated_card: bool = False


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """Make `folder` a complete Hub repository. The caller holds its lock.

    The files are written aside first, so a kill or a full disk leaves the earlier checkpoint as it was.
    """
    _move_in(folder)
    try:
        with staging(folder / _WRITING, folder / _WRITTEN) as aside, quiet_transformers():
            attach_code(checkpoint.model, aside)
            config = checkpoint.model.config
            setattr(config, FINGERPRINT, None)  # The caller vouches that the config is about these weights.
            _save_on_any_rank(checkpoint.model, aside)
            setattr(config, FINGERPRINT, fingerprints(aside))
            config.save_pretrained(aside)
            apply_umask(aside.glob("*.safetensors"))
            checkpoint.processor.save_pretrained(aside)
            for name in ENDPOINT_FILES:
                shutil.copyfile(ENDPOINT_FOLDER / name, aside / name)
            write_card(aside)
            (aside / TRAINED_ON_FILE).write_text(json.dumps(sorted(checkpoint.trained_on)))
            (aside / ".contents").write_text("\n".join(file.name for file in aside.iterdir()))
    except SafetensorError as error:
        raise OSError(f"Cannot write the checkpoint to {folder}: {error}") from error
    _move_in(folder)


def _save_on_any_rank(model: PreTrainedModel, folder: Path) -> None:
    """Transformers writes nothing but on rank 0. Each machine assembles a starter, in whichever process is first."""
    vars(model)["should_save_on_this_rank"] = lambda is_main_process: True
    try:
        model.save_pretrained(folder)
    finally:
        del model.should_save_on_this_rank


def _move_in(folder: Path) -> None:
    """Move a written checkpoint into place. The folder has no config meanwhile, so a mix of two never loads."""
    written = folder / _WRITTEN
    if (written / CONFIG_FILE).exists():
        (folder / CONFIG_FILE).unlink(missing_ok=True)
        contents = (written / ".contents").read_text().splitlines()
        for name in set(MEMORY_FILES) - set(contents):
            (folder / name).unlink(missing_ok=True)
        for name in sorted(contents, key=lambda name: name == CONFIG_FILE):
            if (written / name).is_dir():
                shutil.rmtree(folder / name, ignore_errors=True)
            if (written / name).exists():
                (written / name).replace(folder / name)
    shutil.rmtree(written, ignore_errors=True)


def read_config(name: str | os.PathLike[str], **hub_options: Any) -> dict[str, Any]:
    """The config of a checkpoint in a folder or on the Hub, or of the starter. Anything else is refused.

    If the weights were changed elsewhere, it comes without the thresholds and figures of the earlier ones.
    """
    config, changes = _config_and_corrections(name, **hub_options)
    return config | changes


def _config_and_corrections(name: str | os.PathLike[str], **hub_options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    load_plugins()  # They may register the model's class.
    folder = Path(name := starter.resolve(name, **hub_options))
    if (folder / _WRITTEN / CONFIG_FILE).exists():  # A save was killed in its last moment, or is in it now.
        with locked(folder, wait=5):
            _move_in(folder)
    if (folder / ONNX_SETTINGS).exists() and not (folder / CONFIG_FILE).exists():
        raise UserError(f"Expected a checkpoint, but {name} is an ONNX export. Give the model that it was made from.")
    advice = "Give a folder that `hateful-memes train` wrote, the Hub id of one, or the name starter."
    if folder.exists() and not (folder / CONFIG_FILE).is_file():
        raise UserError(f"Expected a checkpoint, but {name} holds no {CONFIG_FILE}. {advice}")
    try:
        config = PreTrainedConfig.get_config_dict(name, **hub_options)[0]
    except (OSError, HFValidationError) as error:
        raise UserError(f"Expected a checkpoint, but cannot open {name} ({first_line(error)}). {advice}") from error
    if "format_version" not in config:
        raise UserError(f"Expected a meme classifier, but {name} is a model that was not trained as one. {advice}")
    check_format(config["format_version"])
    if not folder.is_dir():
        with _explaining_errors(name):  # Transformers would take weights that did not download for missing ones.
            files = ["model*.safetensors", TRAINER_FILE]
            folder = Path(snapshot_download(name, allow_patterns=files, **_pinning(hub_options)))
    return config, corrections(config, folder)


def _pinning(hub_options: dict[str, Any]) -> dict[str, Any]:
    return {key: hub_options.get(key) for key in ("revision", "token", "cache_dir", "local_files_only")}


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        if hub_refusal(error):
            raise UserError(f"Cannot download {name} ({first_line(error)}). Try again.") from error
        raise UserError(
            f"{name} is damaged or incomplete ({first_line(error)}). Download or train it again."
        ) from error


def load_checkpoint(name: str | os.PathLike[str], **hub_options: Any) -> Checkpoint:
    """Load in fp32. No code of the checkpoint's is run, and nothing is unpickled."""
    name = starter.resolve(name, **hub_options)
    # All parts come from one commit, while a run pushes more.
    hub_options["revision"] = resolve_revision(name, **_pinning(hub_options))
    _config, changes = _config_and_corrections(name, **hub_options)
    with _explaining_errors(name):
        with quiet_transformers():
            model, report = AutoModelForSequenceClassification.from_pretrained(
                name,
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
                **WEIGHTS_ONLY,
                **hub_options,
            )
            cached_file(name, "tokenizer.json", **hub_options)  # Without it, Transformers builds an empty tokenizer.
            processor = MemeProcessor.from_pretrained(name, trust_remote_code=False, **hub_options)
        file = cached_file(name, TRAINED_ON_FILE, _raise_exceptions_for_missing_entries=False, **hub_options)
        trained_on = set(json.loads(Path(file).read_text())) if file else set()
    require_all_weights(name, report)
    compute_only_cls(model.base_model)
    model.config.update(changes)
    return Checkpoint(model, processor, trained_on, has_outdated_card=bool(changes))
