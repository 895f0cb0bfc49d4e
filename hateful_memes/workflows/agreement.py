"""Making sure that all processes have been given the same run, since each machine reads its own files."""

from collections.abc import Sequence
from typing import Any

from hateful_memes.data.fingerprints import content_digest
from hateful_memes.features.cached import in_threads
from hateful_memes.runtime.processes import require_same
from hateful_memes.systems.context import Split
from hateful_memes.systems.declaration import System
from hateful_memes.systems.settings import Settings
from hateful_memes.workflows.run_splits import RunSplits


def require_same_run(splits: RunSplits, systems: Sequence[System], settings: Settings, *options: Any) -> None:
    """Call it before the processes share any work. `options` is all else that decides what they do, as JSON."""
    pictures = any(set(system.reads) != {"text"} for system in systems)
    require_same(
        lambda: {
            "data": [_contents(split, pictures) for split in splits.every],
            "model to start from": splits.parent and splits.parent.digest,
            "options": [[system.name for system in systems], settings.used_by(systems), options],
        }
    )


def _contents(split: Split, pictures: bool) -> list[Any]:
    """A picture that cannot be opened passes here, so that the data's own checks can explain it."""
    images = in_threads(content_digest, [meme.image for meme in split.given if pictures or meme.text is None])
    return [split.tasks, split.gold.tolist(), images, [(meme.id, meme.text, meme.caption) for meme in split.given]]
