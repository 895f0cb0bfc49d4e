"""The pictures below a folder, and the labels and splits that the names of its subfolders give them."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hateful_memes.data.label_values import yes_or_no
from hateful_memes.data.rows import Row, a_few
from hateful_memes.data.split_names import in_order, split_in, split_named
from hateful_memes.data.tables import Table
from hateful_memes.models.images import is_picture_or_video

log = logging.getLogger(__name__)

PICTURE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic"}
PICTURE_SUFFIXES |= {".heif", ".mp4", ".m4v", ".mov", ".webm", ".mkv"}
_HIDDEN = (".", "__MACOSX", "~$")
_NO_CLASS = ("img", "images", "unlabelled", "unlabeled", "unsorted")


def visible(folder: Path) -> list[Path]:
    """What a folder holds, in order, less hidden files and those that macOS and Excel leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(_HIDDEN))


def pictures_in(folder: Path) -> Iterator[Path]:
    """Every file below a folder that is a picture or a video, or is named as one, in order. The rest are counted."""
    others: list[Path] = []
    yield from _walk(folder, others, ())
    if others:
        names = a_few((path.relative_to(folder) for path in others), 3)
        log.info(f"{folder}: passed over {len(others):,} hidden folders or files that are not pictures ({names}).")


def _walk(folder: Path, others: list[Path], above: tuple[Path, ...]) -> Iterator[Path]:
    above = (*above, folder.resolve())
    try:
        entries = sorted(folder.iterdir())
    except PermissionError:
        yield folder  # It gets an error in the place of its pictures.
        return
    for path in entries:
        hidden = path.name.startswith(_HIDDEN)
        if path.is_dir() and not hidden:
            if not any(seen.is_relative_to(path.resolve()) for seen in above):  # A link back up would never end.
                yield from _walk(path, others, above)
        elif (path.suffix.lower() in PICTURE_SUFFIXES and not hidden) or is_picture_or_video(path):
            yield path
        else:
            others.append(path)


def folder_tables(root: Path) -> dict[str, list[Table]]:
    """A table for each split of `[split/][label/]picture`, as in the `imagefolder` of `datasets`."""
    pictures = [path.relative_to(root) for path in pictures_in(root)]
    shared = 0  # The depth of the folders that only wrap the data.
    while len({path.parent.parts[shared : shared + 1] for path in pictures}) == 1:
        inner = pictures[0].parent.parts[shared : shared + 1]
        if not inner or split_named(inner[0]):
            break
        shared += 1
    places = [_place(path.parent.parts[shared:]) for path in pictures]
    classes = {label for _, label in places if label}
    is_verdict = all(yes_or_no(label, "hateful") is not None for label in classes)
    column = "label" if is_verdict else "labels"
    splits: dict[str, list[Row]] = {}
    for path, (split, label) in zip(pictures, places, strict=True):
        values = {"id": path.as_posix(), "image": str(root / path), **({column: label} if len(classes) > 1 else {})}
        splits.setdefault(split, []).append(Row(str(root / path), values))
    return {name: [Table(root / name, partial(iter, rows))] for name, rows in in_order(splits).items()}


def _place(folders: tuple[str, ...]) -> tuple[str, str | None]:
    """The split and the label of a picture in these folders."""
    splits = {name: split for name in folders if (split := split_named(name) or split_in(name))}
    labels = [name for name in folders if name not in splits and name.lower() not in _NO_CLASS]
    return next(iter(splits.values()), "train"), labels[0] if labels else None
