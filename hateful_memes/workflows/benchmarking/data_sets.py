"""The data sets of a benchmark, each divided by every split seed and perhaps into folds."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset, concatenate_datasets

from hateful_memes.data.columns import origin_of, tasks_of
from hateful_memes.data.load import Data, load_each, was_loaded
from hateful_memes.data.options import ReadOptions, column_names
from hateful_memes.data.rows import a_few
from hateful_memes.data.splits import deal, deal_folds, groups_of
from hateful_memes.data.trainable import training_split
from hateful_memes.evaluation.report.inputs import HeldOut, Run
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import task_columns
from hateful_memes.runtime.spreadsheet import safe_cell
from hateful_memes.systems.context import Split
from hateful_memes.workflows.benchmarking.names import distinct
from hateful_memes.workflows.run_splits import RunSplits

FOLDS = "folds"  # The name of the held-out split that cross-validation makes.


class DivisionKey(NamedTuple):
    split_seed: int
    fold: int | None = None

    def __str__(self) -> str:
        return f"split seed {self.split_seed}" + (f", fold {self.fold}" if self.fold else "")


@dataclass(frozen=True)
class DataSet:
    """All data sets of a benchmark have the same keys in `divisions`. `number` is its position among them."""

    name: str
    number: int
    divisions: Mapping[DivisionKey, RunSplits]

    @property
    def first(self) -> RunSplits:
        return next(iter(self.divisions.values()))

    @property
    def held_out_names(self) -> list[str]:
        return list(dict.fromkeys(name for splits in self.divisions.values() for name in splits.held_out))

    @property
    def fold_ids(self) -> dict[DivisionKey, list[Any]]:
        """The ids that each fold holds out."""
        in_folds = {key: splits.held_out[FOLDS] for key, splits in self.divisions.items() if key.fold}
        return {key: [meme.id for meme in split.given] for key, split in in_folds.items()}

    def in_folds(self, folds: int) -> "DataSet":
        divisions = {
            DivisionKey(seed, fold): splits
            for (seed, _), whole in self.divisions.items()
            for fold, splits in enumerate(_folds(self.name, whole, folds, seed), 1)
        }
        return replace(self, divisions=divisions)


def read_data_sets(
    data: Data | Sequence[Data],
    task: str | Sequence[str] | None,
    split_seeds: Sequence[int],
    in_folds: bool,
    options: Mapping[str, Any],
) -> list[DataSet]:
    """Not yet in folds. What `load_memes` gave keeps its splits, so a split seed can only deal its folds."""
    given = list(data) if isinstance(data, list | tuple) else [data]
    unread = [one for one in given if not was_loaded(one)]
    if len(unread) < len(given) and (refused := [*options, *["split_seed"] * bool(split_seeds and not in_folds)]):
        raise UserError(f"Expected the data's path with {refused[0]}, but found memes that were loaded already.")
    by_seed = {}
    for seed in split_seeds or _seed_of_loaded(given):
        ReadOptions(split_seed=seed)  # It checks the seed.
        read = iter(
            load_each(unread, None if given[1:] else task, split_seed=seed, **options) if unread or not given else []
        )
        loaded = [one if was_loaded(one) else next(read) for one in given]
        tasks = [task] if len(given) == 1 else _own_tasks(loaded, task)
        splits = by_seed[seed] = [
            RunSplits.of(*each, needs_held_out=not in_folds) for each in zip(loaded, tasks, strict=True)
        ]
    names = distinct([each.origin.name for each in splits])
    data_sets = [
        DataSet(name, number, {DivisionKey(seed): splits[number] for seed, splits in by_seed.items()})
        for number, name in enumerate(names)
    ]
    for data_set in [] if in_folds else data_sets:
        _check_held_out(data_set)
    return data_sets


def _train(loaded: Any) -> Dataset:
    return loaded if isinstance(loaded, Dataset) else training_split(loaded)


def _seed_of_loaded(given: Sequence[Data]) -> list[int]:
    seeds = sorted({origin_of(_train(one)).split_seed for one in given if was_loaded(one)})
    if len(seeds) > 1:
        raise UserError(f"Expected data sets with one split seed, but found {seeds}. Load them with the same.")
    return seeds or [0]


def _own_tasks(loaded: Sequence[Any], task: str | Sequence[str] | None) -> Sequence[Sequence[str] | None]:
    """For each data set, those of the named tasks that it has."""
    if not (named := column_names(task)):
        return [None] * len(loaded)
    known = [[own.name for own in tasks_of(_train(each))] for each in loaded]
    chosen = [[name for name in own if name in named] for own in known]
    if not all(chosen) or set(named).difference(*chosen):
        raise UserError(
            f"Expected each --task in some DATA, and one of them in every DATA, but their tasks are "
            f"{'; '.join(a_few(own) or 'none' for own in known)}. Change --task, or leave it out."
        )
    return chosen


def _check_held_out(data: DataSet) -> None:
    for splits in data.divisions.values():
        if not splits.held_out or (splits.origin.validation_from_train and list(splits.held_out) == ["validation"]):
            raise UserError(
                f"A benchmark needs labelled memes to hold out, and {data.name} has none. "
                "Pass --split grouped or --folds 5."
            )
    first, *others = ([split.given for split in splits.every] for splits in data.divisions.values())
    if others and all(other == first for other in others):
        raise UserError(
            f"Expected each --split-seed to divide {data.name} in another way, but it has splits of its own, which "
            "no seed changes. Pass --split grouped or --folds 5, or repeat --seed instead."
        )


def _folds(name: str, whole: RunSplits, folds: int, seed: int) -> Iterator[RunSplits]:
    """Divide the training and validation memes. The held-out splits stay held out in every fold."""
    pool = Split(_pooled({"train": whole.train, "validation": whole.validation}), whole.tasks)
    groups = groups_of(pool.memes)
    if (found := len(set(groups))) <= folds:
        raise UserError(
            f"Expected more than {folds} groups of memes that share no text and no picture, but {name} has {found}. "
            "Lower --folds, or add memes."
        )
    fold_of = deal_folds(groups, pool.gold, folds, seed)
    for fold in range(folds):
        rest = np.flatnonzero(fold_of != fold)
        rows = [*(rest[part] for part in deal(groups[rest], 1, seed)), np.flatnonzero(fold_of == fold)]
        train, validation, held_out = (Split(pool.dataset.select(part), whole.tasks) for part in rows)
        _require_two_classes(held_out, f"fold {fold + 1} of {name}")
        _require_two_classes(train, f"the training part of fold {fold + 1} of {name}")
        yield RunSplits(train, validation, "a tenth of train", {FOLDS: held_out, **whole.held_out})


def _require_two_classes(part: Split, name: str) -> None:
    """A fold of one class has no ROC AUC, so the mean over the folds would leave out its memes."""
    for task, columns in task_columns(part.tasks).items():
        gold = part.gold[:, columns]
        if not ((gold == 1).any(axis=0) & (gold == 0).any(axis=0)).any():
            raise UserError(
                f"Expected two classes of the task {task.name!r} in every fold, but {name} lacks one. "
                "Lower --folds, label more memes of the rarer class, or leave the task out with --task."
            )


def _pooled(splits: Mapping[str, Split]) -> Dataset:
    """Where ids start again in each file, they gain their split's name."""
    pool = concatenate_datasets([split.dataset for split in splits.values()])
    ids = [(name, meme.id) for name, split in splits.items() for meme in split.given]
    if len({id for _, id in ids}) == len(ids):
        return pool
    return pool.remove_columns("id").add_column("id", [f"{name}-{id}" for name, id in ids])


def held_out(split: Split, runs: Sequence[Run]) -> HeldOut:
    return HeldOut([meme.id for meme in split.memes], [meme.text for meme in split.memes], split.gold, list(runs))


def folds_table(data_sets: Sequence[DataSet]) -> str:
    """As CSV, the fold that holds out each meme."""
    text = io.StringIO()
    lines = csv.writer(text, lineterminator="\n")
    lines.writerow(["data", "split_seed", "fold", "id"])
    for data in data_sets:
        for division, ids in data.fold_ids.items():
            lines.writerows(
                [safe_cell(data.name), *division, safe_cell(id) if isinstance(id, str) else id] for id in ids
            )
    return text.getvalue()
