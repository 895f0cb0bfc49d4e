"""The uploads of a training run. None of them stalls it, and none that fails stops it."""

import logging
import shlex
from pathlib import Path
from threading import Event, Lock, Thread

from hateful_memes.hub.consent import refuse_idle_consent
from hateful_memes.hub.upload import check_access, push_folder
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_repository import Repository
from hateful_memes.runtime.processes import is_main, on_main
from hateful_memes.systems.registry import system_named

log = logging.getLogger(__name__)


class RunUploads:
    """Keeps a repository up with a run's folder, one upload at a time. A slow link skips to the newest checkpoint."""

    def __init__(self, folder: Path, repository: Repository) -> None:
        self.folder, self.repository = folder, repository
        self._is_behind, self._turn = Event(), Lock()

    def push_in_background(self) -> None:
        self._is_behind.set()
        Thread(target=self._catch_up, daemon=True).start()  # A daemon, so that Ctrl-C does not wait for the network.

    def push_final(self) -> bool:
        """Upload the finished checkpoint, after any upload that is under way. Return whether it arrived."""
        self._is_behind.clear()
        with self._turn:
            try:
                push_folder(self.folder, self.repository)
            except (UserError, OSError) as error:
                log.error("%s\nThe checkpoint is complete on this machine. Upload it with:\n  %s", error, self._retry())
                return False
        log.info("Uploaded the checkpoint to %s.", self.repository.name)
        return True

    def _catch_up(self) -> None:
        with self._turn:
            if self._is_behind.is_set():
                self._is_behind.clear()
                try:
                    push_folder(self.folder, self.repository)
                except (UserError, OSError) as error:
                    log.warning("%s Training goes on, and will try again.", error)

    def _retry(self) -> str:
        flags = ["--public"] * self.repository.public + ["--include-data"] * self.repository.include_data
        return shlex.join(["hateful-memes", "push", str(self.folder), self.repository.name, *flags])


def start_uploads(folder: Path, system: str, repo: str | None, public: bool, include_data: bool) -> RunUploads | None:
    """Check the token and the repository. A refusal stops all processes; the main one alone gets the uploads."""
    if repo is None:
        refuse_idle_consent(public, include_data)
        return None
    holds_data = system_named(system).has_memory
    repository = on_main(lambda: check_access(repo, public=public, holds_data=holds_data, include_data=include_data))
    return RunUploads(folder, repository) if is_main() else None
