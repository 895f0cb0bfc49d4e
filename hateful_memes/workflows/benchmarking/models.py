"""Training a benchmark's models, and keeping their scores, from which every later report is made."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np
from safetensors.numpy import load_file, save

from hateful_memes.checkpoint.folder import read_config
from hateful_memes.evaluation.report.inputs import Run, with_encoders
from hateful_memes.runtime.files import locked, replacing
from hateful_memes.runtime.processes import enter_on_main, on_main
from hateful_memes.systems.registry import all_systems, system_named
from hateful_memes.systems.settings import Settings, short_hash
from hateful_memes.workflows.benchmarking.data_sets import DataSet, DivisionKey
from hateful_memes.workflows.benchmarking.entries import Entry
from hateful_memes.workflows.benchmarking.names import folder_name
from hateful_memes.workflows.benchmarking.transfer import Scored, can_score, foreign_name
from hateful_memes.workflows.building import SystemRun
from hateful_memes.workflows.output_folder import WORK_FOLDER, stages_folder
from hateful_memes.workflows.run_splits import RunSplits

log = logging.getLogger(__name__)

_THRESHOLDS = "/thresholds"  # Stored beside the splits' scores, under a name that no split can have.


def one_per_model(splits: RunSplits, settings: Settings) -> dict[str, RunSplits]:
    """The splits of each model that makes up a system, by the ending of its name. The paper trains one per task."""
    if settings.recipe != "paper" or len(splits.tasks) == 1:
        return {"": splits}
    return {f"-{quote(task.name, safe='')}": splits.for_tasks([task]) for task in splits.tasks}


@dataclass(frozen=True)
class Models:
    """The models of one data set, `data`. `entries` are those of all calls on the folder."""

    folder: Path
    data: DataSet
    others: Sequence[DataSet]
    entries: Sequence[Entry]
    settings: Settings
    trackers: Sequence[str]

    def train(self, wanted: Sequence[Entry]) -> None:
        """Train what no earlier call has. Of a fold, nothing but its scores stays on disk."""
        for division, whole in self.data.divisions.items():
            for seed in sorted({entry.seed for entry in wanted}):
                for ending, splits in one_per_model(whole, self.settings).items():
                    stages = stages_folder(self.folder) / f"{self._key(division)}-seed{seed}{ending}"
                    for entry in (entry for entry in wanted if entry.seed == seed):
                        if not on_main(self._scores_file(entry, division, ending).exists):
                            self._train(entry, division, ending, splits, stages)
                    if division.fold:
                        on_main(partial(shutil.rmtree, stages, ignore_errors=True))

    def stored(self) -> tuple[Scored, list[str]]:
        """The scores of the entries that every division has trained, and the names of those that only some have."""
        known, endings = list(all_systems()), list(one_per_model(self.data.first, self.settings))
        entries = [entry for entry in self.entries if entry.system in known]
        scored, unfinished = [dict[str, list[Run]]() for _ in self.data.divisions], []
        for entry in sorted(entries, key=lambda entry: (entry.seed, known.index(entry.system))):
            files = [[self._scores_file(entry, key, ending) for ending in endings] for key in self.data.divisions]
            encoders, is_there = entry.shown_encoders(self.entries), [all(map(Path.exists, own)) for own in files]
            if all(is_there):
                for runs, own in zip(scored, files, strict=True):
                    joined = _joined(list(map(load_file, own)))
                    thresholds = joined.pop(_THRESHOLDS)
                    for name, scores in joined.items():
                        run = Run(entry.system, entry.seed, scores, thresholds=thresholds, encoders=encoders)
                        runs.setdefault(name, []).append(run)
            elif any(is_there):
                unfinished.append(f"{with_encoders(system_named(entry.system).title, encoders)} with seed {entry.seed}")
        return scored, unfinished

    def _key(self, division: DivisionKey) -> str:
        return f"data{self.data.number}-split{division.split_seed}-fold{division.fold or 0}"

    def _scores_file(self, entry: Entry, division: DivisionKey, ending: str) -> Path:
        name = f"{entry.system}-{short_hash(asdict(entry))}{ending}.safetensors"
        return self.folder / WORK_FOLDER / "scores" / self._key(division) / name

    def _name(self, entry: Entry, division: DivisionKey, ending: str) -> Path:
        """It has only what tells the benchmark's models apart, so a plain one is `txtbert-seed0`."""
        parts = [entry.system, "+".join(map(folder_name, entry.shown_encoders(self.entries).values()))]
        parts += [f"split{division.split_seed}"] * (len({key.split_seed for key in self.data.divisions}) > 1)
        parts += [f"fold{division.fold}"] * bool(division.fold)
        name = "-".join([*filter(None, parts), f"seed{entry.seed}{ending}"])
        return Path(folder_name(self.data.name) if self.others else "", name)

    def _train(self, entry: Entry, division: DivisionKey, ending: str, splits: RunSplits, stages: Path) -> None:
        system, settings = system_named(entry.system), entry.settings(self.settings)
        name = self._name(entry, division, ending)
        log.info("Training %s", name)
        checkpoint = (self.folder / WORK_FOLDER / "folds" if division.fold else self.folder / "checkpoints") / name
        foreign = {
            foreign_name(other, key): split
            for other in self.others
            for key, split in other.divisions[division].held_out.items()
            if can_score(system, settings, self.data.divisions[division], split)
        }
        with ExitStack() as stack:
            enter_on_main(stack, lambda: locked(checkpoint))
            scores = SystemRun(system, splits, settings, checkpoint, self.trackers).complete(stages, unrecorded=foreign)
            scores[_THRESHOLDS] = np.array(on_main(lambda: read_config(checkpoint)["thresholds"]))

        def store() -> None:
            with replacing(self._scores_file(entry, division, ending)) as temporary:
                temporary.write_bytes(save(scores))
            if division.fold:  # Only now, since a resumed run could not open a half-deleted checkpoint.
                _delete_all_but_logs(checkpoint)

        on_main(store)


def _joined(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}


def _delete_all_but_logs(checkpoint: Path) -> None:
    for path in checkpoint.iterdir():
        if path.is_file():
            path.unlink()
        elif path.name != WORK_FOLDER:
            shutil.rmtree(path)
