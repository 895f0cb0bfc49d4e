"""Zip and tar files, unpacked once into the cache."""

import hashlib
import logging
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import IO

from filelock import FileLock

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import cache_dir, staging

log = logging.getLogger(__name__)

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # A zip member's flags.


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def unpack(archive: Path) -> Path:
    """The folder that holds the archive's plain files. It is keyed by content, and appears whole or not at all."""
    folder = cache_dir("archives") / file_digest(archive)[:32]
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            log.info("Unpacking %s into %s", archive, folder)
            try:
                with staging(folder.with_suffix(".part"), folder) as unfinished:
                    _extract(archive, unfinished)
            except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, NotImplementedError) as error:
                raise UserError(f"Cannot unpack {archive}: {error}. Download it again, or unpack it first.") from None
    return folder


def _extract(archive: Path, folder: Path) -> None:
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    for name, size, content in members(archive):
        path = PureWindowsPath(name)  # It splits at both kinds of slash.
        if path.anchor or ".." in path.parts:
            raise UserError(f"{archive} holds {name!r}, which points outside the archive. Pack it again without that.")
        if size > shutil.disk_usage(folder).free:
            raise UserError(
                f"{name!r} in {archive} needs {size:,} bytes, which the cache's disk does not have. "
                "Free some space, or set HATEFUL_MEMES_CACHE to a folder on another disk."
            )
        target = folder.joinpath(*path.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with content, target.open("wb") as file:
            shutil.copyfileobj(content, file)


def _zip_members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        if any(member.flag_bits & _ENCRYPTED for member in archive.infolist()):
            raise UserError(f"{path} is encrypted. Unpack it first with its password, then give the folder.")
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 names without saying so.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if not name.endswith(("/", "\\")):
                yield name, member.file_size, archive.open(member)


def _tar_members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):  # Never links or devices.
                yield member.name, member.size, content
