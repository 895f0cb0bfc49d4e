"""The one way that a safetensors file is written and read."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Replace the file whole or not at all, or remove it if there are no tensors. The caller is its only writer.

    safetensors writes under a random name first. In a folder of its own, what a kill leaves is found by the next write.
    """
    aside = path.with_name(f".{path.name}.writing")
    shutil.rmtree(aside, ignore_errors=True)
    if not tensors and not metadata:
        path.unlink(missing_ok=True)
        return
    aside.mkdir(parents=True)
    try:
        save_file(dict(tensors), written := aside / "tensors", metadata)
        apply_umask([written])
        written.replace(path)
    except SafetensorError as error:
        raise OSError(f"Cannot write {path}, which stays as it was: {error}") from error
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def read_tensors(path: str | Path) -> dict[str, Tensor]:
    """The file is not left mapped, since Windows would then refuse to replace it."""
    return load_file(path, backend="pread")


def apply_umask(files: Iterable[Path]) -> None:
    """Give files the mode of any new file. safetensors lets only their owner read them."""
    with TemporaryDirectory() as folder:
        (new := Path(folder, "new")).touch()
        for file in files:
            with suppress(PermissionError):  # Some file systems have no modes.
                shutil.copymode(new, file)
