"""The one list of systems."""

import re

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.plugins import load_plugins
from hateful_memes.systems.captionbert import CAPTIONBERT
from hateful_memes.systems.declaration import System
from hateful_memes.systems.ensemble import ENSEMBLE
from hateful_memes.systems.fusion_declaration import FUSION
from hateful_memes.systems.imgbert import IMGBERT
from hateful_memes.systems.mnn_base import MNN_BASE
from hateful_memes.systems.mnn_bert import MNN_BERT
from hateful_memes.systems.txtbert import TXTBERT
from hateful_memes.systems.txtimgrac import TXTIMGRAC
from hateful_memes.systems.txtrac import TXTRAC

BUILT_IN = {
    system.name: system
    for system in (TXTBERT, CAPTIONBERT, MNN_BASE, MNN_BERT, IMGBERT, TXTRAC, TXTIMGRAC, ENSEMBLE, FUSION)
}
_registered: dict[str, System] = {}


def register_system(system: System) -> None:
    """Make a system of your own known to `train` and `benchmark`. It replaces an earlier one of yours of that name."""
    from hateful_memes.checkpoint.card_templates import register_template

    if system.name in BUILT_IN:
        raise UserError(f"{system.name!r} names one of the built-in systems. Give yours another name.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", system.name):  # It becomes part of files' names.
        raise UserError(f"Expected a name of lower-case letters, digits, - and _, but found {system.name!r}.")
    if system.card:
        register_template(system.name, system.card)
    _registered[system.name] = system


def all_systems() -> dict[str, System]:
    """The built-in systems, then those that were registered, by name."""
    load_plugins()
    return BUILT_IN | _registered


def system_named(name: str) -> System:
    if name not in (systems := all_systems()):
        raise UserError(f"Expected the system to be one of {', '.join(systems)}, but found {name!r}.")
    return systems[name]


def default_system(has_images: bool) -> System:
    return FUSION if has_images else TXTBERT
