"""From the scores of one data set's models, and from users' own predictions, to what the report is made of."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hateful_memes.evaluation.report.inputs import Benchmark, Division, Run
from hateful_memes.evaluation.submission import read_predictions
from hateful_memes.models.errors import UserError
from hateful_memes.systems.ensemble import ENSEMBLE
from hateful_memes.systems.registry import all_systems
from hateful_memes.systems.settings import Settings, public_name
from hateful_memes.systems.txtbert import TXTBERT
from hateful_memes.workflows.benchmarking.data_sets import FOLDS, DataSet, held_out
from hateful_memes.workflows.benchmarking.transfer import Scored

log = logging.getLogger(__name__)


def users_runs(data: DataSet, files: Mapping[str, str | os.PathLike[str]]) -> Scored:
    """A file enters each held-out split that it covers whole, in every division."""
    scored = [{name: list[Run]() for name in splits.held_out} for splits in data.divisions.values()]
    for system, file in files.items():
        if system in all_systems():
            raise UserError(f"{system!r} names one of the systems. Give your predictions another name.")
        predictions, refusals = read_predictions(file), {}
        for name in data.held_out_names:
            parts = [(runs, own) for runs, own in zip(scored, data.divisions.values(), strict=True) if name in runs]
            try:
                aligned = [predictions.align([m.id for m in own.held_out[name].given], own.tasks) for _, own in parts]
            except UserError as error:
                refusals[name] = error
                continue
            for (runs, _), found in zip(parts, aligned, strict=True):
                runs[name].append(Run(system, None, found.scores, found.empty_scores))
        if len(refusals) == len(data.held_out_names):
            raise next(iter(refusals.values()))
        for name, refusal in refusals.items():
            log.warning("%s is left out of the tables for %s: %s", system, name, refusal)
    return scored


def benchmark_of(
    data: DataSet,
    scored: Scored,
    users: Scored,
    settings: Mapping[str, Any],
    left_out: Mapping[str, str],
    unfinished: Sequence[str],
) -> Benchmark:
    """`settings` are those that the folder records. `unfinished` names the entries that lack some division."""
    origin, known = data.first.origin, all_systems()
    trained = {run.system for runs in scored[0].values() for run in runs}
    divisions = [
        Division(
            [meme.text for meme in splits.train.memes],
            splits.train.gold,
            {name: held_out(split, [*files[name], *runs.get(name, [])]) for name, split in splits.held_out.items()},
            *key,
        )
        for (key, splits), runs, files in zip(data.divisions.items(), scored, users, strict=True)
    ]
    return Benchmark(
        data_name=data.name,
        split=origin.split,
        recipe=settings["recipe"],
        is_paper_setting=origin.is_woah and origin.split == "paper" and not divisions[0].fold,
        tasks=data.first.tasks,
        divisions=divisions,
        left_out={system: reason for system, reason in left_out.items() if system not in trained}
        | dict.fromkeys(unfinished, "an earlier call trained it on only some of these splits"),
        notes=list(_notes(data, trained, settings)),
        titles={name: system.title for name, system in known.items()},
        text_baseline=TXTBERT.name,
        add_the_image=[name for name, system in known.items() if system.shows_picture_gain],
        ensemble=ENSEMBLE.name,
    )


def _notes(data: DataSet, trained: set[str], settings: Mapping[str, Any]) -> Iterator[str]:
    if settings["folds"]:
        sizes = list(map(len, data.fold_ids.values()))
        span = f"{min(sizes):,}" + f" to {max(sizes):,}" * (max(sizes) > min(sizes))
        yield (
            f"The training and validation memes were divided into folds of {span}. Memes "
            "that share a text or a picture are in the same fold."
        )
        if own := [name for name in data.held_out_names if name != FOLDS]:
            yield f"No fold has the memes of {', '.join(own)}. Every fold's models were scored on them as well."
        yield "Each fold's epochs and thresholds were chosen on a tenth of its own training part."
    else:
        yield f"Checkpoints and thresholds were chosen on {data.first.validation_name}."
    for name, system in all_systems().items():
        if system.cross_validates and name in trained:
            yield f"{system.title} chose by cross-validation on the training memes instead."
    if (vectors := settings.get("word_vectors", Settings.word_vectors)) != Settings.word_vectors:
        yield f"MNN:base used {public_name(vectors)} in place of fastText's Common Crawl vectors."
