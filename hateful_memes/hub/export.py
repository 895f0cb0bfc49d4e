"""A data set as a Parquet repository that `datasets.load_dataset` opens with no custom code."""

import hashlib
import json
import logging
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow.parquet as pq
from datasets import Dataset
from datasets.table import embed_table_storage
from tqdm import tqdm

from hateful_memes.data.archives import file_digest
from hateful_memes.data.columns import export_notes, has_images, memes_of, require_images
from hateful_memes.data.fingerprints import image_keys
from hateful_memes.data.image_files import image_name, is_present
from hateful_memes.data.rows import a_few
from hateful_memes.data.sources import EXPORT_KEY
from hateful_memes.hub.dataset_card import dataset_card
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import cache_dir, locked, replacing, write_text

log = logging.getLogger(__name__)

ROWS_PER_FILE = 1000  # Of memes with images: about 300 MB, and all that a kill can cost.
_ROWS_PER_GROUP = 50
_SHARD = re.compile(r"\w+-\d{5}-of-\d{5}-([0-9a-f]{16})\.parquet")
_UNFINISHED = ".unfinished-"


def export_dataset(splits: Mapping[str, Dataset], output_dir: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write what `load_memes` gave as `README.md` and `data/*.parquet`, with the images embedded.

    The files are gathered in a hidden folder that becomes `data/` last, so half an export never loads. Running it
    again keeps the files that were finished.
    """
    folder = Path(output_dir)
    for dataset in splits.values():
        require_pictures(dataset)
    digest = splits_digest(splits)
    lock = cache_dir("locks") / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()
    with locked(folder, lock_file=lock):
        _export(splits, folder, digest, overwrite)


def require_pictures(dataset: Dataset) -> None:
    """A row can name any file, so only what decodes as a picture may be embedded."""
    memes = [meme for meme in memes_of(dataset) if meme.image is not None]
    if has_images(dataset):
        require_images(dataset)
    if others := [meme for meme, key in zip(memes, image_keys([meme.image for meme in memes]), strict=True) if not key]:
        raise UserError(
            f"Expected pictures, but these files cannot be read as one: {a_few(map(image_name, others))}. "
            "Replace them, or pass --skip-missing to export the other memes."
        )


def splits_digest(splits: Mapping[str, Dataset]) -> str:
    """A hash of the splits and their images. `datasets` caches by name, so names must change with the content."""
    digest = hashlib.sha256()
    for name, dataset in splits.items():
        digest.update(json.dumps([name, dataset.features.to_dict(), export_notes(dataset)]).encode())
        for row in dataset.remove_columns(["image"] if has_images(dataset) else []).to_list():
            digest.update(json.dumps(row).encode())
        for meme in memes_of(dataset):
            if isinstance(meme.image, bytes):
                digest.update(hashlib.sha256(meme.image).digest())
            elif isinstance(meme.image, str):
                digest.update(file_digest(Path(meme.image)).encode() if is_present(meme.image) else b"missing")
    return digest.hexdigest()[:16]


def _export(splits: Mapping[str, Dataset], folder: Path, digest: str, overwrite: bool) -> None:
    data, unfinished = folder / "data", folder / f"{_UNFINISHED}{digest}"
    shards = {name: dict(_shards(name, dataset, digest)) for name, dataset in splits.items()}
    if _exports_in(folder) - {digest} and not overwrite:
        raise UserError(
            f"{folder} holds an export of other data or with other options. Choose another folder, or pass --overwrite."
        )
    files = {file: shard for split in shards.values() for file, shard in split.items()}
    complete = all((data / file).is_file() for file in files)
    if not complete:
        unfinished.mkdir(parents=True, exist_ok=True)
        for file, shard in tqdm(files.items(), desc="Exporting", unit="file", disable=None):
            if not (unfinished / file).exists():
                _write_shard(shard, unfinished / file)
        if data.exists():
            data.rename(folder / f".replaced-{uuid.uuid4().hex}")
    if not complete or not (folder / "README.md").exists():  # Edits to the card of a finished export are kept.
        write_text(folder / "README.md", dataset_card(splits, {name: list(files) for name, files in shards.items()}))
    if not complete:
        for part in unfinished.glob(".*.part"):
            part.unlink()
        unfinished.rename(data)
    for part in folder.glob(".README.md.*.part"):
        part.unlink()
    for leftover in (*folder.glob(f"{_UNFINISHED}*"), *folder.glob(".replaced-*")):
        shutil.rmtree(leftover)
    log.info(
        "Exported %s memes. Open them with datasets.load_dataset(%r).", sum(map(len, splits.values())), str(folder)
    )


def _exports_in(folder: Path) -> set[str]:
    """The digests of finished and unfinished exports. Anything else may be the user's own, and is never replaced."""
    digests = {path.name.removeprefix(_UNFINISHED) for path in folder.glob(f"{_UNFINISHED}*")}
    others = []
    for path in folder.glob("data/[!.]*"):
        if match := _SHARD.fullmatch(path.name):
            digests.add(match[1])
        else:
            others.append(path)
    others += [path for path in folder.glob("[!.]*") if not (digests and path.name in ("README.md", "data"))]
    if others:
        raise UserError(f"Expected {folder} to be empty or an export, but it holds {others[0]}. Choose another folder.")
    return digests


def _shards(name: str, dataset: Dataset, digest: str) -> Iterator[tuple[str, Dataset]]:
    count = -(-len(dataset) // ROWS_PER_FILE) if has_images(dataset) else 1
    for index in range(count):
        yield f"{name}-{index:05}-of-{count:05}-{digest}.parquet", dataset.shard(count, index, contiguous=True)


def _write_shard(shard: Dataset, path: Path) -> None:
    schema = shard.features.arrow_schema
    schema = schema.with_metadata({**schema.metadata, EXPORT_KEY: json.dumps(export_notes(shard))})
    with replacing(path) as temporary, pq.ParquetWriter(temporary, schema) as writer:
        for batch in shard.with_format("arrow").iter(_ROWS_PER_GROUP if has_images(shard) else 10_000):
            writer.write_table(embed_table_storage(batch))  # It keeps only the base name of each path.
