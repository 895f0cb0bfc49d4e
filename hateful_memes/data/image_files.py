"""From an image's name in a table to its file."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from hateful_memes.data.archives import is_archive, unpack
from hateful_memes.data.ids import IdIndex
from hateful_memes.data.sources import visible
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import ImageSource, Meme
from hateful_memes.runtime.files import cache_dir, replacing

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif"}

_IMAGE_FOLDERS = ("img", "images")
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


def images_in(folder: Path) -> Iterator[Path]:
    """The image files below a folder, in sorted order."""
    for path in visible(folder):
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # A link back up would never end.
                yield from images_in(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield path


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
        files = [path for root in self._roots for path in visible(Path(root)) if path.suffix.lower() in IMAGE_SUFFIXES]
        return IdIndex((path.stem, str(path)) for path in reversed(files))

    def by_id(self, id: object) -> str | None:
        """The image that is named after a meme's id."""
        return self._by_stem.get(id)

    def by_name(self, name: str) -> str:
        """The absolute path of the image, or the path where it should have been. A URL is returned as it is."""
        if is_url(name):
            return name
        name = name.replace("\\", "/")
        paths = [os.path.normpath(f"{root}/{name}") for root in self._roots]
        if PureWindowsPath(name).anchor:
            paths = [name]
        elif name.startswith(tuple(f"{folder}/" for folder in _IMAGE_FOLDERS)):  # The root may be that folder itself.
            paths += [os.path.normpath(f"{root}/{name.partition('/')[2]}") for root in self._roots]
        path = next(filter(is_present, paths), paths[0])
        if self._within and is_present(path) and not self._is_inside(path):
            raise UserError(
                f"the image {name!r} lies outside the data, which is not allowed in an archive or a Hub dataset. "
                "If you trust it, unpack the data and give the folder."
            )
        return path

    def _is_inside(self, path: str) -> bool:
        normal = Path(os.path.normpath(path))
        return any(normal.is_relative_to(root) for root in [*self._roots, str(self._within)])
