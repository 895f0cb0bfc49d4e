"""One system on one task, summed up over its seeds."""

import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.formatting import RATES
from hateful_memes.evaluation.scores import fails_to_beat, score_task
from hateful_memes.evaluation.task_scores import TaskScores


def estimate(value: float, draws: np.ndarray) -> dict[str, Any]:
    """A figure with the 95% interval of its bootstrap draws."""
    return {"value": measures.defined(value), "interval": measures.interval(draws)}


@dataclass(frozen=True)
class ComparedSystem:
    """The scores of each run, and the seeds of the models behind each. Its figures are means over the runs."""

    kind: Literal["trained", "file", "control", "constant"]
    runs: list[TaskScores]
    seeds: list[list[int]]

    @cached_property
    def roc_aucs(self) -> np.ndarray:
        """Macro and micro ROC AUC, `[2]`."""
        return np.mean([run.roc_aucs(measures.each_once(len(run.gold)))[:, 0] for run in self.runs], axis=0)

    @property
    def resampled_roc_aucs(self) -> np.ndarray:
        return np.mean([run.resampled_roc_aucs for run in self.runs], axis=0)

    def figures(self, constant: TaskScores) -> dict[str, Any]:
        runs = [
            {
                "seeds": seeds,
                "no_better_than_constant": self.kind != "constant" and fails_to_beat(run, constant),
                **score_task(run),
            }
            for run, seeds in zip(self.runs, self.seeds, strict=True)
        ]
        macro, micro = map(estimate, self.roc_aucs, self.resampled_roc_aucs)
        rates = [key for key in RATES if all(key in run for run in runs)]
        return {
            "kind": self.kind,
            "macro_roc_auc": {**macro, "seed_sd": _spread(runs, "macro_roc_auc")},
            "roc_auc": {**micro, "seed_sd": _spread(runs, "roc_auc")},
            **{key: {"value": _mean(runs, key), "seed_sd": _spread(runs, key)} for key in (*rates, "f1_micro")},
            "no_better_than_constant": any(run["no_better_than_constant"] for run in runs),
            "labels": {
                label: {
                    **first,
                    **{key: _mean([run["labels"][label] for run in runs], key) for key in ("roc_auc", "f1")},
                }
                for label, first in runs[0]["labels"].items()
            },
            "runs": runs,
        }


def _mean(runs: list[dict[str, Any]], key: str) -> float | None:
    return statistics.fmean(values) if (values := _defined(runs, key)) else None


def _spread(runs: list[dict[str, Any]], key: str) -> float | None:
    return statistics.stdev(values) if len(values := _defined(runs, key)) > 1 else None


def _defined(runs: list[dict[str, Any]], key: str) -> list[float]:
    return [run[key] for run in runs if run[key] is not None]
