"""One system on one task, summed up over its seeds."""

import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hateful_memes.evaluation import measures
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
        return {
            "kind": self.kind,
            "macro_roc_auc": {**macro, "seed_sd": _spread(runs, "macro_roc_auc")},
            "roc_auc": {**micro, "seed_sd": _spread(runs, "roc_auc")},
            "f1_micro": {"value": _mean(runs, "f1_micro"), "seed_sd": _spread(runs, "f1_micro")},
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


# Whether a figure is defined depends only on the gold labels, so the first run speaks for all.
def _mean(runs: list[dict[str, Any]], key: str) -> float | None:
    return None if runs[0][key] is None else statistics.fmean(run[key] for run in runs)


def _spread(runs: list[dict[str, Any]], key: str) -> float | None:
    return None if runs[0][key] is None or len(runs) == 1 else statistics.stdev(run[key] for run in runs)
