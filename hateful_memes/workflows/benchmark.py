"""Train several systems on the same data, and compare them on the memes that chose nothing."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from datasets import Dataset
from safetensors.numpy import load_file, save

from hateful_memes.checkpoint.folder import read_config
from hateful_memes.data.columns import has_images
from hateful_memes.evaluation.report.comparison import Benchmark, HeldOut, Run
from hateful_memes.evaluation.report.document import write_report
from hateful_memes.evaluation.submission import read_predictions
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import locked, replacing
from hateful_memes.runtime.processes import enter_on_main, on_main
from hateful_memes.systems.ensemble import ENSEMBLE
from hateful_memes.systems.registry import all_systems, system_named
from hateful_memes.systems.settings import Settings, public_name
from hateful_memes.systems.txtbert import TXTBERT
from hateful_memes.systems.word_vectors import locate_word_vectors
from hateful_memes.training.tracking import checked_trackers
from hateful_memes.workflows.building import SystemRun
from hateful_memes.workflows.output_folder import (
    WORK_FOLDER,
    claimed,
    mark_finished,
    mark_unfinished,
    recorded_settings,
    stages_folder,
)
from hateful_memes.workflows.run_splits import RunSplits

log = logging.getLogger(__name__)

_THRESHOLDS = "/thresholds"  # Stored beside the splits' scores, under a name that no split can have.


def benchmark(
    memes: Mapping[str, Dataset],
    systems: Sequence[str] | None = None,
    *,
    output_dir: str | os.PathLike[str],
    task: str | Sequence[str] | None = None,
    seeds: Sequence[int] = (0,),
    predictions: Mapping[str, str | os.PathLike[str]] | None = None,
    report_to: str | Sequence[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Write the report (HTML, Markdown, LaTeX, CSV), `results.json` and the checkpoints. Return the Markdown.

    Without `systems`, it trains all that the data allows. `predictions` adds rows from files in `predict`'s format.
    The `options` are `train`'s. Called again, also with more systems or seeds, it trains only what is missing.
    """
    splits, folder = RunSplits.of(memes, task, needs_held_out=True), Path(output_dir)
    if not splits.held_out or (splits.origin.validation_from_train and list(splits.held_out) == ["validation"]):
        raise UserError("A benchmark needs labelled memes to hold out, and this data has none. Pass --split grouped.")
    known, trackers = all_systems(), checked_trackers(report_to)
    settings = Settings.from_options(list(systems or known), options)
    seeded = [replace(settings, seed=seed) for seed in dict.fromkeys(seeds)]
    left_out = {} if systems else _left_out(splits, settings)
    chosen = [system for name, system in known.items() if name in (systems or known) and name not in left_out]
    splits.log_labels()
    for system, reason in left_out.items():
        log.info("Leaving out %s: %s.", system, reason)
    splits.check(chosen, settings)
    runs = _users_runs(splits, predictions or {})
    identity = {
        "command": "benchmark",
        "tasks": [task.name for task in splits.tasks],
        **settings.used_by(chosen),
        "data": splits.digest(images=has_images(splits.train.dataset)),
    }
    models = _one_per_model(splits, settings)
    with ExitStack() as stack:
        enter_on_main(stack, lambda: claimed(folder, identity, overwrite))
        on_main(lambda: mark_unfinished(folder))
        wanted = {(each.seed, system.name) for each in seeded for system in chosen}
        wanted |= {(seed, system) for seed, system in on_main(lambda: _done(folder, models)) if system in known}
        for seed, system in sorted(wanted, key=lambda run: (run[0], list(known).index(run[1]))):
            own = replace(settings, seed=seed)
            parts = [_held_out_scores(system, part, own, folder, trackers) for part in models.items()]
            joined = {name: np.hstack([part[name] for part in parts]) for name in set.intersection(*map(set, parts))}
            for name in splits.held_out:
                runs[name].append(Run(system, seed, joined[name], thresholds=joined.get(_THRESHOLDS)))
            left_out.pop(system, None)
        results = _results(splits, on_main(lambda: recorded_settings(folder)), runs, left_out)
        markdown = on_main(lambda: write_report(results, folder))
        on_main(lambda: mark_finished(folder, keep_stages=True))
    return markdown


def _left_out(splits: RunSplits, settings: Settings) -> dict[str, str]:
    reasons = {}
    for name, system in all_systems().items():
        if reason := splits.obstacle(system):
            reasons[name] = reason
        elif "word_vectors" in system.options:
            try:
                on_main(lambda: locate_word_vectors(settings.word_vectors))
            except UserError:
                reasons[name] = f"the word vectors {public_name(settings.word_vectors)} cannot be had (--word-vectors)"
    return reasons


def _one_per_model(splits: RunSplits, settings: Settings) -> dict[str, RunSplits]:
    """The splits of each model that makes up a system, by the ending of its name. The paper trains one per task."""
    if settings.recipe != "paper" or len(splits.tasks) == 1:
        return {"": splits}
    return {f"-{quote(task.name, safe='')}": splits.for_tasks([task]) for task in splits.tasks}


def _scores_file(folder: Path, system: str, seed: int, ending: str) -> Path:
    return folder / WORK_FOLDER / "scores" / system / str(seed) / f"held-out{ending}.safetensors"


def _done(folder: Path, models: Mapping[str, RunSplits]) -> set[tuple[int, str]]:
    """The seeds and systems that earlier calls finished, which stay in the report."""
    started = [(int(path.name), path.parent.name) for path in (folder / WORK_FOLDER).glob("scores/*/*/")]
    return {
        (seed, system)
        for seed, system in started
        if all(_scores_file(folder, system, seed, e).exists() for e in models)
    }


def _held_out_scores(
    system: str, part: tuple[str, RunSplits], settings: Settings, folder: Path, trackers: Sequence[str]
) -> dict[str, np.ndarray]:
    """Train and score one model, unless an earlier call has."""
    ending, splits = part
    file, variant = _scores_file(folder, system, settings.seed, ending), f"seed{settings.seed}{ending}"
    if scores := on_main(lambda: load_file(file) if file.exists() else None):
        return scores
    log.info("Training %s (%s)", system, variant)
    checkpoint = folder / "checkpoints" / f"{system}-{variant}"
    with ExitStack() as stack:
        enter_on_main(stack, lambda: locked(checkpoint))
        run = SystemRun(system_named(system), splits, settings, checkpoint, trackers)
        scores = run.complete(stages_folder(folder) / variant)
        scores[_THRESHOLDS] = np.array(on_main(lambda: read_config(checkpoint)["thresholds"]))

    def store() -> None:
        with replacing(file) as temporary:
            temporary.write_bytes(save(scores))

    on_main(store)
    return scores


def _users_runs(splits: RunSplits, files: Mapping[str, str | os.PathLike[str]]) -> dict[str, list[Run]]:
    """A file enters each held-out split that it covers whole."""
    runs: dict[str, list[Run]] = {name: [] for name in splits.held_out}
    for system, file in files.items():
        if system in all_systems():
            raise UserError(f"{system!r} names one of the systems. Give your predictions another name.")
        predictions, refusals = read_predictions(file), {}
        for name, split in splits.held_out.items():
            try:
                aligned = predictions.align([meme.id for meme in split.given], splits.tasks)
                runs[name].append(Run(system, None, aligned.scores, aligned.empty_scores))
            except UserError as error:
                refusals[name] = error
        if len(refusals) == len(runs):
            raise next(iter(refusals.values()))
        for name, refusal in refusals.items():
            log.warning("%s is left out of the tables for %s: %s", system, name, refusal)
    return runs


def _results(
    splits: RunSplits, settings: dict[str, Any], runs: dict[str, list[Run]], left_out: dict[str, str]
) -> Benchmark:
    notes = [f"Checkpoints and thresholds were chosen on {splits.validation_name}."]
    trained = {run.system for split in runs.values() for run in split}
    for name, system in all_systems().items():
        if system.cross_validates and name in trained:
            notes.append(f"{system.title} chose by cross-validation on the training memes instead.")
    if (vectors := settings.get("word_vectors", Settings.word_vectors)) != Settings.word_vectors:
        notes.append(f"MNN:base used {public_name(vectors)} in place of fastText's Common Crawl vectors.")
    return Benchmark(
        data_name=splits.origin.name,
        split=splits.origin.split,
        recipe=settings["recipe"],
        is_paper_setting=splits.origin.is_woah and splits.origin.split == "paper",
        tasks=splits.tasks,
        train_texts=[meme.text for meme in splits.train.memes],
        train_gold=splits.train.gold,
        held_out=[
            HeldOut(
                name, [meme.id for meme in split.memes], [meme.text for meme in split.memes], split.gold, runs[name]
            )
            for name, split in splits.held_out.items()
        ],
        left_out=left_out,
        notes=notes,
        titles={name: system.title for name, system in all_systems().items()},
        text_baseline=TXTBERT.name,
        add_the_image=[name for name, system in all_systems().items() if system.shows_picture_gain],
        ensemble=ENSEMBLE.name,
    )
