"""The `official`, `paper` and `grouped` splits."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hateful_memes.data.fingerprints import image_keys, text_key
from hateful_memes.data.label_values import NO_LABELS, Labels
from hateful_memes.data.labelled import LabelledTable
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task
from hateful_memes.models.meme import Meme

if TYPE_CHECKING:
    from datasets import Dataset

log = logging.getLogger(__name__)


def groups_of(memes: Sequence[Meme]) -> np.ndarray:
    """A group number per meme. Memes that share a text or an image, even by way of others, have the same."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = []
    for keys in ([text_key(meme.text) for meme in memes], image_keys([meme.image for meme in memes])):
        first: dict[str, int] = {}
        links += [(first.setdefault(key, index), index) for index, key in enumerate(keys) if key]
    if not links:
        return np.arange(len(memes))
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(memes), len(memes)))
    return connected_components(graph, directed=False)[1]


def deal(groups: np.ndarray, held_out: int, seed: int) -> list[list[int]]:
    """Row indices for training, then for `held_out` parts of a tenth each. No group is divided and no part is empty."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) <= held_out:
        raise UserError(
            f"Expected at least {held_out + 1} different labelled memes to split, but found {len(sizes)}. Add more."
        )
    order = np.random.RandomState(seed).permutation(len(sizes))  # The one generator whose stream NumPy never changes.
    part_of = np.zeros(len(sizes), dtype=int)
    for part in range(1, held_out + 1):
        room, free = max(1, round(len(groups) / 10)), order[part_of[order] == 0]
        for group in free:
            if sizes[group] <= room:
                part_of[group] = part
                room -= sizes[group]
        if not (part_of == part).any():
            part_of[free[sizes[free].argmin()]] = part
    return [np.flatnonzero(part_of[groups] == part).tolist() for part in range(held_out + 1)]


def deal_folds(groups: np.ndarray, gold: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each meme's fold. No group is divided, and the folds get like shares of each class, the rarest first."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    classes = np.hstack([gold == 1, gold == 0])  # Few memes may be labelled for a task, so its negatives count too.
    labels = np.column_stack([classes[:, np.argsort(classes.sum(axis=0), kind="stable")], np.ones(len(gold))])
    counts = np.zeros((len(sizes), labels.shape[1]))
    np.add.at(counts, groups, labels)
    rarest, shuffled = (counts > 0).argmax(axis=1), np.random.RandomState(seed).permutation(len(sizes))
    dealt, fold_of = np.zeros((folds, labels.shape[1])), np.zeros(len(sizes), dtype=int)
    for group in np.lexsort((shuffled, -sizes, rarest)):
        fold_of[group] = np.lexsort((dealt[:, -1], dealt[:, rarest[group]]))[0]
        dealt[fold_of[group]] += counts[group]
    return fold_of[groups]


def validation_name(splits: Collection[str]) -> str | None:
    """The split that chooses checkpoints and thresholds."""
    return next((name for name in ("validation", "val") if name in splits), None)


def _validation_rows(memes: Sequence[Meme], seed: int) -> list[list[int]]:
    groups = groups_of(memes)
    if len(memes) > 1 and not groups.any():
        log.warning("All training memes are linked by shared texts or images, so validation shares some with training.")
        groups = np.arange(len(memes))
    return deal(groups, 1, seed)


def set_aside_validation(train: "Dataset", seed: int) -> tuple["Dataset", "Dataset"]:
    """Divide `train` into nine tenths and one, keeping memes that share a text or an image together."""
    from hateful_memes.data.columns import describe, memes_of, origin_of

    kept, validation = (train.select(rows) for rows in _validation_rows(memes_of(train), seed))
    for part in (kept, validation):
        part.info.description = describe(replace(origin_of(train), validation_from_train=True))
    return kept, validation


def split_tables(tables: Mapping[str, LabelledTable], scheme: str, seed: int) -> dict[str, LabelledTable]:
    """The splits of a scheme, from those of the files. Test files and unlabelled ones stay as they are."""
    if scheme == "official":
        train = tables.get("train")
        if train is None or len(train) < 2 or not train.is_labelled or validation_name(tables):
            return dict(tables)
        names, pool, parts = ["train", "validation"], train, _validation_rows(train.memes, seed)
        used = ["train"]
    else:
        used = [name for name, table in tables.items() if table.is_labelled and not name.startswith("test")]
        if not used:
            raise UserError(f"--split {scheme} deals out labelled memes, but only test files have any. {NO_LABELS}")
        names, pool = ["train", "validation", "dev"], _pool({name: tables[name] for name in used})
        parts = deal(groups_of(pool.memes) if scheme == "grouped" else np.arange(len(pool)), 2, seed)
    dealt = {name: pool.select(rows) for name, rows in zip(names, parts, strict=True)}
    rest = {name: table for name, table in tables.items() if name not in used}
    return dealt | {f"{name}_unlabelled" if name in dealt else name: table for name, table in rest.items()}


def with_readable_images(tables: Mapping[str, LabelledTable]) -> dict[str, LabelledTable]:
    """The splits without the memes whose image is missing or unreadable. A test split may vanish."""
    kept = {}
    for name, table in tables.items():
        if rows := [row for row, key in enumerate(image_keys([meme.image for meme in table.memes])) if key]:
            kept[name] = table.select(rows)
        elif not name.startswith("test"):
            raise UserError(
                f"Every image of the split {name!r} is missing or unreadable. Give their folder with --image-dir."
            )
    before, after = (sum(map(len, splits.values())) for splits in (tables, kept))
    if not after:
        raise UserError("Every image is missing or unreadable. Give their folder with --image-dir.")
    if after < before:
        log.warning(
            f"Left out {before - after:,} of {before:,} memes, whose images are missing or unreadable. "
            "`hateful-memes data check`, without --skip-missing, names them."
        )
    return kept


def _pool(tables: Mapping[str, LabelledTable]) -> LabelledTable:
    records = [
        # Row numbers start again in each file, so alone they would look like repeats.
        replace(record, meme=replace(record.meme, id=f"{name}-{record.meme.id}"))
        if record.numbered and len(tables) > 1
        else record
        for name, table in tables.items()
        for record in table.records
    ]
    first = next(iter(tables.values()))
    labels: dict[Task, list[Labels] | None] = {
        task: [row for table in tables.values() for row in table.labels[task] or [None] * len(table)]
        for task in first.tasks
    }
    return replace(first, records=records, labels=labels).without_repeats()
