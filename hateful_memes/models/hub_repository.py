"""The one way that files go to the Hub, and the rule that keeps memes out of public repositories."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from .errors import UserError
from .hub_errors import hub_refusal, refusal_reason
from .memory import MEMORY_FILES

log = logging.getLogger(__name__)

TRAINED_ON_FILE = "trained_on.json"  # With its hashes, anyone can confirm a guess at a training text.
DATA_FILES = (*MEMORY_FILES, TRAINED_ON_FILE)
IGNORE_FILE = ".gitignore"  # The Hub leaves out of every upload what it names.

_DATA = {
    "model": "The checkpoint's memory holds training texts or added memes",
    "dataset": "An export holds memes, which may be licensed",
}
_CONSENT = "pass --include-data (include_data=True in Python)"
_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write to it."


@dataclass
class Repository:
    """Where an upload goes. `public` makes it public; otherwise a new one is private and an old one stays as it is.

    `include_data` is the user's consent to memes being public.
    """

    name: str
    repo_type: str = "model"
    public: bool = False
    include_data: bool = False
    token: str | bool | None = field(default=None, repr=False)

    def prepare(self, holds_data: bool, is_proposal: bool = False) -> bool:
        """Create the repository if need be, and refuse an upload that would fail or is unsafe.

        `name` gains its owner if it had none. Visibility can change at any time, so every upload asks again.
        A proposal goes to a pull request, which needs no write access. Return whether data may go there.
        """
        withheld = holds_data and not self.include_data
        if withheld and self.public:
            raise self._refusal("would be")
        if self.token is False or not (isinstance(self.token, str) or get_token()):
            raise UserError(f"Expected a Hub token to upload to {self.name}, but found none. {_LOG_IN}")
        with self._explaining_errors(about_the_token=(401, 403)):
            url = self._api.create_repo(self.name, repo_type=self.repo_type, private=not self.public, exist_ok=True)
            self.name = url.repo_id
            if not is_proposal:
                self._require_write_access()
            is_private = self._is_private()
            if withheld and not is_private:
                raise self._refusal("is")
            if self.public and is_private and not self.include_data and (file := self._data_in_history()):
                raise UserError(
                    f"{self.name} is private, and its history holds {file}, which would become public with it and "
                    f"give memes away. Push to a new repository, or {_CONSENT}."
                )
        return self.include_data or (is_private and not self.public)

    def upload(
        self,
        files: Mapping[str, Path | bytes],
        *,
        replaces: Collection[str],
        commit_message: str,
        commit_description: str | None = None,
        revision: str | None = None,
        create_pr: bool = False,
    ) -> CommitInfo:
        """Commit `files`, by their names there, and delete the others that match a pattern in `replaces`.

        It is one commit, where `upload_folder` may make several, so the Hub never holds half of an upload.
        """
        is_proposal = create_pr or (revision or "").startswith("refs/pr/")
        needed = {name: file for name, file in files.items() if name != TRAINED_ON_FILE}
        if not self.prepare(self.repo_type == "dataset" or any(map(is_data, needed)), is_proposal) and needed != files:
            log.info("%s is left out of a public repository. To publish it, %s.", TRAINED_ON_FILE, _CONSENT)
            files = needed
        with self._explaining_errors(about_the_token=(401,)):  # By now, a 403 has another cause, such as a full quota.
            if revision and not is_proposal:
                self._api.create_branch(self.name, repo_type=self.repo_type, branch=revision, exist_ok=True)
            present, additions = self._files(revision), [CommitOperationAdd(*file) for file in files.items()]
            stale = [name for name in present if name not in files and matches(name, replaces)]
            where: dict[str, Any] = {"repo_type": self.repo_type, "revision": revision, "create_pr": create_pr}
            if IGNORE_FILE in present:  # These files have passed our own rule, and none may be dropped.
                self._api.preupload_lfs_files(self.name, additions, gitignore_content="# Nothing", **where)
            commit = self._api.create_commit(
                self.name,
                [*map(CommitOperationDelete, stale), *additions],
                commit_message=commit_message,
                commit_description=commit_description,
                **where,
            )
            if self.public and self._is_private():
                self._api.update_repo_settings(self.name, repo_type=self.repo_type, private=False)
        if removed := ", ".join(filter(is_data, stale)):
            log.warning("Removed %s from %s, but its earlier commits still hold that data.", removed, self.name)
        return commit

    @property
    def _api(self) -> HfApi:
        return HfApi(token=self.token)

    def _is_private(self) -> bool:
        return self._api.repo_info(self.name, repo_type=self.repo_type).private is True

    def _files(self, revision: str | None) -> list[str]:
        return self._api.list_repo_files(self.name, repo_type=self.repo_type, revision=revision)

    def _require_write_access(self) -> None:
        """`create_repo` succeeds on any repository that the token can read."""
        try:
            self._api.auth_check(self.name, repo_type=self.repo_type, write=True)
        except HfHubHTTPError as error:
            if error.response.status_code != 404:  # A mirror may lack this check; the commit then makes it.
                raise

    def _data_in_history(self) -> str | None:
        refs = self._api.list_repo_refs(self.name, include_pull_requests=True)
        tips = {ref.target_commit for ref in (*refs.branches, *refs.tags, *(refs.pull_requests or []))}
        commits = {commit.commit_id for tip in tips for commit in self._api.list_repo_commits(self.name, revision=tip)}
        return next((name for commit in commits for name in self._files(commit) if is_data(name)), None)

    def _refusal(self, verb: str) -> UserError:
        weights_alone = " `hateful-memes push --without-memory` uploads the weights alone, if they work without it."
        return UserError(
            f"{_DATA[self.repo_type]}, and {self.name} {verb} public. Use a private repository or, if you may publish "
            f"them, {_CONSENT}.{weights_alone if self.repo_type == 'model' else ''}"
        )

    @contextmanager
    def _explaining_errors(self, about_the_token: Collection[int]) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except HFValidationError as error:
            raise UserError(f"Expected a repository such as your-name/memes, but found {self.name!r}.") from error
        except Exception as error:  # The client's HTTP, LFS and Xet errors have no common base.
            refusal = hub_refusal(error)
            cause = refusal_reason(refusal) if refusal else " ".join(str(error).split()) or type(error).__name__
            if refusal and refusal.response.status_code in about_the_token:
                raise UserError(
                    f"Expected write access to {self.name}, but the token was refused ({cause}). {_LOG_IN}"
                ) from error
            raise OSError(f"Cannot upload to {self.name} ({cause}).") from error


def is_data(name: str) -> bool:
    """Whether a file of a checkpoint, in whichever folder of a repository, gives memes away."""
    return any(map(PurePosixPath(name).match, DATA_FILES))


def matches(name: str, patterns: Collection[str]) -> bool:
    """Whether a file's name within a repository fits a pattern. A wildcard does not cross folders."""
    return any(fnmatchcase(name, pattern) and name.count("/") == pattern.count("/") for pattern in patterns)
