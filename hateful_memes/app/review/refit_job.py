"""The process behind the refit button: train on four fifths of the decisions, and compare models on the rest."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from hateful_memes.checkpoint.folder import Checkpoint, load_checkpoint, read_config
from hateful_memes.data.columns import gold_of, memes_of, tasks_of
from hateful_memes.data.load import load_memes
from hateful_memes.data.recognition import meme_keys
from hateful_memes.data.tables import read_rows
from hateful_memes.evaluation.measures import defined, micro_roc_auc
from hateful_memes.evaluation.rates import Decisions
from hateful_memes.inference.loading import pipeline
from hateful_memes.models.added import AddedMemes
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import tasks_from_json
from hateful_memes.runtime.files import write_text
from hateful_memes.workflows.train import train

Figures = dict[str, float | None]


def refit(base: str, served: str, store: Path, tables: Path, output: Path) -> dict[str, Any]:
    """The models are measured without added memes, which hold the answers, and on memes that neither learned from."""
    present = {column for row in read_rows(tables / "train.jsonl") for column in row.values}
    own_tasks = [task.name for task in tasks_from_json(read_config(base)["tasks"]) if task.name in present]
    memes = load_memes(tables, image_dir=store, label_columns=own_tasks)
    train(memes, output_dir=output, init_from=base)
    checkpoints = [load_checkpoint(model) for model in (served, output)]
    seen = checkpoints[0].trained_on | checkpoints[1].trained_on
    held_out = memes["test"].select([row for row, keys in enumerate(meme_keys(memes["test"])) if keys.isdisjoint(seen)])
    if not len(held_out):
        raise UserError("The model was trained on all the held-out memes before, so a refit cannot be measured.")
    before, after = (_measure(checkpoint, held_out) for checkpoint in checkpoints)
    figures = [{"label": name, "before": before[name], "after": after[name]} for name in before if name in after]
    trained_on = sum(len(split) for name, split in memes.items() if name != "test")
    return {"trained_on": trained_on, "held_out": len(held_out), "figures": figures}


def _measure(checkpoint: Checkpoint, held_out: Dataset) -> dict[str, Figures]:
    checkpoint.model.added = AddedMemes()
    classify = pipeline(checkpoint)
    predictions = list(classify.score(memes_of(held_out)))
    if error := next(filter(None, (each.meme.error for each in predictions)), None):
        raise UserError(error)
    names = [(task.name, label) for task in classify.tasks for label in task.labels]
    scores = dict(zip(names, np.stack([each.probabilities for each in predictions]).T, strict=True))
    thresholds = dict(zip(names, classify.model.config.thresholds, strict=True))
    return {
        label: _figures(gold, scores[task.name, label], thresholds[task.name, label])
        for task in tasks_of(held_out)
        for label, gold in zip(task.labels, gold_of(held_out, [task]).T, strict=True)
        if (task.name, label) in scores and not np.isnan(gold).all()
    }


def _figures(gold: np.ndarray, scores: np.ndarray, threshold: float) -> Figures:
    scores, positive = scores[~np.isnan(gold)], gold[~np.isnan(gold)] == 1
    decisions = Decisions.of(scores > threshold, positive)
    (roc_auc,) = micro_roc_auc(scores[:, None], positive[:, None], np.ones((len(scores), 1), dtype=np.int32))
    found = {"found": decisions.hits, "false_alarms": decisions.false_alarms, "roc_auc": defined(roc_auc)}
    return {**decisions.counts(), **found}


def main(base: str, served: str, store: str, tables: str, output: str) -> None:
    try:
        result = refit(base, served, Path(store), Path(tables), Path(output))
    except (UserError, OSError) as error:
        result = {"error": str(error)}
    write_text(Path(tables, "result.json"), json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
