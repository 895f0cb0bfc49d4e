"""Set a checkpoint's probabilities and thresholds on a user's own labels, without training."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import astuple
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from hateful_memes.checkpoint.card import model_card
from hateful_memes.checkpoint.folder import CONFIG_FILE, load_checkpoint, read_config, save_checkpoint
from hateful_memes.checkpoint.rescaling import rescale
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.data.columns import gold_of, origin_of
from hateful_memes.data.load import Data
from hateful_memes.data.options import PathName
from hateful_memes.data.recognition import meme_keys
from hateful_memes.evaluation.calibration import Calibration, fit_calibration, rescaled
from hateful_memes.evaluation.scores import no_better_than_constant
from hateful_memes.evaluation.thresholds import check_max_fpr, check_share
from hateful_memes.inference.loading import pipeline
from hateful_memes.memory.added_memes import memes_to_keep
from hateful_memes.models.added import WAIT
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_publishing import CARD_FILE
from hateful_memes.models.labels import Task, tasks_from_json
from hateful_memes.runtime.devices import Device
from hateful_memes.runtime.files import locked
from hateful_memes.starter import is_starter
from hateful_memes.workflows.calibration_memes import labelled_splits, unseen_splits
from hateful_memes.workflows.labelled_scores import LabelledScores, known_keys, score_labelled
from hateful_memes.workflows.output_folder import claimed

log = logging.getLogger(__name__)


def calibrate(
    model: PathName,
    data: Data,
    *,
    max_fpr: float | None = None,
    prevalence: float | None = None,
    output_dir: PathName | None = None,
    on: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    precision: str = "auto",
    captioner: str | None = None,
    device: Device | None = None,
    **data_options: Any,
) -> dict[str, Any]:
    """Fit `model` to the labelled memes in `data` that it has not seen, and return what to expect of it.

    The thresholds are chosen for the best F1 or, with `max_fpr`, for that false-positive rate with 95% confidence.
    `prevalence` is the share of your traffic that is hateful, if that differs from the share in `data`. The model is
    changed in its own folder, or saved in `output_dir`; a `dry_run` changes nothing.

        >>> found = calibrate("starter", "labels.csv", max_fpr=0.01, prevalence=0.02, output_dir="runs/mine")
        >>> found["tasks"]["hate"]["labels"]["hateful"]["alerts_per_1000"]["interval"]
    """
    for option, share in ("--max-fpr", max_fpr), ("--prevalence", prevalence):
        if share is not None:
            check_share(option, share)
    folder, config = None if dry_run else _destination(model, output_dir), read_config(model)
    run, tasks = RunRecord.of(config), tasks_from_json(config["tasks"])
    elsewhere = folder if folder and folder.resolve() != Path(model).resolve() else None
    if elsewhere:
        memes_to_keep(elsewhere, None, [])
    with claimed(elsewhere, None, overwrite) if elsewhere else nullcontext():
        labelled, checkpoint = labelled_splits(data, run, tasks, on, data_options), load_checkpoint(model)
        splits, seen = unseen_splits(labelled, known_keys(checkpoint), run, on)
        if splits and max_fpr is not None:  # Before the scoring, which may take long.
            check_max_fpr(tasks, np.concatenate([gold_of(split, tasks) for split in splits]), max_fpr)

        checkpoint.model.config.run = None  # Or else loading would advise the very calibration that is under way.
        classify = pipeline(checkpoint, precision=precision, captioner=captioner, device=device)
        found, seen = _without_copies([score_labelled(classify, split) for split in splits], seen)
        calibration = fit_calibration(tasks, found.scores, found.gold, config["thresholds"], max_fpr, prevalence)
        _log_limits(tasks, found.scores, found.gold, calibration)
        if folder:
            with nullcontext() if elsewhere else locked(folder, wait=WAIT):
                _save(model, config, calibration, splits, folder)
    counts = {"memes": len(found.gold), "left_out_as_seen": seen, "unread": int(found.unread.sum())}
    return {**counts, "max_fpr": max_fpr, "prevalence": prevalence, **calibration.figures}


def _destination(model: PathName, output_dir: PathName | None) -> Path:
    folder = model if output_dir is None else output_dir
    if is_starter(folder) or (output_dir is None and not Path(model).is_dir()):
        raise UserError(
            f"Expected a local folder to save in, but {folder} is none, or is read-only. Name one with --output-dir."
        )
    return Path(folder)


def _without_copies(found: Sequence[LabelledScores], seen: int) -> tuple[LabelledScores, int]:
    """All splits' scores but those of added memes' copies, and how many memes were left out with the `seen` ones."""
    seen += sum(int(each.matched.sum()) for each in found)
    if all(each.matched.all() for each in found):
        raise UserError(
            f"Expected labelled memes that the model has not seen, but found none ({seen:,} trained it, were added "
            "to it or calibrated it before). Label some new ones."
        )
    if seen:
        log.warning(f"Left out {seen:,} memes that trained the model, were added to it or calibrated it before.")
    kept = [[part[~each.matched] for part in astuple(each)] for each in found]
    return LabelledScores(*map(np.concatenate, zip(*kept, strict=True))), seen


def _log_limits(tasks: Sequence[Task], scores: np.ndarray, gold: np.ndarray, calibration: Calibration) -> None:
    if kept := [task.name for task in tasks if task.name not in calibration.figures["tasks"]]:
        log.warning("These memes cannot calibrate %s, whose scores and thresholds stay as they were.", ", ".join(kept))
    if flagged := no_better_than_constant(tasks, rescaled(scores, calibration.rescaling), gold, gold):
        log.warning("These memes do not show the model to beat constant scores on %s.", ", ".join(flagged))


def _save(
    model: PathName, config: Mapping[str, Any], calibration: Calibration, splits: Sequence[Dataset], folder: Path
) -> None:
    """The model is loaded afresh: the pipeline may have lowered its precision, and memes may have been added since."""
    if read_config(model) != config:
        raise UserError(f"{model} was trained or calibrated again in the meantime, and stays as it is. Try again.")
    checkpoint, run = load_checkpoint(model), RunRecord.of(config)
    rescale(checkpoint.model, calibration.rescaling)
    name = origin_of(splits[0]).name
    run.calibrated |= {task: {"data": name, **figures} for task, figures in calibration.figures["tasks"].items()}
    run.unchosen_thresholds = [task for task in run.unchosen_thresholds if task not in run.calibrated]
    checkpoint.model.config.thresholds, checkpoint.model.config.run = calibration.thresholds, run.to_json()
    checkpoint.trained_on = checkpoint.trained_on.union(*(keys for split in splits for keys in meme_keys(split)))
    _keep_edited_card(folder)
    save_checkpoint(checkpoint, folder)


def _keep_edited_card(folder: Path) -> None:
    """The card has to be written again, since it states the thresholds."""
    card = folder / CARD_FILE
    if card.exists() and (folder / CONFIG_FILE).exists() and card.read_text(encoding="utf-8") != model_card(folder):
        names = (f"README.before-calibration{f'-{number}' if number > 1 else ''}.md" for number in count(1))
        shutil.copyfile(card, folder / (name := next(name for name in names if not (folder / name).exists())))
        log.info("The model card is written anew. The earlier one, with any edits of yours, is now %s.", name)
