"""Joining the public encoders and the parts that were trained for the starter into an ordinary Fusion checkpoint."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from torch import Tensor

from hateful_memes.checkpoint.folder import Checkpoint, save_checkpoint
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import WOAH_TASKS
from hateful_memes.models.memory import under
from hateful_memes.models.tensor_files import read_tensors
from hateful_memes.runtime.files import locked, staging
from hateful_memes.runtime.messages import first_line
from hateful_memes.starter import DESCRIPTION_FILE, WEIGHTS_FILE
from hateful_memes.systems.fusion_encoders import untrained_fusion
from hateful_memes.systems.settings import Settings

log = logging.getLogger(__name__)

ENCODER_FILES = ["config.json", "model.safetensors", "preprocessor_config.json", "tokenizer*.json"]
LONGEST_WAIT = 3600  # Seconds, for another process that is downloading the same files.


def assemble_in(folder: Path, parts: Path, **hub_options: Any) -> None:
    """The folder appears whole or not at all, however many processes ask for it."""
    with locked(folder.parent, wait=LONGEST_WAIT):
        if not folder.exists():
            description = json.loads((parts / DESCRIPTION_FILE).read_bytes())
            checkpoint = assembled(description, read_tensors(parts / WEIGHTS_FILE), **hub_options)
            with staging(folder.with_name(".assembling"), folder) as aside:
                save_checkpoint(checkpoint, aside)


@torch.no_grad()
def assembled(description: dict[str, Any], weights: dict[str, Tensor], **hub_options: Any) -> Checkpoint:
    """`weights` has the head, a low-rank update of the sentence encoder's layers, and hashes of the training texts."""
    checkpoint = before_training(description, **hub_options)
    model, update = checkpoint.model, under("update/", weights)
    for layer in {name.rpartition(".")[0] for name in update}:
        change = update[f"{layer}.up"].float() @ update[f"{layer}.down"].float()
        model.sentence_encoder.get_submodule(layer).weight += change
    model.head.load_state_dict(under("head/", weights))
    model.config.update({"thresholds": description["thresholds"], "run": description["run"]})
    checkpoint.trained_on = {bytes(key).hex() for key in weights["trained_on"].tolist()}
    return checkpoint


def before_training(description: dict[str, Any], **hub_options: Any) -> Checkpoint:
    settings = Settings(**download(description["encoders"], **hub_options), fusion_size=description["pixels"])
    model, processor = untrained_fusion(settings, list(WOAH_TASKS.values()))
    model.config.picture_optional = processor.picture_optional = processor.undisguise = True
    return Checkpoint(model, processor)


def download(encoders: dict[str, dict[str, Any]], **hub_options: Any) -> dict[str, Any]:
    """The folder of each encoder, at its pinned revision."""
    needed = " and ".join(f"{each['name']} ({each['gigabytes']} GB)" for each in encoders.values())
    log.info("Assembling the starter, once, from %s.", needed)
    options = {name: hub_options[name] for name in ("token", "cache_dir", "local_files_only") if name in hub_options}
    try:
        return {
            role: snapshot_download(each["name"], revision=each["revision"], allow_patterns=ENCODER_FILES, **options)
            for role, each in encoders.items()
        }
    except OSError as error:
        raise UserError(
            f"On first use the starter downloads {needed} from the Hugging Face Hub, but that failed "
            f"({first_line(error)}). Connect and try again. For a machine without a network, run "
            "`hateful-memes export starter --output-dir DIR` elsewhere, and give that folder as MODEL."
        ) from error
