"""From a checkpoint's name to a pipeline that is ready to score."""

import logging
import os
from typing import Any

from hateful_memes.checkpoint.folder import Checkpoint, load_checkpoint
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.features.precision import set_precision
from hateful_memes.models.hub_code import PIPELINE_TASK
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.devices import Device, chosen_device

log = logging.getLogger(__name__)


def pipeline(
    model: str | os.PathLike[str] | Checkpoint,
    *,
    precision: str = "auto",
    device: Device | None = None,
    captioner: str | None = None,
    **hub_options: Any,
) -> MemeClassificationPipeline:
    """The `meme-classification` pipeline for `"starter"`, a folder or a Hub id. It runs the installed code only.

    `precision` is `auto`, `fp32`, `bf16` or `int8`. `captioner` names a model to write the captions that are missing.
    `device` is one such as `cpu` or `cuda:1`.
    `hub_options` are `revision`, `token`, `cache_dir` and `local_files_only`.

        >>> classify = pipeline("runs/imgbert")
        >>> classify({"image": "meme.png", "text": "its words"})
        [{'task': 'hate', 'label': 'hateful', 'score': 0.03}, ...]
    """
    device = chosen_device(device)
    checkpoint = model if isinstance(model, Checkpoint) else load_checkpoint(model, **hub_options)
    if warning := RunRecord.of(checkpoint.model.config.to_dict()).threshold_warning():
        log.warning(warning)
    set_precision(checkpoint.model.to(device), precision)
    return MemeClassificationPipeline(
        checkpoint.model,
        checkpoint.processor,
        captioner,
        task=PIPELINE_TASK,
        device=device,
        hub_options={name: value for name, value in hub_options.items() if name != "revision"},
    )
