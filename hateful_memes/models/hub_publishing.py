"""Which of a checkpoint's files may be uploaded, and a `push_to_hub` that sends only those."""

import json
import logging
import os
import re
from collections.abc import Callable
from functools import wraps
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo
from transformers.dynamic_module_utils import get_relative_import_files

from .errors import UserError
from .hub_repository import DATA_FILES, IGNORE_FILE, Repository

log = logging.getLogger(__name__)

CARD_FILE = "README.md"
PROCESSOR_FILE = "processor_config.json"
ENDPOINT_FILES = ("handler.py", "requirements.txt")

_TOKENIZER = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
    *("vocab.txt", "vocab.json", "merges.txt", "bpe.codes"),
    *("tokenizer.model", "spiece.model", "spm.model", "sentencepiece.bpe.model"),
)
# The files of the model and of the processor, under the name of the config that they belong with.
_PARTS = {
    "config.json": (
        *("model.safetensors", "model-?????-of-?????.safetensors", "model.safetensors.index.json"),
        *DATA_FILES,
    ),
    PROCESSOR_FILE: (*_TOKENIZER, *(f"sentence_tokenizer/{name}" for name in _TOKENIZER)),
}
_CODE_ROOTS = ("pipeline.py", "processor.py")  # The rest of the code is what these import.
_PUSH_OPTIONS = ("private", "include_data", "token", "revision", "create_pr", "commit_message", "commit_description")


def checkpoint_files(folder: Path) -> dict[str, Path]:
    """All that may be uploaded from a folder, by name. The state of a run and a user's own files are not among them."""
    patterns = [CARD_FILE, *ENDPOINT_FILES, *_CODE_ROOTS, *_PARTS, *chain(*_PARTS.values())]
    files = {file for pattern in patterns for file in folder.glob(pattern) if file.is_file()}
    files |= {Path(each) for file in files if file.name in _CODE_ROOTS for each in get_relative_import_files(file)}
    return {file.relative_to(folder).as_posix(): file for file in sorted(files)}


def upload_checkpoint(folder: Path, repository: Repository, **commit_options: Any) -> CommitInfo:
    """Upload a model, a processor or both. What the repository had of those parts, such as a memory, is replaced."""
    files: dict[str, Path | bytes] = dict(checkpoint_files(folder))
    if "config.json" in files and not files.keys() & {"model.safetensors", "model.safetensors.index.json"}:
        raise UserError("Expected the checkpoint's weights in model.safetensors, but found none. Save it again.")
    if PROCESSOR_FILE in files:
        settings = json.loads((folder / PROCESSOR_FILE).read_bytes())
        if settings.get("captioner") and not is_hub_id(settings["captioner"]):
            log.warning("The captioner is a local folder, so the uploaded copy needs captions or --captioner.")
            files[PROCESSOR_FILE] = json.dumps(settings | {"captioner": None}, indent=2).encode()
    replaces = [pattern for config, part in _PARTS.items() if config in files for pattern in part]
    return repository.upload(files, replaces=replaces, **commit_options)


def keep_data_from_other_uploads(folder: Path) -> None:
    """Have git and the Hub pass over the data files. `Trainer` uploads its whole folder, and in public by default."""
    file = folder / IGNORE_FILE
    earlier = file.read_bytes().splitlines() if file.exists() else []
    if missing := [name for name in (*DATA_FILES, ".run/") if name.encode() not in earlier]:
        with file.open("a", encoding="utf-8") as appended:
            print("\n# These give training memes away. `hateful-memes push` uploads them safely.", file=appended)
            print(*missing, sep="\n", file=appended)


def is_hub_id(name: str) -> bool:
    """A checkpoint names a local model by its absolute path or by its last part, so `owner/name` is on the Hub."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name))


class SafePush:
    """Takes the place of Transformers' `push_to_hub`, which makes public repositories of whatever was saved."""

    save_pretrained: Callable[..., Any]

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        include_data: bool = False,
        token: str | bool | None = None,
        commit_message: str | None = None,
        commit_description: str | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        **save_options: Any,
    ) -> CommitInfo:
        """Upload what `save_pretrained` writes. A new repository is private, and `private=False` makes one public.

        A memory holds training texts, so it goes to a public repository only with `include_data=True`.

        >>> classify.push_to_hub("your-name/memes")  # a pipeline uploads its model and its processor
        """
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder, **save_options)
            return upload_checkpoint(
                Path(folder),
                Repository(repo_id, public=private is False, include_data=include_data, token=token),
                commit_message=commit_message or f"Upload {type(self).__name__}",
                commit_description=commit_description,
                revision=revision,
                create_pr=create_pr,
            )


def pushing_safely(save: Callable[..., Any]) -> Callable[..., Any]:
    """Make `save_pretrained(push_to_hub=True)` upload through `push_to_hub`, and so under its rules."""

    @wraps(save)
    def save_pretrained(self: SafePush, save_directory: str | os.PathLike, **options: Any) -> Any:
        if not options.pop("push_to_hub", False):
            return save(self, save_directory, **options)
        repo_id = options.pop("repo_id", None) or Path(save_directory).resolve().name
        push_options = {name: options.pop(name) for name in _PUSH_OPTIONS if name in options}
        saved = save(self, save_directory, **options)
        if options.get("is_main_process", True):
            self.push_to_hub(repo_id, **push_options, **options)
        return saved

    return save_pretrained
