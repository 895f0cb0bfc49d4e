"""An output file that a killed run goes on with."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from hateful_memes.inference.output_formats import TableWriter
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_digest
from hateful_memes.models.meme import Meme
from hateful_memes.runtime.files import check_output_file, file_stamp, locked, replacing, write_text


@dataclass
class Output:
    """`rows` were written by an earlier run, and `failures` counts those that failed, by kind."""

    file: IO[bytes]
    rows: int = 0
    failures: Counter[str] = field(default_factory=Counter)

    def write(self, row: dict[str, Any]) -> None:
        self.file.write(json.dumps(row).encode() + b"\n")
        self.file.flush()


def failures_of(row: dict[str, Any]) -> list[str]:
    """An unread meme has scores, but they say nothing of the words that were missed."""
    return [kind for kind in ("error", "unread") if kind in row]


@contextmanager
def resumable_output(
    path: Path, settings: dict[str, Any], overwrite: bool, write_table: TableWriter | None
) -> Iterator[Output]:
    """Rows gather as JSON lines in `NAME.partial`. When the block ends, that becomes `path`, through `write_table`."""
    check_output_file(path, overwrite)
    partial, record = path.with_name(f"{path.name}.partial"), path.with_name(f".{path.name}.settings")
    with locked(path, lock_file=path.with_name(f".{path.name}.lock")):
        check_output_file(path, overwrite)  # Another run may have finished meanwhile.
        earlier = json.loads(record.read_text(encoding="utf-8")) if record.exists() else {}
        if earlier != settings:
            if partial.exists() and partial.stat().st_size and not overwrite:
                changed = " and ".join(name for name in settings if earlier.get(name) != settings[name])
                raise UserError(f"{partial} is from a run that differs in its {changed}. Pass --overwrite to restart.")
            partial.unlink(missing_ok=True)
            write_text(record, json.dumps(settings))
        with partial.open("a+b") as file:
            yield _after_last_whole_row(file)
            os.fsync(file.fileno())
        if write_table:
            with replacing(path) as temporary:
                write_table(partial, temporary)
            partial.unlink()
        else:
            partial.replace(path)
        record.unlink()


def _after_last_whole_row(file: IO[bytes]) -> Output:
    output, end = Output(file), 0
    file.seek(0)
    for line in file:
        if not line.endswith(b"\n"):
            break
        try:
            output.failures.update(failures_of(json.loads(line)))
        except ValueError:  # A power cut can leave zeros in the middle of a file.
            break
        output.rows += 1
        end += len(line)
    file.truncate(end)
    return output


def inputs_digest(memes: Iterable[Meme]) -> str:
    """A hash that changes when the inputs do. An image file counts by size and time, so that it need not be read."""
    digest = hashlib.sha256()
    for meme in memes:
        image: Any = meme.image
        if isinstance(image, str | os.PathLike):
            image = [str(image), *(file_stamp(Path(image)) or [])]
        elif isinstance(image, bytes):  # `image_digest` refuses some, and that is for their own rows to report.
            image = hashlib.sha256(image).hexdigest()
        elif image is not None:
            image = image_digest(image)
        digest.update(json.dumps([meme.id, meme.set_name, meme.text, meme.caption, image]).encode())
    return digest.hexdigest()
