"""The shared task's submission format: one row per meme, with `pred_<task>` holding each label's score."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hateful_memes.data.ids import IdIndex
from hateful_memes.data.label_values import label_key
from hateful_memes.data.options import PathName
from hateful_memes.data.rows import Row, cell_text
from hateful_memes.data.tables import read_rows
from hateful_memes.evaluation.task_scores import EmptyScores
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, Task, task_columns

log = logging.getLogger(__name__)

PREFIX = "pred_"
_EXAMPLE = '{"id": 1, "pred_hate": {"hateful": 0.12}}'
_REPEAT_TOLERANCE = 0.01  # One meme's scores differ a little between batches at low precision.


def prediction_fields(tasks: Sequence[Task], probabilities: np.ndarray) -> dict[str, dict[str, float]]:
    """One meme's probabilities `[labels]` as `{"pred_hate": {"hateful": 0.12, "not_hateful": 0.88}, ...}`."""
    row = np.asarray(probabilities, dtype=np.float64)
    return {
        PREFIX + task.name: dict(zip(task.reported_labels, task.with_empty(row[columns]).tolist(), strict=True))
        for task, columns in task_columns(tasks).items()
    }


@dataclass(frozen=True)
class SubmittedRow:
    """A row's scores by task name and `label_key`."""

    id: str
    where: str
    scores: dict[tuple[str, str], float]

    def score(self, task: Task, label: str) -> float:
        if (score := self.scores.get((task.name, label_key(label)))) is None:
            raise UserError(f"{self.where}: expected a score for {label} in {PREFIX}{task.name}, found none. Add it.")
        return score

    def agrees_with(self, other: "SubmittedRow") -> bool:
        return self.scores.keys() == other.scores.keys() and all(
            abs(score - other.scores[key]) <= _REPEAT_TOLERANCE for key, score in self.scores.items()
        )


@dataclass(frozen=True)
class Aligned:
    """`scores[i]` belongs to the gold meme `rows[i]`. It is NaN throughout a task that the file does not cover."""

    rows: list[int]
    scores: np.ndarray
    empty_scores: EmptyScores


@dataclass(frozen=True)
class Submission:
    """A predictions file: its scored rows, its `labels` by task name, and the ids of its error rows."""

    name: str
    rows: list[SubmittedRow]
    labels: dict[str, list[str]]
    failed: list[str]

    def align(self, ids: Sequence[object], tasks: Sequence[Task], *, overlap: bool = False) -> Aligned:
        """The scores in the order of the gold `ids`. One without a prediction is an error, unless `overlap`."""
        if not any(task.name in self.labels for task in tasks):
            raise UserError(
                f"Expected predictions for {' or '.join(task.name for task in tasks)} in {self.name}, but found "
                f"{', '.join(self.labels)}. Check that it belongs to this data, and name your own label columns with "
                "--label-column."
            )
        matched = self._match(ids)
        self._check_missing(ids, matched, overlap)
        found = list(matched.values())
        scores = np.full((len(found), sum(len(task.labels) for task in tasks)), np.nan)
        empty_scores = {}
        for task, columns in task_columns(tasks).items():
            if task.name in self.labels:
                scores[:, columns] = [[row.score(task, label) for label in task.labels] for row in found]
                if task.empty and task.empty in map(label_key, self.labels[task.name]):
                    empty_scores[task.name] = np.array([row.score(task, task.empty) for row in found])
        return Aligned(list(matched), scores, empty_scores)

    def _match(self, ids: Sequence[object]) -> dict[int, SubmittedRow]:
        positions = IdIndex((id, position) for position, id in enumerate(ids))
        matched: dict[int, SubmittedRow] = {}
        repeats = others = 0
        for row in self.rows:
            if (position := positions.get(row.id)) is None:
                others += 1
            elif (first := matched.setdefault(position, row)) is not row:
                repeats += 1
                if not first.agrees_with(row):
                    raise UserError(
                        f"Expected one prediction for the id {row.id!r}, but found different ones in {first.where} "
                        f"and {row.where}. Remove one."
                    )
        if repeats:
            log.warning("%s: dropped %s repeated rows; each id counts once.", self.name, f"{repeats:,}")
        if others and matched:
            log.info("%s: left out %s rows whose ids are not among the gold ids.", self.name, f"{others:,}")
        return dict(sorted(matched.items()))

    def _check_missing(self, ids: Sequence[object], matched: dict[int, SubmittedRow], overlap: bool) -> None:
        missing = [id for position, id in enumerate(ids) if position not in matched]
        if not missing:
            return
        failed = IdIndex((id, True) for id in self.failed)
        errors = sum(bool(failed.get(id)) for id in missing)
        found = f"{self.name} has no prediction for {len(missing):,} of the {len(ids):,} gold ids ({_first(missing)})"
        found += f"; {errors:,} of those are error rows." if errors else "."
        if not matched:
            raise UserError(f"{found} Its ids are {_first([row.id for row in self.rows])}. Check the two files.")
        if not overlap:
            raise UserError(f"{found} Predict those too, or score the rest with `hateful-memes score --overlap`.")
        log.warning("%s Scoring the other %s.", found, f"{len(matched):,}")


def read_predictions(path: PathName) -> Submission:
    """Read what `predict` writes, any other file in the submission format, or the challenge's `id,proba,label`."""
    file, rows, failed = Path(path).expanduser(), [], []
    labels: dict[str, dict[str, str]] = {}
    for row in read_rows(file):
        if row.error:
            raise UserError(f"{row.where}: {row.error}")
        id = cell_text(row.values.get("id"))
        if row.values.get("error"):
            failed.append(id or "")
            continue
        given = _by_task(row.values)
        if not id or not given or not all(isinstance(value, dict) and value for value in given.values()):
            raise UserError(
                f"{row.where}: expected an id and scores by label, as in {_EXAMPLE}, but found the fields "
                f"{', '.join(row.values)}. Give the predictions before the gold labels, as `predict` writes them."
            )
        scores = {}
        for task, by_label in given.items():
            for label, value in by_label.items():
                labels.setdefault(task, {}).setdefault(label_key(label), label)
                scores[task, label_key(label)] = _probability(value, label, row)
        rows.append(SubmittedRow(id, row.where, scores))
    if not rows:
        found = f"only {len(failed):,} error rows" if failed else "none"
        raise UserError(f"Expected predictions in {file}, but found {found}. Run `predict` again.")
    return Submission(file.name, rows, {task: list(names.values()) for task, names in labels.items()}, failed)


def _by_task(values: dict[str, Any]) -> dict[str, Any]:
    """A row's scores by task and then by label, whether they are nested or in columns such as `pred_hate.hateful`."""
    tasks = [key.removeprefix("labels.") for key in values if key.startswith("labels.")]  # A name may hold a dot.
    given: dict[str, Any] = {}
    for key, value in values.items():
        if not key.startswith(PREFIX):
            continue
        name = key.removeprefix(PREFIX)
        if isinstance(value, dict) or "." not in name:
            given[name] = value
        else:
            task = max((task for task in tasks if name.startswith(f"{task}.")), key=len, default=name.partition(".")[0])
            given.setdefault(task, {})[name.removeprefix(f"{task}.")] = value
    return {HATE.name: {HATE.labels[0]: values["proba"]}} if not given and "proba" in values else given


def _probability(value: Any, label: str, row: Row) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(
        f"{row.where}: expected a probability between 0 and 1 for {label}, but found {value!r}. "
        "Correct it; logits need a sigmoid."
    )


def _first(ids: Sequence[object]) -> str:
    return ", ".join(map(repr, ids[:5])) + (", ..." if len(ids) > 5 else "")
