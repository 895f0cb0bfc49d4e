"""From a benchmark's options to the work that they ask for, with every mistake found before it starts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from hateful_memes.data.columns import has_images
from hateful_memes.data.load import Data
from hateful_memes.data.options import ReadOptions
from hateful_memes.models.errors import UserError
from hateful_memes.systems import pretrained
from hateful_memes.systems.declaration import System
from hateful_memes.systems.registry import all_systems, system_named
from hateful_memes.systems.settings import ENCODERS, Settings, encoder_choices, short_hash
from hateful_memes.workflows.agreement import require_same_run
from hateful_memes.workflows.benchmarking.data_sets import DataSet, read_data_sets
from hateful_memes.workflows.benchmarking.entries import Entry, entries_of, left_out_systems
from hateful_memes.workflows.benchmarking.models import one_per_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """`left_out` has each data set's reasons, by system. `identity` is what a later call must agree with."""

    data_sets: list[DataSet]
    left_out: list[dict[str, str]]
    entries: list[Entry]
    settings: Settings
    identity: dict[str, Any]

    @classmethod
    def checked(
        cls,
        memes: Data | Sequence[Data],
        systems: Sequence[str] | None,
        task: str | Sequence[str] | None,
        seeds: Sequence[int],
        split_seed: int | Sequence[int] | None,
        folds: int | None,
        options: Mapping[str, Any],
    ) -> "Plan":
        if folds is not None and folds < 2:
            raise UserError(f"Expected --folds to be at least 2, but found {folds}.")
        names, training = list(dict.fromkeys(systems or all_systems())), dict(options)
        seed = training.pop("seed", None) or Settings.seed
        seeds = list(dict.fromkeys(map(int, seeds))) or [seed]
        reading = {field.name: training.pop(field.name) for field in fields(ReadOptions) if field.name in training}
        encoders, settings = encoder_choices(names, training), _shared_settings(names, training)
        split_seeds = [split_seed] if isinstance(split_seed, int) else list(dict.fromkeys(split_seed or ()))
        data_sets = read_data_sets(memes, task, split_seeds, bool(folds), reading)
        asked = [system for name, system in all_systems().items() if name in names]
        _require_same_on_all_machines(data_sets, asked, settings, encoders, seeds, folds)
        left_out = left_out_systems(data_sets, systems, settings)
        chosen = [system for system in asked if not all(system.name in own for own in left_out)]
        entries = entries_of(chosen, encoders, seeds)
        _check_encoders(entries, settings)
        data_sets = [
            _checked(data, chosen, own, settings, folds) for data, own in zip(data_sets, left_out, strict=True)
        ]
        if folds:  # They follow from the pictures, even where no system reads those.
            _require_same_on_all_machines(data_sets, chosen, settings)
        return cls(data_sets, left_out, entries, settings, _identity(data_sets, chosen, settings, folds))


def _shared_settings(systems: list[str], options: Mapping[str, Any]) -> Settings:
    """With the first encoder of each kind, which an entry replaces by its own."""
    first = {name: next(iter(own), None) for name in ENCODERS if isinstance(own := options.get(name), list | tuple)}
    return Settings.from_options(systems, {**options, **first})


def _require_same_on_all_machines(
    data_sets: Sequence[DataSet], systems: Sequence[System], settings: Settings, *options: Any
) -> None:
    divisions = [(key, splits) for data in data_sets for key, splits in data.divisions.items()]
    for _, splits in divisions:
        require_same_run(splits, systems, settings, [key for key, _ in divisions], *options)


def _check_encoders(entries: Sequence[Entry], settings: Settings) -> None:
    used = [entry.settings(settings).used_by([system_named(entry.system)]) | {"seed": 0} for entry in entries]
    for own in {short_hash(each): each for each in used}.values():
        pretrained.check(own)


def _identity(
    data_sets: Sequence[DataSet], systems: Sequence[System], settings: Settings, folds: int | None
) -> dict[str, Any]:
    """The first split seed's memes decide those of any other, so a later call may add some.

    The same files can give other folds, as when OCR reads them otherwise, and stored scores would not fit those.
    """
    firsts, split_seed = [data.first for data in data_sets], next(iter(data_sets[0].divisions)).split_seed
    digests = [splits.digest(images=has_images(splits.train.dataset)) for splits in firsts]
    fold_ids = [ids for data in data_sets for key, ids in data.fold_ids.items() if key.split_seed == split_seed]
    return {
        "command": "benchmark",
        "tasks": [task.name for splits in firsts for task in splits.tasks],
        "split_seed": split_seed,
        "folds": folds,
        **{name: value for name, value in settings.used_by(systems).items() if name not in ENCODERS},
        "data": short_hash(digests + fold_ids),
    }


def _checked(
    data: DataSet, chosen: Sequence[System], left_out: Mapping[str, str], settings: Settings, folds: int | None
) -> DataSet:
    """The data set in its folds, once it is sure that every division can train every system that it allows."""
    systems = [system for system in chosen if system.name not in left_out]
    data.first.check_pictures(systems)
    data = data.in_folds(folds) if folds else data
    places = {key: f"{data.name}, {key}" if len(data.divisions) > 1 else data.name for key in data.divisions}
    log.info("%s:", next(iter(places.values())))
    data.first.log_labels()
    for system, reason in left_out.items():
        log.info("Leaving out %s: %s.", system, reason)
    for key, splits in data.divisions.items():
        try:
            splits.check_memes(systems, settings)
            one_per_model(splits, settings)
        except UserError as error:
            raise UserError(f"{places[key]}: {error}") from error
    return data
