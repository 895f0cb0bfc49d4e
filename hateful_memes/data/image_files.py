"""From an image's name in a table to its file."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from hateful_memes.data.archives import is_archive, unpack
from hateful_memes.data.ids import IdIndex
from hateful_memes.data.picture_folders import PICTURE_SUFFIXES, visible
from hateful_memes.data.rows import a_few
from hateful_memes.data.split_names import split_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import ImageSource, Meme
from hateful_memes.runtime.files import cache_dir, replacing

_IMAGE_FOLDERS = ("img", "images")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before the name of an uploaded file.
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def is_present(image: ImageSource | None) -> bool:
    """Whether there is anything to decode."""
    if isinstance(image, str | os.PathLike):
        return os.path.isfile(image)  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
    return image is not None


def expects_images(memes: Sequence[Meme], image_dir: object) -> bool:
    """False for texts whose images were never fetched, such as the WOAH annotations alone."""
    return bool(image_dir) or any(is_present(meme.image) for meme in memes) or all(meme.text is None for meme in memes)


def image_name(meme: Meme) -> str:
    """How a message names a meme's image."""
    return Path(meme.image).name if isinstance(meme.image, str) else f"that of id {meme.id}"


def has_picture_suffix(name: object) -> bool:
    return isinstance(name, str) and PureWindowsPath(name.strip()).suffix.lower().partition("?")[0] in PICTURE_SUFFIXES


def store(image: bytes) -> str:
    """Put an embedded image in the cache, so that gigabytes of them need not stay in memory."""
    path = cache_dir("images").absolute() / hashlib.sha256(image).hexdigest()
    if not path.exists():
        with replacing(path) as temporary:
            temporary.write_bytes(image)
    return str(path)


class ImageFinder:
    """Looks for images below `folders`, where they may lie in `img/`, `images/` or `img.tar.gz`.

    With `within`, a name that leads out of that folder is refused, so that a table from somebody else cannot pull the
    user's own files into a model or an export.
    """

    def __init__(self, folders: Sequence[Path], within: Path | None = None) -> None:
        self._folders = list(dict.fromkeys(folder.absolute() for folder in folders))
        self._within = within
        self._moved: dict[str, str] = {}  # The name in the table of each file that was found somewhere else.

    @classmethod
    def for_image_dir(cls, image_dir: str | os.PathLike[str], confined: bool = False) -> "ImageFinder":
        """`image_dir` is a folder of images, or a download that has one, packed or not."""
        folder = Path(image_dir).expanduser()
        if is_archive(folder):
            folder = unpack(folder)
        if not folder.is_dir():
            raise UserError(
                f"Expected --image-dir to be a folder or a zip, but {image_dir} is neither. Check the path."
            )
        folders = [folder]
        for _ in range(2):
            inner = [path for path in visible(folders[-1]) if path.is_dir()]
            folders += inner if len(inner) == 1 else [path for path in inner if path.name == "data"]
        return cls(folders, folder if confined else None)

    @cached_property
    def _roots(self) -> list[str]:
        roots = list(self._folders)
        for folder in self._folders:
            if is_archive(packed := folder / "img.tar.gz") and not (folder / "img").is_dir():
                roots.append(unpack(packed).absolute())
        roots += [root / name for root in roots for name in _IMAGE_FOLDERS if (root / name).is_dir()]
        return list(dict.fromkeys(map(str, roots)))

    @cached_property
    def _by_stem(self) -> IdIndex[str]:
        files = [path for root in self._roots for path in visible(Path(root)) if has_picture_suffix(path.name)]
        return IdIndex((path.stem, str(path)) for path in reversed(files))

    def holding(self, names: Sequence[str], table: Path, share: float) -> "ImageFinder | None":
        """This finder if it finds more than that share of the names, or one that finds nearly all in subfolders."""

        def holds(finder: ImageFinder, share: float) -> bool:
            return sum(bool(finder.find(name)) for name in names) > share * len(names)

        if holds(self, share):
            return self
        folders = dict.fromkeys(
            path
            for root in self._roots
            for path in visible(Path(root))
            if os.access(path, os.R_OK | os.X_OK) and path.is_dir()
        )
        # Each split may have its own 1.jpg, so the folder of another split is never taken.
        split = split_in(table.stem)
        own = [folder for folder in folders if not split or split_in(folder.name) in (split, None)]
        found = [folder for folder in own if holds(ImageFinder([folder]), 0.9)]
        found = [folder for folder in found if split_in(folder.name) == split] or found
        if len(found) > 1:
            raise UserError(f"The images of {table} could be in {a_few(found)}. Name their folder with --image-dir.")
        if found:
            return ImageFinder(found, self._within)
        is_sorted = own and all(map(has_picture_suffix, names)) and holds(ImageFinder(own), 0.9)
        return _SortedImages(own, self._within) if is_sorted else None

    def _places(self, name: str) -> Iterator[str]:
        """Where a name leads."""
        if PureWindowsPath(name).anchor:
            yield name
            return
        yield from (os.path.normpath(f"{root}/{name}") for root in self._roots)
        first, _, rest = name.partition("/")
        for root in self._roots:
            if rest and first in (*_IMAGE_FOLDERS, Path(root).name):  # The root may be that folder itself.
                yield os.path.normpath(f"{root}/{rest}")

    def _places_after_moving(self, name: str) -> Iterator[str]:
        """Where a path from another computer, or from Label Studio's server, may lead on this one."""
        if PureWindowsPath(name).anchor:
            for spelling in (name, unquote(name).replace("?d=", "")):
                parts = PureWindowsPath(spelling).parts
                tails = ["/".join(parts[start:]) for start in range(1, len(parts))]
                for tail in [*tails, *(_UPLOAD_PREFIX.sub("", last) for last in tails[-1:])]:
                    yield from (os.path.normpath(f"{root}/{tail}") for root in self._roots)

    def find(self, name: str) -> str | None:
        """The file that a name stands for, with or without its suffix."""
        if is_url(name):
            return None
        name = name.replace("\\", "/")
        path = next(filter(is_present, chain(self._places(name), self._places_after_moving(name))), None)
        return path if path or has_picture_suffix(name) else self._by_stem.get(name)

    def by_name(self, name: str) -> str:
        """The absolute path of the image, or the path where it should have been. A URL is returned as it is."""
        if is_url(name):
            return name
        name = name.replace("\\", "/")
        path = self.find(name) or next(self._places(name))
        if PureWindowsPath(name).anchor and path != name and self._moved.setdefault(path, name) != name:
            raise UserError(
                f"{name!r} and {self._moved[path]!r} are not there, and {path} could be either. Correct the paths."
            )
        if self._within and is_present(path) and not self._is_inside(path):
            raise UserError(
                f"the image {name!r} lies outside the data, which is not allowed in an archive or a Hub dataset. "
                "If you trust it, unpack the data and give the folder."
            )
        return path

    def _is_inside(self, path: str) -> bool:
        normal = Path(os.path.normpath(path))
        return any(normal.is_relative_to(root) for root in [*self._roots, str(self._within)])


class _SortedImages(ImageFinder):
    """Images that were sorted into folders, as by class. A name that two folders have is refused."""

    def _places(self, name: str) -> Iterator[str]:
        places = list(dict.fromkeys(super()._places(name)))
        found = list(filter(is_present, places))
        if len(found) > 1:
            raise UserError(f"the image {name!r} could be {found[0]} or {found[1]}. Write its folder before its name.")
        yield from found or places
