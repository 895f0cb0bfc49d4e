"""Set a checkpoint's probabilities and thresholds on a user's own labels, without training."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from datasets import Dataset

from hateful_memes.checkpoint.card import model_card
from hateful_memes.checkpoint.folder import CONFIG_FILE, load_checkpoint, read_config, save_checkpoint
from hateful_memes.checkpoint.rescaling import rescale
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.data.columns import gold_of, labelled_rows, origin_of
from hateful_memes.data.held_out import with_columns_of_training
from hateful_memes.data.load import load_memes
from hateful_memes.data.options import PathName
from hateful_memes.data.origin import Origin
from hateful_memes.data.recognition import meme_keys
from hateful_memes.evaluation.calibration import Calibration, fit_calibration, rescaled
from hateful_memes.evaluation.scores import no_better_than_constant
from hateful_memes.evaluation.thresholds import check_max_fpr, check_share
from hateful_memes.inference.loading import pipeline
from hateful_memes.memory.added_memes import memes_to_keep
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_publishing import CARD_FILE
from hateful_memes.models.labels import Task, tasks_from_json
from hateful_memes.runtime.files import locked
from hateful_memes.starter import is_starter
from hateful_memes.workflows.labelled_scores import known_keys, score_labelled, seen_in
from hateful_memes.workflows.output_folder import claimed

log = logging.getLogger(__name__)

LOCK_WAIT = 120  # Seconds. An edit of the memory takes a moment; a training run is not waited for.
EARLIER_CARD = "README.before-calibration.md"

Data: TypeAlias = PathName | Dataset | Mapping[str, Dataset]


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
    config = read_config(model)
    run, tasks = RunRecord.of(config), tasks_from_json(config["tasks"])
    folder = None if dry_run else _destination(model, output_dir)
    elsewhere = folder if folder and folder.resolve() != Path(model).resolve() else None
    if elsewhere:
        memes_to_keep(elsewhere, None, [])
    with claimed(elsewhere, None, overwrite) if elsewhere else nullcontext():
        labelled = _labelled_splits(data, run, tasks, on, data_options)
        checkpoint = load_checkpoint(model)
        known = known_keys(checkpoint)
        unseen = {name: split.select(np.flatnonzero(~seen_in(split, known))) for name, split in labelled.items()}
        seen = sum(map(len, labelled.values())) - sum(map(len, unseen.values()))
        splits = _fit_to_count({name: split for name, split in unseen.items() if len(split)}, run, on)
        if splits and max_fpr is not None:  # Before the scoring, which may take long.
            check_max_fpr(tasks, np.concatenate([gold_of(split, tasks) for split in splits]), max_fpr)

        checkpoint.model.config.run = None  # Or else loading would advise the very calibration that is under way.
        classify = pipeline(checkpoint, precision=precision, captioner=captioner)
        found = [score_labelled(classify, split) for split in splits]
        seen += sum(int(each.matched.sum()) for each in found)
        if all(each.matched.all() for each in found):
            raise UserError(
                f"Expected labelled memes that the model has not seen, but found none ({seen:,} trained it, were added "
                "to it or calibrated it before). Label some new ones."
            )
        if seen:
            log.warning(f"Left out {seen:,} memes that trained the model, were added to it or calibrated it before.")
        scores, gold, unread = (
            np.concatenate([getattr(each, part)[~each.matched] for each in found])
            for part in ("scores", "gold", "unread")
        )
        calibration = fit_calibration(tasks, scores, gold, config["thresholds"], max_fpr, prevalence)
        _log_limits(tasks, scores, gold, calibration)
        if folder:
            with _held(folder, already=bool(elsewhere)):
                _save(model, config, calibration, splits, folder)
    counts = {"memes": len(gold), "left_out_as_seen": seen, "unread": int(unread.sum())}
    return {**counts, "max_fpr": max_fpr, "prevalence": prevalence, **calibration.figures}


def _destination(model: PathName, output_dir: PathName | None) -> Path:
    folder = model if output_dir is None else output_dir
    if is_starter(folder) or (output_dir is None and not Path(model).is_dir()):
        raise UserError(f"{folder} is read-only. Name a folder for the calibrated model with --output-dir.")
    return Path(folder)


def _held(folder: Path, already: bool) -> AbstractContextManager[None]:
    return nullcontext() if already else locked(folder, wait=LOCK_WAIT)


def _labelled_splits(
    data: Data, run: RunRecord, tasks: Sequence[Task], on: str | None, options: Mapping[str, Any]
) -> dict[str, Dataset]:
    if isinstance(data, Dataset | Mapping):
        splits = {"all": data} if isinstance(data, Dataset) else dict(data)
    else:
        origin = Origin.from_json(run.data)
        division = {"split": origin.split, "split_seed": origin.split_seed}
        splits = load_memes(data, **division | with_columns_of_training(data, run.to_json(), options))
    if on is not None and on not in splits:
        raise UserError(f"Expected --on to be one of {', '.join(splits)}, but found {on!r}.")
    labelled = {name: labelled_rows(split, tasks) for name, split in splits.items() if on in (None, name)}
    if not any(map(len, labelled.values())):
        raise UserError(
            f"Expected memes that are labelled for {' or '.join(task.name for task in tasks)}, but found none. "
            "Name the column that holds your labels with --label-column."
        )
    return {name: split for name, split in labelled.items() if len(split)}


def _fit_to_count(splits: dict[str, Dataset], run: RunRecord, on: str | None) -> list[Dataset]:
    """Unless a split is asked for, leave out the one that chose the checkpoint, and spare a test split if possible."""
    chose = run.selection["split"] if run.selection else ""
    if chose in splits and origin_of(splits[chose]).name == run.data.get("name"):
        if on is None:
            log.info("Left out %s, which chose this checkpoint. Pass --on %s to use it all the same.", chose, chose)
            del splits[chose]
        else:
            log.warning("%s chose this checkpoint, so expect somewhat worse figures on new memes.", chose)
    others = [split for name, split in splits.items() if not name.startswith("test")]
    if others and len(others) < len(splits):
        log.info("Left out the test memes, so that `evaluate` can check the result on them.")
    return others or list(splits.values())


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
        shutil.copyfile(card, folder / EARLIER_CARD)
        log.info("The model card is written anew. The earlier one, with any edits of yours, is now %s.", EARLIER_CARD)
