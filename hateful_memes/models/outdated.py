"""Notices weights that changed after a checkpoint's thresholds, scores and card were found, and withdraws those."""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from .config import FINGERPRINT
from .hub_code import PIPELINE_TASK
from .hub_publishing import CARD_FILE, keep_data_from_other_uploads

log = logging.getLogger(__name__)

CONFIG_FILE = "config.json"
TRAINER_FILE = "training_args.bin"  # Transformers' `Trainer` leaves it beside whatever it saves.
VALUES_PER_TENSOR = 64  # Few, since each costs a page of the file. Training changes nearly all.
_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
# The entries of a run's record that say where a model came from. All others describe its weights.
_STILL_TRUE = ("parent", "base_models", "data", "sources", "without_memory")


def fingerprints(folder: Path) -> list[str]:
    """A hash of values from all over each saved tensor, then the hashes that copies in bf16 and fp16 would have.

    Names play no part, since another release of Transformers may save others. Without readable weights it is empty.
    """
    whole, samples = folder / "model.safetensors", []
    try:
        for file in [whole] if whole.exists() else folder.glob("model-*-of-*.safetensors"):
            with safe_open(file, "pt") as tensors:
                for values in (tensors.get_tensor(name).flatten() for name in tensors.keys()):  # noqa: SIM118
                    if values.is_floating_point():
                        samples.append(values[:: len(values) // VALUES_PER_TENSOR + 1].clone())
    except (OSError, SafetensorError):  # Loading says what is wrong with the file.
        return []
    copies = ([sample.to(dtype).float().numpy().tobytes() for sample in samples] for dtype in _DTYPES)
    return [hashlib.sha256(b"".join(sorted(copy))).hexdigest()[:16] for copy in copies if copy]


def corrections(config: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """What to change in a config so that it is true of the weights in `folder`. Nothing, if they are its own.

    `rescaling` stays, since it is part of the `forward` that was trained.
    """
    recorded = config.get(FINGERPRINT) or []
    found = fingerprints(folder) if recorded or (folder / TRAINER_FILE).exists() else []
    if not found or found[0] in recorded:
        return {}
    run = {key: value for key, value in (config.get("run") or {}).items() if key in _STILL_TRUE}
    return {
        FINGERPRINT: found,
        "thresholds": [0.5] * len(config["thresholds"]),
        "run": run | {"trained_elsewhere": True, "unchosen_thresholds": [task["name"] for task in config["tasks"]]},
    }


def correct_folder(folder: Path, is_copy: bool = False) -> None:
    """Write the `corrections` into the folder's config, if it has one of ours, and take its outdated card away.

    A README that is not one of our cards is left alone. The program that changed the weights may upload the folder
    next, so the data files are kept from it.
    """
    file, card = folder / CONFIG_FILE, folder / CARD_FILE
    config = json.loads(file.read_bytes()) if file.exists() else {}
    if "format_version" not in config or not (changes := corrections(config, folder)):
        return
    is_step_of_trainer = re.fullmatch(r"checkpoint-\d+", folder.name)  # The Hub reads only the topmost folder's rules.
    keep_data_from_other_uploads(folder.parent if is_step_of_trainer else folder)
    if card.exists() and PIPELINE_TASK.encode() in (content := card.read_bytes()):
        name = f"README.outdated-{hashlib.sha256(content).hexdigest()[:8]}.md"
        card.replace(folder / name)  # It may hold its owner's edits.
        log.warning("The model card is about earlier weights, so it is %s.", "left out" if is_copy else f"now {name}")
    aside = file.with_name(f".{file.name}.writing")
    aside.write_text(json.dumps(config | changes, indent=2, sort_keys=True) + "\n", encoding="utf-8")
    aside.replace(file)
