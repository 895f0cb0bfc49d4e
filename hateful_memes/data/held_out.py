"""Choosing the split of the data to run a checkpoint on, as that checkpoint divided it."""

import logging
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset, concatenate_datasets

from hateful_memes.data.columns import is_labelled, origin_of
from hateful_memes.data.image_files import expects_images
from hateful_memes.data.labelled import drop_repeats, read_splits
from hateful_memes.data.load import Data, load_memes, load_table
from hateful_memes.data.options import COLUMN_OPTIONS, PathName, ReadOptions
from hateful_memes.data.origin import Origin
from hateful_memes.data.records import options_that_apply
from hateful_memes.data.sources import locate
from hateful_memes.data.splits import split_tables, validation_name, with_readable_images
from hateful_memes.data.tables import is_table
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme

log = logging.getLogger(__name__)


def choose_splits(
    data: Data, run: Mapping[str, Any], on: str | None, options: Mapping[str, Any]
) -> dict[str | None, Dataset]:
    """The split named `on`, or else every held-out one. A single table is taken whole, under the name None.

    So is other data without splits, unless the checkpoint was trained on it.

    `options` are `load_memes`'s. The split, its seed and the columns default to those in the record `run`.
    """
    options = with_columns_of_training(data, run, options)
    if on is None and (is_table(Path(data)) if isinstance(data, str | os.PathLike) else isinstance(data, Dataset)):
        if [options.pop(name) for name in ("split", "split_seed") if name in options]:
            log.warning("A single table is scored whole. Add --on SPLIT to score one part of it.")
        return {None: load_table(data, **options)}
    if on is None and "split" not in options and (whole := _new_and_undivided(data, run, options)):
        return {None: whole}
    splits = load_memes(data, **_with_split_of_training(run, options))
    if on is not None:
        _require_split(on, splits)
        return {on: splits[on]}
    labelled = {name: split for name, split in splits.items() if name != "train" and is_labelled(split)}
    selection = validation_name(labelled)
    if held_out := {name: split for name, split in labelled.items() if name != selection}:
        return {**held_out}
    if selection is None:
        raise UserError(f"Expected a labelled split to score, but {data} has none beside train. Name one with --on.")
    if selection not in run.get("held_out", {}):
        log.warning("The data has no held-out split. %s is the one that chooses checkpoints and thresholds.", selection)
    return {selection: labelled[selection]}


def _new_and_undivided(data: Data, run: Mapping[str, Any], options: Mapping[str, Any]) -> Dataset | None:
    """All of the data, if it has no splits of its own and is not what the checkpoint was trained on."""
    origin, source = Origin.from_json(run.get("data", {})), locate(data)
    if list(source.tables) != ["train"] or source.name in [own.name for own in (origin, *origin.sources)]:
        return None
    splits = load_memes(data, **options)
    is_set_aside = list(splits) == ["train", "validation"] and origin_of(splits["train"]).validation_from_train
    return concatenate_datasets(list(splits.values())) if is_set_aside or list(splits) == ["train"] else None


def memes_to_predict(data: PathName, run: Mapping[str, Any], on: str, options: Mapping[str, Any]) -> list[Meme]:
    """The memes of the split that `choose_splits` gives for `on`. A bad row is only a meme with an error."""
    how = ReadOptions(**_with_split_of_training(run, with_columns_of_training(data, run, options)))
    files = {name: drop_repeats(table) for name, table in read_splits(locate(data), how, lenient=True).items()}
    is_dealt = on not in files or not on.startswith("test")
    tables = split_tables(files, how.split, how.split_seed) if is_dealt else files
    _require_split(on, tables)
    if not expects_images([meme for table in tables.values() for meme in table.memes], how.image_dir):
        return tables[on].without_images().memes
    return (with_readable_images({on: tables[on]}) if how.skip_missing else tables)[on].memes


def _require_split(name: str, splits: Collection[str]) -> None:
    if name not in splits:
        raise UserError(f"Expected --on to be one of {', '.join(splits)}, but found {name!r}.")


def _with_split_of_training(run: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    origin = Origin.from_json(run.get("data", {}))
    return {"split": origin.split, "split_seed": origin.split_seed, **options}


def with_columns_of_training(data: Data, run: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, and where they name none, the columns that training read and that this data has too."""
    origin, keys = (
        Origin.from_json(run.get("data", {})),
        (*COLUMN_OPTIONS, "label_columns", "empty_label"),
    )
    trained = ReadOptions(**{key: getattr(origin, key) for key in keys})
    if trained.named_columns:
        trained = options_that_apply(locate(data), trained, ReadOptions(**options).named_columns)
    return {key: getattr(trained, key) for key in keys} | dict(options)
