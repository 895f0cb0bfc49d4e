"""`load_memes`: any form of data as a `datasets.DatasetDict`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from datasets import Dataset, DatasetDict

from hateful_memes.data.arrow import to_datasets
from hateful_memes.data.image_files import expects_images
from hateful_memes.data.labelled import LabelledTable, describe_source, drop_repeats, read_splits, table_source
from hateful_memes.data.origin import Origin
from hateful_memes.data.records import PathName
from hateful_memes.data.sources import locate
from hateful_memes.data.splits import check_split, split_tables, validation_name, with_readable_images
from hateful_memes.data.tables import column_name

log = logging.getLogger(__name__)


def load_memes(
    data: PathName,
    task: str | Sequence[str] | None = None,
    *,
    split: str = "official",
    split_seed: int = 0,
    image_dir: PathName | None = None,
    captions: PathName | None = None,
    text_column: str | None = None,
    image_column: str | None = None,
    label_columns: Sequence[str] = (),
    empty_label: str | None = None,
    skip_missing: bool = False,
) -> DatasetDict:
    """Read a folder, a zip, one table file, a Hub dataset id or `"woah"`, and split it.

    Every split has the columns `id`, `text`, `image` (unless the data has none) and one per task, which is None where
    the split has no labels. `task` picks some of the data's tasks; the default is all. `skip_missing` leaves out
    the memes whose image is missing or unreadable.

        >>> memes = load_memes("woah", task="pc", split="paper")
        >>> {name: len(split) for name, split in memes.items()}
        {'train': 7312, 'validation': 914, 'dev': 914, 'test': 1000}
    """
    check_split(split, split_seed)
    source = locate(data)
    columns: dict[str, Any] = {
        "text_column": text_column,
        "image_column": image_column,
        "label_columns": _names(label_columns),
        "empty_label": empty_label,
    }
    files = read_splits(
        source, _names(task) or None, pooled=split != "official", image_dir=image_dir, captions=captions, **columns
    )
    files = {name: drop_repeats(table) for name, table in files.items()}
    tables = split_tables(files, split, split_seed)
    origin = replace(describe_source(source, files), split=split, split_seed=split_seed, **columns)
    if split != "official" or validation_name(files) != validation_name(tables):
        origin = replace(origin, validation_from_train=split == "official")
    return DatasetDict(_finish(tables, origin, image_dir, skip_missing))


def load_table(path: PathName, *, skip_missing: bool = False, **options: Any) -> Dataset:
    """One whole table, unsplit. It takes the column options of `load_memes` and gives the same columns."""
    source = table_source(path)
    tables = {"all": drop_repeats(read_splits(source, **options)["train"])}
    origin = Origin.from_json(describe_source(source, {"train": tables["all"]}).to_json() | options)
    return _finish(tables, origin, options.get("image_dir"), skip_missing)["all"]


def _names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return tuple(map(column_name, [names] if isinstance(names, str) else names or ()))


def _finish(
    tables: Mapping[str, LabelledTable], origin: Origin, image_dir: PathName | None, skip_missing: bool
) -> dict[str, Dataset]:
    memes = [meme for table in tables.values() for meme in table.memes]
    with_images = expects_images(memes, image_dir)
    if not with_images and any(meme.image for meme in memes):
        log.info("The images that %s names are not there, so only its texts are used. See --image-dir.", origin.name)
    if skip_missing and with_images:  # After splitting, so that every system sees a meme on the same side.
        tables = with_readable_images(tables)
        origin = replace(origin, skipped=origin.skipped + len(memes) - sum(map(len, tables.values())))
    return to_datasets(tables, origin, with_images)
