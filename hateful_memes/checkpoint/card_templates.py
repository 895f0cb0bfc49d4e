"""Where the templates of model cards are: in the package, or wherever a user's own system keeps its one."""

import os
from pathlib import Path

from jinja2 import ChoiceLoader, DictLoader, Environment, FileSystemLoader

from hateful_memes.runtime.rendering import environment

_PACKAGE = Path(__file__).parents[1]
# A wheel has the templates inside the package, and a checkout beside it.
TEMPLATES = (_PACKAGE if (_PACKAGE / "model_cards").is_dir() else _PACKAGE.parent) / "model_cards"

_registered: dict[str, str] = {}


def register_template(name: str, path: str | os.PathLike[str]) -> None:
    """Make a file the template of the system `name`. It may extend `card.md`."""
    _registered[f"{name}.md"] = Path(path).read_text(encoding="utf-8")


def card_templates() -> Environment:
    """A checkpoint can only name one of these. It never supplies a template, since a template runs code."""
    return environment().overlay(loader=ChoiceLoader([DictLoader(_registered), FileSystemLoader(TEMPLATES)]))
