"""What a benchmark trains on each data set: the systems that it allows, with every choice of encoders and seed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import write_text
from hateful_memes.runtime.processes import on_main
from hateful_memes.systems.declaration import System
from hateful_memes.systems.registry import all_systems
from hateful_memes.systems.settings import ENCODERS, Settings, public_name
from hateful_memes.systems.word_vectors import locate_word_vectors
from hateful_memes.workflows.benchmarking.data_sets import DataSet
from hateful_memes.workflows.benchmarking.names import distinct
from hateful_memes.workflows.output_folder import WORK_FOLDER


@dataclass(frozen=True)
class Entry:
    """`encoders` has the options that the system reads, with one value each."""

    system: str
    encoders: Mapping[str, str]
    seed: int

    def settings(self, shared: Settings) -> Settings:
        return replace(shared, seed=self.seed, **self.encoders)  # type: ignore[arg-type]

    def shown_encoders(self, entries: Sequence["Entry"]) -> dict[str, str]:
        """Short names for those of its encoders in which the entries differ."""
        shown = {}
        for option, own in self.encoders.items():
            values = list(dict.fromkeys(entry.encoders[option] for entry in entries if option in entry.encoders))
            if len(values) > 1:
                names = list(map(public_name, values))
                short = [name.rpartition("/")[2] for name in names]
                shown[option] = distinct(short if len(set(short)) == len(short) else names)[values.index(own)]
        return shown


def entries_of(systems: Sequence[System], encoders: Mapping[str, Sequence[str]], seeds: Sequence[int]) -> list[Entry]:
    entries = []
    for system in systems:
        options = [name for name in ENCODERS if name in system.options]
        for values in product(*(encoders[name] for name in options)):
            own = dict(zip(options, values, strict=True))
            entries += [Entry(system.name, own, seed) for seed in seeds]
    return entries


def with_earlier(entries: Sequence[Entry], folder: Path) -> list[Entry]:
    """The entries of all calls on this folder, oldest first. These are noted there for the next call."""
    file = folder / WORK_FOLDER / "entries.json"
    every = [Entry(**each) for each in json.loads(file.read_bytes())] if file.exists() else []
    every += [entry for entry in entries if entry not in every]
    write_text(file, json.dumps(list(map(asdict, every))))
    return every


def left_out_systems(
    data_sets: Sequence[DataSet], named: Sequence[str] | None, settings: Settings
) -> list[dict[str, str]]:
    """For each data set, the systems that it does not allow, and why. A named system must suit one of them."""
    systems = {name: system for name, system in all_systems().items() if name in (named or [name])}
    reasons = [
        {name: reason for name, system in systems.items() if (reason := data.first.obstacle(system))}
        for data in data_sets
    ]
    for name, system in systems.items():
        is_possible = not all(name in own for own in reasons)
        if named and not is_possible:
            raise UserError(f"Cannot train {name}: {reasons[0][name]}.")
        if not named and is_possible and "word_vectors" in system.options and not _has_word_vectors(settings):
            for own in reasons:
                vectors = public_name(settings.word_vectors)
                own.setdefault(name, f"the word vectors {vectors} cannot be had (--word-vectors)")
    for data, own in zip(data_sets, reasons, strict=True):
        if len(own) == len(systems):
            name, reason = own.popitem()
            raise UserError(f"Cannot train {name} on {data.name}: {reason}. Add a --system that suits it.")
    return reasons


def _has_word_vectors(settings: Settings) -> bool:
    try:
        on_main(lambda: locate_word_vectors(settings.word_vectors))
    except UserError:
        return False
    return True
