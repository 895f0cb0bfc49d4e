"""`load_memes`: any form of data as a `datasets.DatasetDict`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from datasets import Dataset, DatasetDict

from hateful_memes.data.arrow import to_datasets
from hateful_memes.data.image_files import expects_images
from hateful_memes.data.labelled import LabelledTable, describe_source, drop_repeats, read_splits, table_source
from hateful_memes.data.options import PathName, ReadOptions, column_names
from hateful_memes.data.origin import Origin
from hateful_memes.data.sources import locate
from hateful_memes.data.splits import split_tables, validation_name, with_readable_images

log = logging.getLogger(__name__)


def load_memes(data: PathName, task: str | Sequence[str] | None = None, **options: Any) -> DatasetDict:
    """Read a folder, a zip, one table file, a Hub dataset id or `"woah"`, and split it.

    Every split has the columns `id`, `text`, `image` (unless the data has none) and one per task, which is None where
    the split has no labels. `task` picks some of the data's tasks; the default is all. The `options` are the
    fields of `ReadOptions`, such as `split`, `image_dir`, `label_columns` and `skip_missing`.

        >>> memes = load_memes("woah", task="pc", split="paper")
        >>> {name: len(split) for name, split in memes.items()}
        {'train': 7312, 'validation': 914, 'dev': 914, 'test': 1000}
    """
    source, how = locate(data), ReadOptions(**options)
    files = {name: drop_repeats(table) for name, table in read_splits(source, how, column_names(task) or None).items()}
    tables = split_tables(files, how.split, how.split_seed)
    origin = describe_source(source, files).read_with(how)
    if how.split != "official" or validation_name(files) != validation_name(tables):
        origin = replace(origin, validation_from_train=how.split == "official")
    return DatasetDict(_finish(tables, origin, how))


def load_table(path: PathName, **options: Any) -> Dataset:
    """One whole table, unsplit. It takes the column options of `load_memes` and gives the same columns."""
    source, how = table_source(path), ReadOptions(**options)
    table = drop_repeats(read_splits(source, how)["train"])
    return _finish({"all": table}, describe_source(source, {"train": table}).read_with(how), how)["all"]


def _finish(tables: Mapping[str, LabelledTable], origin: Origin, options: ReadOptions) -> dict[str, Dataset]:
    memes = [meme for table in tables.values() for meme in table.memes]
    with_images = expects_images(memes, options.image_dir)
    if not with_images and any(meme.image for meme in memes):
        log.info("The images that %s names are not there, so only its texts are used. See --image-dir.", origin.name)
    if options.skip_missing and with_images:  # After splitting, so that every system sees a meme on the same side.
        tables = with_readable_images(tables)
        origin = replace(origin, skipped=origin.skipped + len(memes) - sum(map(len, tables.values())))
    return to_datasets(tables, origin, with_images)
