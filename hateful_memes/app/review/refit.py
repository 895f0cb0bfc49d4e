"""Refitting the model on the store's decisions, in another process, and switching to the result on request."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.review.queue import Queue
from hateful_memes.app.store import labelled, memes
from hateful_memes.app.store.database import Store
from hateful_memes.models.errors import UserError
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.launch import DEVICE_VARIABLE

FEWEST_DECISIONS = 20
HELD_OUT_ONE_IN = 5

Load = Callable[[str], MemeClassificationPipeline]


@dataclass(frozen=True)
class Refit:
    """`result` is what `refit_job` wrote: `figures`, or an `error`."""

    name: str
    result: dict[str, Any]


class Refits:
    """Every refit starts from `base`, the model that the app was started with, and is kept in the store."""

    def __init__(self, queue: Queue, base: ServedModel, load: Load) -> None:
        self._queue, self._store, self._load, self._lock = queue, queue.store, load, Lock()
        self._source, self._identity, self.base_name = base.source, base.identity, base.name
        self._process: subprocess.Popen[bytes] | None = None
        self._newest = self._store.folder / "models"

    @property
    def running(self) -> bool:
        return bool(self._process and self._process.poll() is None and not _result_file(self._newest).exists())

    @property
    def in_use(self) -> str | None:
        return self._store.setting(f"refit of {self._identity}")

    def finished(self) -> list[Refit]:
        """Newest first. One whose process was stopped has an error."""
        stopped = {"error": "This refit did not finish. Its log.txt is in a hidden folder of the store's models/."}
        return [
            Refit(folder.name, json.loads(file.read_bytes()) if file.exists() else stopped)
            for folder in self._folders()
            if (file := _result_file(folder)).exists() or not (self.running and folder == self._newest)
        ]

    def start(self) -> None:
        with self._lock:
            if self.running:
                return
            if len(rows := labelled.labelled_rows(self._store)) < FEWEST_DECISIONS:
                raise UserError(
                    f"Expected {FEWEST_DECISIONS} decisions to refit on, but found {len(rows)}. Decide more."
                )
            if not any(map(_is_held_out, rows)):
                raise UserError("None of the decided memes falls in the held-out fifth. Decide a few more.")
            self.close()  # The last one has its result, but may still be exiting.
            number = 1 + max(map(_number, self._folders()), default=0)
            folder = self._newest = self._store.folder / "models" / f"refit-{number}"
            work = _result_file(folder).parent
            shutil.rmtree(work, ignore_errors=True)
            for split, held_out in {"train": False, "test": True}.items():
                labelled.write_rows(work / f"{split}.jsonl", (row for row in rows if _is_held_out(row) == held_out))
            arguments = [self._source, self._queue.runner.model.source, self._store.folder, work, folder]
            env = os.environ | {DEVICE_VARIABLE: str(self._queue.runner.model.classify.device)}
            with (work / "log.txt").open("wb") as log:
                command = [sys.executable, "-m", "hateful_memes.app.review.refit_job", *map(str, arguments)]
                self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)

    def switch(self, name: str | None) -> None:
        """Serve this refit, or with None the base, from now on and after a restart."""
        with self._lock:
            if name and not any(each.name == name and "figures" in each.result for each in self.finished()):
                raise UserError("Expected a finished refit to switch to, but there is none of that name.")
            if name != self.in_use:
                self._queue.switch(
                    ServedModel(self._load(str(self._store.folder / "models" / name) if name else self._source))
                )
                self._store.set(f"refit of {self._identity}", name)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _folders(self) -> list[Path]:
        works = (self._store.folder / "models").glob(".refit-*")
        return sorted((work.with_name(work.name[1:]) for work in works), key=_number, reverse=True)


def chosen_model(store: Store, base: ServedModel, load: Load) -> ServedModel:
    """The refit of `base` that was switched to before the restart, or else `base`."""
    name = store.setting(f"refit of {base.identity}")
    return ServedModel(load(str(store.folder / "models" / name))) if name else base


def _is_held_out(row: labelled.Row) -> bool:
    """It depends on the meme alone, so no refit is ever measured on what an earlier one learned from."""
    return int(memes.digest(row.get("image") or row["text"]), 16) % HELD_OUT_ONE_IN == 0


def _result_file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}") / "result.json"


def _number(folder: Path) -> int:
    return int(folder.name.removeprefix("refit-"))
