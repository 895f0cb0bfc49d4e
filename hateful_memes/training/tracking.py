"""Reporting a run's figures to Accelerate's trackers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

from hateful_memes.models.errors import UserError

Report = Callable[[str, Mapping[str, Any]], None]  # Takes a name, such as a stage's, and the figures to put under it.


def checked_trackers(names: str | Sequence[str] | None) -> list[str]:
    """Accelerate would pass over a tracker that is not installed, and the run would report nothing."""
    names = [names] if isinstance(names, str) else list(names or ())
    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise UserError(f"Expected --report-to to be one of {', '.join(LOGGER_TYPE_TO_CLASS)}, but found {name!r}.")
        if name not in map(str, get_available_trackers()):
            raise UserError(f"--report-to {name} needs that package, which is not installed. Install it with pip.")
    return names


@contextmanager
def tracking(trackers: Sequence[str], folder: Path, settings: Mapping[str, Any]) -> Iterator[Report]:
    """One run in each tracker. Those that write files write them in `folder`."""
    accelerator = Accelerator(log_with=list(trackers) or None, project_dir=folder)
    accelerator.init_trackers("hateful-memes", {name: str(value) for name, value in settings.items()})
    steps = count(1)  # Some trackers drop a step that is below an earlier one, so it runs on from stage to stage.
    try:
        yield lambda name, figures: accelerator.log(dict(_numbers(name, figures)), step=next(steps))
    finally:
        for tracker in accelerator.trackers:  # `end_training` would also part the processes.
            tracker.finish()


def _numbers(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _numbers(f"{name}/{key}", inner)
    elif isinstance(value, int | float):
        yield name, value
