"""What is in a data set and what is wrong with it. The report holds no meme's text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from hateful_memes.data.fingerprints import image_keys, text_key
from hateful_memes.data.ids import canonical_id
from hateful_memes.data.image_files import expects_images, image_name, is_present
from hateful_memes.data.labelled import LabelledTable, describe_columns, describe_source, read_splits
from hateful_memes.data.options import PathName, ReadOptions
from hateful_memes.data.sources import locate
from hateful_memes.data.splits import split_tables, with_readable_images
from hateful_memes.runtime.rendering import text_table

_SHOWN = 5


@dataclass(frozen=True)
class SplitReport:
    memes: int
    without_text: int
    labels: dict[str, int]  # By `task/label`. Tasks for which the split is not labelled are left out.
    unlabelled: dict[str, int]  # By task, where only some of the split's memes are labelled for it.
    missing_images: list[str]
    unreadable_images: list[str]


@dataclass(frozen=True)
class Overlap:
    """How many memes of the `second` split have an id, a text or an image that is also in the `first`."""

    first: str
    second: str
    ids: int
    texts: int
    images: int


@dataclass(frozen=True)
class Report:
    name: str
    label_version: str | None
    columns: str  # Which column plays which part.
    has_images: bool
    splits: dict[str, SplitReport]
    repeated_ids: list[str]
    conflicts: list[str]
    overlaps: list[Overlap]

    @property
    def has_faults(self) -> bool:
        """Whether anything would stop training. Repeats and overlaps do not."""
        return bool(self.conflicts) or any(s.missing_images or s.unreadable_images for s in self.splits.values())


def check_data(data: PathName, options: ReadOptions) -> Report:
    """Report on the files' own splits, or on those of another scheme."""
    source = locate(data)
    files = read_splits(source, options)
    repeats = [(table.records[row].meme.id, why) for table in files.values() for row, why in table.repeats().items()]
    tables = {name: table.without_repeats(strict=False) for name, table in files.items()}
    origin = describe_source(source, tables)
    if options.split != "official":
        tables = split_tables(tables, options.split, options.split_seed)
    memes = [meme for table in tables.values() for meme in table.memes]
    has_images = expects_images(memes, options.image_dir)
    if options.skip_missing and has_images:
        tables = with_readable_images(tables)
    hashes = {name: image_keys([meme.image for meme in table.memes]) for name, table in tables.items()}
    return Report(
        name=origin.name,
        label_version=origin.label_version,
        columns=describe_columns(files),
        has_images=has_images,
        splits={name: _report_split(table, hashes[name], has_images) for name, table in tables.items()},
        repeated_ids=[str(id) for id, why in repeats if not why],
        conflicts=[why for _, why in repeats if why],
        overlaps=_overlaps(tables, hashes),
    )


def _report_split(table: LabelledTable, hashes: Sequence[str | None], has_images: bool) -> SplitReport:
    unhashed = [meme for meme, key in zip(table.memes, hashes, strict=True) if has_images and not key]
    return SplitReport(
        memes=len(table),
        without_text=sum(meme.text is None for meme in table.memes),
        labels={
            f"{task.name}/{label}": sum(label in row for row in rows if row)
            for task, rows in table.labels.items()
            if rows is not None
            for label in task.labels
        },
        unlabelled={task.name: rows.count(None) for task, rows in table.labels.items() if rows and None in rows},
        missing_images=[image_name(meme) for meme in unhashed if not is_present(meme.image)],
        unreadable_images=[image_name(meme) for meme in unhashed if is_present(meme.image)],
    )


def _overlaps(tables: Mapping[str, LabelledTable], hashes: Mapping[str, Sequence[str | None]]) -> list[Overlap]:
    keys = {
        name: (
            [None if record.numbered else canonical_id(record.meme.id) for record in table.records],
            [text_key(meme.text) for meme in table.memes],
            hashes[name],
        )
        for name, table in tables.items()
    }
    overlaps = []
    for first, second in combinations(tables, 2):
        known = [set(kind) - {None} for kind in keys[first]]
        counts = [sum(key in seen for key in kind) for seen, kind in zip(known, keys[second], strict=True)]
        if any(counts):
            overlaps.append(Overlap(first, second, *counts))
    return overlaps


def format_report(report: Report) -> str:
    splits = report.splits.values()
    counts: dict[str, list[int | None]] = {"memes": [split.memes for split in splits]}
    for label in dict.fromkeys(label for split in splits for label in split.labels):
        counts[label] = [split.labels.get(label) for split in splits]
    for task in dict.fromkeys(task for split in splits for task in split.unlabelled):
        counts[f"not labelled for {task}"] = [split.unlabelled.get(task) for split in splits]
    counts["no text (needs OCR)"] = [split.without_text for split in splits]
    if report.has_images:
        counts["missing images"] = [len(split.missing_images) for split in splits]
        counts["unreadable images"] = [len(split.unreadable_images) for split in splits]
    facts = [
        f"Data: {report.name}",
        f"Label version: {report.label_version or 'not a known Hateful Memes release'}",
        *([] if report.has_images else ["Images: none found (see --image-dir)"]),
        report.columns,
    ]
    findings = {
        "Missing images": [name for split in splits for name in split.missing_images],
        "Unreadable images": [name for split in splits for name in split.unreadable_images],
        "Repeated ids, each counted once": report.repeated_ids,
        "Ids on different memes": report.conflicts,
    }
    shared = {f"{o.second}, also in {o.first}": [o.ids, o.texts, o.images] for o in report.overlaps}
    return "\n\n".join(
        [
            "\n".join(facts),
            _table("", list(report.splits), counts),
            _table("Memes of", ["by id", "by text", "by image"], shared) if shared else "No split overlaps another.",
            *(_listing(title, items) for title, items in findings.items() if items),
        ]
    )


def _table(corner: str, header: Sequence[str], rows: Mapping[str, Sequence[int | None]]) -> str:
    lines = [[corner, *header], *([name, *("-" if n is None else f"{n:,}" for n in row)] for name, row in rows.items())]
    return text_table(lines)


def _listing(title: str, items: Sequence[str]) -> str:
    more = [f"and {len(items) - _SHOWN:,} more (--json lists all)"] if len(items) > _SHOWN else []
    return "\n  ".join([f"{title}: {len(items):,}", *items[:_SHOWN], *more])
