"""Compare systems on the same held-out memes. `compare` gives all the figures of a benchmark, ready for JSON."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.report.compared_system import ComparedSystem, compared_systems, estimate
from hateful_memes.evaluation.report.error_analysis import by_seen_text, image_help, seen_in_training
from hateful_memes.evaluation.report.inputs import CONSTANT, Benchmark, Division, Transfer
from hateful_memes.evaluation.report.published import published_figures


def compare(benchmark: Benchmark) -> dict[str, Any]:
    divisions = benchmark.divisions
    return {
        "data": benchmark.data_name,
        "split": benchmark.split,
        "split_seeds": list(dict.fromkeys(division.split_seed for division in divisions)),
        "folds": divisions[-1].fold,
        "recipe": benchmark.recipe,
        "training_memes": round(np.mean([len(division.train_gold) for division in divisions])),
        "resamples": measures.RESAMPLES,
        "left_out": benchmark.left_out,
        "notes": benchmark.notes,
        "held_out": {split: _compare_on(benchmark, split) for split in benchmark.splits},
    }


def transfer_figures(transfer: Transfer) -> dict[str, Any]:
    """Each row of the training data set has either figures, under `systems`, or a reason, under `empty`."""
    scored, (shared,) = transfer.scored, transfer.scored.tasks
    systems = compared_systems(scored, transfer.split, shared) if shared.labels else {}
    constant = systems.pop(CONSTANT, None)
    return {
        "trained_on": scored.data_name,
        "tested_on": transfer.target,
        "split": transfer.split,
        "task": transfer.task.name,
        "labels": list(shared.labels),
        "unshared_labels": [label for label in transfer.task.labels if label not in shared.labels],
        "memes": len(constant.memes) if constant else 0,
        "memes_left_out": transfer.left_out,
        "systems": {name: system.figures(constant) for name, system in systems.items() if constant},
        "empty": {name: "trained on all these memes" for name in scored.trained if name not in systems}
        | dict(transfer.obstacles),
    }


def _compare_on(benchmark: Benchmark, split: str) -> dict[str, Any]:
    parts = {division: division.held_out[split] for division in benchmark.divisions if split in division.held_out}
    seen = {division: seen_in_training(part.texts, division.train_texts) for division, part in parts.items()}
    tasks = {
        task.name: _compare_systems(benchmark, split, systems, seen)
        for task in benchmark.tasks
        if (systems := compared_systems(benchmark, split, task))
    }
    return {
        "memes": len({meme for part in parts.values() for meme in part.memes}),
        "memes_with_seen_text": len({meme for key, part in parts.items() for meme in compress(part.memes, seen[key])}),
        "tasks": tasks,
    }


def _compare_systems(
    benchmark: Benchmark, split: str, systems: dict[str, ComparedSystem], is_seen: Mapping[Division, np.ndarray]
) -> dict[str, Any]:
    constant = systems.pop(CONSTANT)
    for baseline, control in benchmark.controls.items():
        if baseline in systems and len({run.seeds for run in systems[baseline].runs}) > 1:
            systems[control] = _seed_ensembles(systems[baseline])
    systems[CONSTANT] = constant
    seen = {run.division: is_seen[run.division][run.scored.rows] for run in constant.runs}
    ids = {
        meme: run.division.held_out[split].ids[row]
        for run in constant.runs
        for meme, row in zip(run.memes, run.scored.rows, strict=True)
    }
    against_controls = {
        name: _difference(systems[name], systems[control])
        for name in benchmark.rows_of(benchmark.ensemble)
        if name in systems and (control := benchmark.controls.get(benchmark.baseline_for(name), "")) in systems
    }
    return {
        "memes": len(constant.memes),
        "memes_with_seen_text": len(constant.among(seen).memes),
        **_ranking(systems, constant),
        "ensemble_minus_control": next(iter(against_controls.values()), None),
        "each_ensemble_minus_control": against_controls,
        "published": published_figures(constant.runs[0].scored.task.name) if benchmark.is_paper_setting else {},
        "by_seen_text": by_seen_text(systems, seen),
        "image_help": {
            name: image_help(systems[name], systems[baseline], [ids[meme] for meme in constant.memes])
            for name in benchmark.rows_of(*benchmark.add_the_image)
            if name in systems and (baseline := benchmark.baseline_for(name)) in systems
        },
    }


def _seed_ensembles(system: ComparedSystem) -> ComparedSystem:
    """Each seed averaged with the next. The ensemble has two members, and a control with more would be unfair to it."""
    means = []
    for division in dict.fromkeys(run.division for run in system.runs):
        runs = [run for run in system.runs if run.division is division]
        for a, b in sorted({tuple(sorted((run, (run + 1) % len(runs)))) for run in range(len(runs))}):
            first, second = runs[a].scored, runs[b].scored
            scored = replace(first, scores=(first.scores + second.scores) / 2, thresholds=None)
            means.append(replace(runs[a], scored=scored, seeds=runs[a].seeds + runs[b].seeds))
    return ComparedSystem("control", means)


def _ranking(systems: dict[str, ComparedSystem], constant: ComparedSystem) -> dict[str, Any]:
    """Every system's figures, and its paired difference from the one with the highest macro ROC AUC."""
    best = max(systems, key=lambda name: np.nan_to_num(systems[name].roc_aucs[0]))
    ranked = not np.isnan(systems[best].roc_aucs[0])
    return {
        "best": best if ranked else None,
        "systems": {
            name: {
                **system.figures(constant),
                "difference_from_best": _difference(system, systems[best]) if ranked else None,
            }
            for name, system in systems.items()
        },
    }


def _difference(first: ComparedSystem, second: ComparedSystem) -> dict[str, Any]:
    values, draws = first.roc_aucs - second.roc_aucs, first.resampled_roc_aucs - second.resampled_roc_aucs
    return {"macro_roc_auc": estimate(values[0], draws[0]), "roc_auc": estimate(values[1], draws[1])}
