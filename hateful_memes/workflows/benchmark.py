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

from hateful_memes.data.columns import has_images
from hateful_memes.evaluation.report.comparison import Benchmark, HeldOut, Run
from hateful_memes.evaluation.report.document import write_report
from hateful_memes.evaluation.submission import read_predictions
from hateful_memes.memory.added_memes import memes_to_keep
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import locked, replacing
from hateful_memes.runtime.processes import enter_on_main, on_main
from hateful_memes.systems.builders import BUILDERS
from hateful_memes.systems.context import BuildContext
from hateful_memes.systems.settings import SYSTEMS, Settings, public_name
from hateful_memes.systems.word_vectors import locate_word_vectors
from hateful_memes.workflows.output_folder import (
    WORK_FOLDER,
    claimed,
    mark_finished,
    mark_unfinished,
    recorded_settings,
    stages_folder,
)
from hateful_memes.workflows.run_splits import RunSplits
from hateful_memes.workflows.train import finish

log = logging.getLogger(__name__)


def benchmark(
    memes: Mapping[str, Dataset],
    systems: Sequence[str] | None = None,
    *,
    output_dir: str | os.PathLike[str],
    task: str | Sequence[str] | None = None,
    seeds: Sequence[int] = (0,),
    predictions: Mapping[str, str | os.PathLike[str]] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Write `report.html`, `report.md`, `results.json` and every checkpoint into `output_dir`. Return the Markdown.

    Without `systems`, it trains all that the data allows. `predictions` adds rows from files in `predict`'s format.
    The `options` are `train`'s. Called again, also with more systems or seeds, it trains only what is missing.
    """
    plan, folder = RunSplits.of(memes, task, needs_held_out=True), Path(output_dir)
    if not plan.held_out or (plan.origin.validation_from_train and list(plan.held_out) == ["validation"]):
        raise UserError("A benchmark needs labelled memes to hold out, and this data has none. Pass --split grouped.")
    settings = Settings.from_options(list(systems or SYSTEMS), options)
    seeded = [replace(settings, seed=seed) for seed in dict.fromkeys(seeds)]
    left_out = {} if systems else _left_out(plan, settings)
    chosen = [system for system in SYSTEMS if system in (systems or SYSTEMS) and system not in left_out]
    plan.log_labels()
    for system, reason in left_out.items():
        log.info("Leaving out %s: %s.", system, reason)
    plan.check(chosen, settings)
    runs = _users_runs(plan, predictions or {})
    identity = {
        "command": "benchmark",
        "tasks": [task.name for task in plan.tasks],
        **settings.used_by(chosen),
        "data": plan.digest(images=has_images(plan.train.dataset)),
    }
    plans = _one_per_model(plan, settings)
    with ExitStack() as stack:
        enter_on_main(stack, lambda: claimed(folder, identity, overwrite))
        on_main(lambda: mark_unfinished(folder))
        wanted = {(each.seed, system) for each in seeded for system in chosen} | on_main(lambda: _done(folder, plans))
        for seed, system in sorted(wanted, key=lambda run: (run[0], list(SYSTEMS).index(run[1]))):
            parts = [_held_out_scores(system, part, replace(settings, seed=seed), folder) for part in plans.items()]
            for name in plan.held_out:
                runs[name].append(Run(system, seed, np.hstack([part[name] for part in parts])))
            left_out.pop(system, None)
        results = _results(plan, on_main(lambda: recorded_settings(folder)), runs, left_out)
        markdown = on_main(lambda: write_report(results, folder))
        on_main(lambda: mark_finished(folder, keep_stages=True))
    return markdown


def _left_out(plan: RunSplits, settings: Settings) -> dict[str, str]:
    reasons = {system: reason for system in SYSTEMS if (reason := plan.obstacle(system))}
    if "mnn-base" not in reasons:
        try:
            on_main(lambda: locate_word_vectors(settings.word_vectors))
        except UserError:
            reasons["mnn-base"] = (
                f"the word vectors {public_name(settings.word_vectors)} cannot be had (--word-vectors)"
            )
    return reasons


def _one_per_model(plan: RunSplits, settings: Settings) -> dict[str, RunSplits]:
    """The plan of each model that makes up a system, by the ending of its name. The paper trains one per task."""
    if settings.recipe != "paper" or len(plan.tasks) == 1:
        return {"": plan}
    return {f"-{quote(task.name, safe='')}": plan.for_tasks([task]) for task in plan.tasks}


def _scores_file(folder: Path, system: str, seed: int, ending: str) -> Path:
    return folder / WORK_FOLDER / "scores" / system / str(seed) / f"held-out{ending}.safetensors"


def _done(folder: Path, plans: Mapping[str, RunSplits]) -> set[tuple[int, str]]:
    """The seeds and systems that earlier calls finished, which stay in the report."""
    started = [(int(path.name), path.parent.name) for path in (folder / WORK_FOLDER).glob("scores/*/*/")]
    return {
        (seed, system) for seed, system in started if all(_scores_file(folder, system, seed, e).exists() for e in plans)
    }


def _held_out_scores(
    system: str, part: tuple[str, RunSplits], settings: Settings, folder: Path
) -> dict[str, np.ndarray]:
    """Train and score one model, unless an earlier call has."""
    ending, plan = part
    file, variant = _scores_file(folder, system, settings.seed, ending), f"seed{settings.seed}{ending}"
    if scores := on_main(lambda: load_file(file) if file.exists() else None):
        return scores
    log.info("Training %s (%s)", system, variant)
    checkpoint = folder / "checkpoints" / f"{system}-{variant}"
    with ExitStack() as stack:
        enter_on_main(stack, lambda: locked(checkpoint))
        added = on_main(lambda: memes_to_keep(checkpoint, system, plan.tasks))
        trained = BUILDERS[system](BuildContext(plan.train, plan.validation, settings, stages_folder(folder) / variant))
        scores = finish(trained, plan, settings, checkpoint, added)

    def store() -> None:
        with replacing(file) as temporary:
            temporary.write_bytes(save(scores))

    on_main(store)
    return scores


def _users_runs(plan: RunSplits, files: Mapping[str, str | os.PathLike[str]]) -> dict[str, list[Run]]:
    """A file enters each held-out split that it covers whole."""
    runs: dict[str, list[Run]] = {name: [] for name in plan.held_out}
    for system, file in files.items():
        if system in SYSTEMS:
            raise UserError(f"{system!r} names one of the built-in systems. Give your predictions another name.")
        predictions, refusals = read_predictions(file), {}
        for name, split in plan.held_out.items():
            try:
                aligned = predictions.align([meme.id for meme in split.given], plan.tasks)
                runs[name].append(Run(system, None, aligned.scores, aligned.empty_scores))
            except UserError as error:
                refusals[name] = error
        if len(refusals) == len(runs):
            raise next(iter(refusals.values()))
        for name, refusal in refusals.items():
            log.warning("%s is left out of the tables for %s: %s", system, name, refusal)
    return runs


def _results(
    plan: RunSplits, settings: dict[str, Any], runs: dict[str, list[Run]], left_out: dict[str, str]
) -> Benchmark:
    notes = [f"Checkpoints and thresholds were chosen on {plan.validation_name}."]
    if "fusion_model" in settings:
        notes.append("Fusion chose by cross-validation on the training memes instead.")
    if (vectors := settings.get("word_vectors", Settings.word_vectors)) != Settings.word_vectors:
        notes.append(f"MNN:base used {public_name(vectors)} in place of fastText's Common Crawl vectors.")
    return Benchmark(
        data_name=plan.origin.name,
        split=plan.origin.split,
        recipe=settings["recipe"],
        is_paper_setting=plan.origin.is_woah and plan.origin.split == "paper",
        tasks=plan.tasks,
        train_texts=[meme.text for meme in plan.train.memes],
        train_gold=plan.train.gold,
        held_out=[
            HeldOut(
                name, [meme.id for meme in split.memes], [meme.text for meme in split.memes], split.gold, runs[name]
            )
            for name, split in plan.held_out.items()
        ],
        left_out=left_out,
        notes=notes,
    )
