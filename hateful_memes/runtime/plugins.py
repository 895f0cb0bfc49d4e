"""Users' own modules, which register systems and models when they are imported."""

import os
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from hateful_memes.models.errors import UserError


@cache
def load_plugins() -> None:
    """Import the modules in the entry point group `hateful_memes.plugins` and in `$HATEFUL_MEMES_PLUGINS`."""
    installed = [entry.module for entry in entry_points(group="hateful_memes.plugins")]
    for module in [*installed, *os.environ.get("HATEFUL_MEMES_PLUGINS", "").replace(",", " ").split()]:
        try:
            import_module(module)
        except ImportError as error:
            raise UserError(
                f"Cannot import the plugin {module!r} ({error}). Install it, or put its folder on PYTHONPATH."
            ) from error
