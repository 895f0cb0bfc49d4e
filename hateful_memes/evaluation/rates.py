"""What passing a threshold means in practice: recall, precision and false alarms, with exact bounds."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from hateful_memes.evaluation.measures import defined, ratio

CONFIDENCE = 0.95
_EACH_END = (1 + CONFIDENCE) / 2

Verdict = Literal["holds", "broken", "undecided"]


def upper_bound(count: Any, total: int, confidence: float = CONFIDENCE) -> np.ndarray:
    """The highest rate that `count` out of `total` leaves plausible (Clopper-Pearson, one-sided)."""
    from scipy.special import betaincinv

    return np.where(count < total, betaincinv(count + 1, total - count, confidence), 1.0)


def lower_bound(count: int, total: int, confidence: float = CONFIDENCE) -> np.ndarray:
    return 1 - upper_bound(total - count, total, confidence)


def negatives_needed(max_fpr: float) -> int:
    """The fewest memes without a label that can confirm a rate, which they do if none of them passes."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_fpr))


@dataclass(frozen=True)
class Decisions:
    """Of the `positives`, `hits` passed the threshold, and of the `negatives`, `false_alarms` did."""

    hits: int
    positives: int
    false_alarms: int
    negatives: int

    @classmethod
    def of(cls, passed: np.ndarray, gold: np.ndarray) -> Self:
        """Count all cells of two boolean arrays."""
        return cls(int(passed[gold].sum()), int(gold.sum()), int(passed[~gold].sum()), int((~gold).sum()))

    def rates(self) -> dict[str, float | None]:
        return {
            "recall": defined(ratio(self.hits, self.positives)),
            "precision": defined(ratio(self.hits, self.hits + self.false_alarms)),
            "false_positive_rate": defined(ratio(self.false_alarms, self.negatives)),
        }

    def counts(self) -> dict[str, int]:
        return {"positives": self.positives, "negatives": self.negatives}

    def estimates(self, traffic: Mapping[float, Self] | None = None) -> dict[str, dict[str, Any]]:
        """The rates and the alerts per 1,000 memes, each as a `value` and its 95% `interval`.

        `traffic` divides these memes by the share of the traffic that each stands for. Precision and alerts are then
        for that traffic, and their intervals join the least and the most favourable ends of each part's.
        """
        recall, fpr = _share(self.hits, self.positives), _share(self.false_alarms, self.negatives)
        if not traffic:
            passed = self.hits + self.false_alarms
            precision, alerts = _share(self.hits, passed), _share(passed, self.positives + self.negatives)
        else:
            right = _weighted((each, part.hits, part.positives) for each, part in traffic.items())
            wrong = _weighted((each, part.false_alarms, part.negatives) for each, part in traffic.items())
            precision, alerts = ratio(right, right + wrong[[0, 2, 1]]), right + wrong
        rates = {"recall": recall, "precision": precision, "false_positive_rate": fpr, "alerts_per_1000": 1000 * alerts}
        return {name: _estimate(*values) for name, values in rates.items()}

    def check_promise(self, max_fpr: float) -> dict[str, Any]:
        """A promised false-positive rate holds, or is broken, only if these memes show that with 95% confidence."""
        low, high = (float(bound(self.false_alarms, self.negatives)) for bound in (lower_bound, upper_bound))
        verdict: Verdict = "holds" if high <= max_fpr else "broken" if low > max_fpr else "undecided"
        return {
            "max_fpr": max_fpr,
            "false_positive_rate": self.rates()["false_positive_rate"],
            "at_least": low,
            "at_most": high,
            "negatives": self.negatives,
            "verdict": verdict,
        }


def _share(count: int, total: int) -> np.ndarray:
    """The share, then the two ends of its interval."""
    return np.array([ratio(count, total), lower_bound(count, total, _EACH_END), upper_bound(count, total, _EACH_END)])


def _weighted(parts: Iterable[tuple[float, int, int]]) -> np.ndarray:
    """The sum of some counts, each given between its weight and its total. Then the two ends of its interval."""
    return np.sum([each * total * _share(count, total) for each, count, total in parts if total] or [[np.nan] * 3], 0)


def _estimate(value: float, low: float, high: float) -> dict[str, Any]:
    return {
        "value": defined(value),
        "interval": None if np.isnan([value, low, high]).any() else [float(low), float(high)],
    }
