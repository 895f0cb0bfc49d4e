"""`load_memes`: any form of data as a `datasets.DatasetDict`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from datasets import Dataset, DatasetDict

from hateful_memes.data.arrow import to_datasets
from hateful_memes.data.columns import is_loaded
from hateful_memes.data.image_files import expects_images, is_present
from hateful_memes.data.joining import join
from hateful_memes.data.label_values import NO_LABELS
from hateful_memes.data.labelled import LabelledTable, describe_columns, describe_source, drop_repeats, read_splits
from hateful_memes.data.options import PathName, ReadOptions, column_names
from hateful_memes.data.origin import Origin
from hateful_memes.data.records import options_that_apply
from hateful_memes.data.rows import a_few
from hateful_memes.data.sources import Source, locate, table_source
from hateful_memes.data.splits import split_tables, validation_name, with_readable_images
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme

log = logging.getLogger(__name__)

Data: TypeAlias = PathName | Dataset | Mapping[str, Dataset]


def load_memes(data: Data | Sequence[Data], task: str | Sequence[str] | None = None, **options: Any) -> DatasetDict:
    """Read a folder, a zip, one table file, a Hub dataset id, `"woah"` or a `Dataset`, and split it. A list is joined.

    Every split has the columns `id`, `text`, `image` (unless the data has none) and one per task, which is None where
    a meme is not labelled for it. `task` picks some of the data's tasks; the default is all. The `options` are the
    fields of `ReadOptions`, such as `split`, `image_dir`, `label_columns` and `skip_missing`.

        >>> memes = load_memes("woah", task="pc", split="paper")
        >>> {name: len(split) for name, split in memes.items()}
        {'train': 7312, 'validation': 914, 'dev': 914, 'test': 1000}
    """
    how = ReadOptions(column_names(task), **options)
    sources = [locate(one) for one in (data if isinstance(data, list | tuple) else [data])]
    tables, origin = _read(sources[0], how) if len(sources) == 1 else _read_several(sources, how)
    return DatasetDict(_finish(tables, origin, how))


def _read(source: Source, options: ReadOptions) -> tuple[dict[str, LabelledTable], Origin]:
    files = read_splits(source, options)
    log.info("Data: %s\n%s", source.name, describe_columns(files))
    files = {name: drop_repeats(table) for name, table in files.items()}
    tables = split_tables(files, options.split, options.split_seed)
    origin = describe_source(source, files).read_with(options)
    if options.split != "official" or validation_name(files) != validation_name(tables):
        origin = replace(origin, validation_from_train=options.split == "official")
    return tables, origin


def load_each(data: Sequence[Data], task: str | Sequence[str] | None = None, **options: Any) -> list[DatasetDict]:
    """As `load_memes`, but the data sets stay apart. Only a single one is cut down to `task`."""
    if len(data) == 1:
        return [load_memes(data, task, **options)]
    how = ReadOptions(**options)
    return [
        DatasetDict(_finish(tables, origin, how if _names_pictures(tables) else replace(how, image_dir=None)))
        for tables, origin in _read_each(list(map(locate, data)), how)
    ]


def _read_each(sources: Sequence[Source], options: ReadOptions) -> list[tuple[dict[str, LabelledTable], Origin]]:
    """Each is read and split as it would be alone, with those of the options that concern it."""
    if not sources:
        raise UserError("Expected at least one DATA, but the list is empty.")
    if options.captions:
        raise UserError("The ids in --captions could belong to any of several DATA. Give each a `caption` column.")
    each = [options_that_apply(source, options) for source in sources]
    if absent := set(options.named_columns).difference(*(own.named_columns for own in each)):
        raise UserError(f"Expected a column {min(absent)!r}, but no DATA has one. Check its spelling.")
    parts = []
    for source, own in zip(sources, each, strict=True):
        tables, origin = _read(source, replace(own, task=(), image_dir=None))
        if own.image_dir and _names_pictures(tables) and not _has_pictures(tables):
            tables, origin = _read(source, replace(own, task=()))
        elif not expects_images(_memes(tables), None):
            tables = {name: table.without_images() for name, table in tables.items()}
        parts.append((tables, origin))
    return parts


def _read_several(sources: Sequence[Source], options: ReadOptions) -> tuple[dict[str, LabelledTable], Origin]:
    tables, origin = join(_read_each(sources, options))
    tasks = {task.name: task for task in next(iter(tables.values())).tasks}
    if unknown := [name for name in options.task if name not in tasks]:
        raise UserError(f"Expected the task {unknown[0]!r}, but the data has {a_few(tasks) or 'none'}. {NO_LABELS}")
    chosen = [tasks[name] for name in options.task or tasks]
    tables = {
        name: replace(table, labels={task: table.labels[task] for task in chosen}) for name, table in tables.items()
    }
    return tables, origin.read_with(options)


def _memes(tables: Mapping[str, LabelledTable]) -> list[Meme]:
    return [meme for table in tables.values() for meme in table.memes]


def _names_pictures(tables: Mapping[str, LabelledTable]) -> bool:
    return any(meme.image for meme in _memes(tables))


def _has_pictures(tables: Mapping[str, LabelledTable]) -> bool:
    return any(is_present(meme.image) for meme in _memes(tables))


def as_loaded(memes: Dataset | Mapping[str, Dataset]) -> Dataset | Mapping[str, Dataset]:
    """What `load_memes` gave stays as it is. A data set of the user's own is read, so that its columns are found."""
    return memes if was_loaded(memes) else load_memes(memes)


def was_loaded(data: object) -> bool:
    splits = data.values() if isinstance(data, Mapping) else [data]
    return any(isinstance(split, Dataset) and is_loaded(split) for split in splits)


def load_table(path: PathName | Dataset, **options: Any) -> Dataset:
    """One whole table, unsplit. It takes the column options of `load_memes` and gives the same columns."""
    source, how = table_source(path), ReadOptions(**options)
    table = drop_repeats(read_splits(source, replace(how, split_column=""))["train"])
    return _finish({"all": table}, describe_source(source, {"train": table}).read_with(how), how)["all"]


def _finish(tables: Mapping[str, LabelledTable], origin: Origin, options: ReadOptions) -> dict[str, Dataset]:
    memes = _memes(tables)
    with_images = expects_images(memes, options.image_dir)
    if not with_images and any(meme.image for meme in memes):
        log.info("The images that %s names are not there, so only its texts are used. See --image-dir.", origin.name)
    if options.skip_missing and with_images:  # After splitting, so that every system sees a meme on the same side.
        tables = with_readable_images(tables)
        origin = replace(origin, skipped=origin.skipped + len(memes) - sum(map(len, tables.values())))
    return to_datasets(tables, origin, with_images)
