"""How often the false-positive rate that `calibrate --max-fpr` promises really holds, on simulated models.

Each draw labels some memes, calibrates on them, and then looks up the true rates, which the simulation knows.

    python scripts/benchmarks/promised_rate.py
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from scipy.stats import norm

from hateful_memes.evaluation.calibration import fit_calibration, rescaled
from hateful_memes.models.labels import HATE
from hateful_memes.runtime.rendering import markdown_table

LABELLED_SHARE, TRAFFIC_SHARE, SEPARATION = 0.2, 0.02, 1.5
MODELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # From a meme's evidence to its score.
    "overconfident": lambda evidence: expit(2 * evidence - 1),
    "tied scores": lambda evidence: expit(np.round(4 * evidence) / 4 + logit(LABELLED_SHARE)),
}
SETTINGS = ((0.05, 200), (0.05, 1000), (0.01, 500), (0.01, 3000), (0.001, 5000))  # A rate, and the memes labelled.


@dataclass(frozen=True)
class Outcome:
    """The share of draws in which the rate held, its true mean, and the share in which each interval held the truth."""

    held: float
    mean_rate: float
    recall_covered: float
    precision_covered: float
    alerts_covered: float


def simulate(model: str, max_fpr: float, memes: int, draws: int) -> Outcome:
    random, rows = np.random.default_rng(0), []
    for _ in range(draws):
        gold = random.random((memes, 1)) < LABELLED_SHARE
        scores = MODELS[model](random.normal(SEPARATION * gold)).astype(np.float32)
        found = fit_calibration([HATE], scores, gold, [0.5], max_fpr, TRAFFIC_SHARE)
        cut = _least_passing_evidence(model, found.rescaling, found.thresholds[0])
        rate, recall = norm.sf([cut, cut - SEPARATION])
        alerts = TRAFFIC_SHARE * recall + (1 - TRAFFIC_SHARE) * rate
        truths = {"recall": recall, "precision": TRAFFIC_SHARE * recall / alerts, "alerts_per_1000": 1000 * alerts}
        figures = found.figures["tasks"]["hate"]["labels"]["hateful"]
        intervals = {key: figures[key]["interval"] or (0, 1) for key in truths}
        rows.append([rate <= max_fpr, rate, *(low <= truths[key] <= high for key, (low, high) in intervals.items())])
    return Outcome(*np.mean(rows, axis=0))


def _least_passing_evidence(model: str, rescaling: np.ndarray, threshold: float) -> float:
    low, high = -8.0, 8.0
    for _ in range(3):
        grid = np.linspace(low, high, 200)
        first = np.searchsorted(rescaled(MODELS[model](grid), rescaling), threshold, side="right")
        low, high = grid[first - 1], grid[first]
    return high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    draws = parser.parse_args().draws
    lines = [["Model", "Promised", "Memes", "Promise held", "Mean true rate", "Recall", "Precision", "Alerts"]]
    for model in MODELS:
        for max_fpr, memes in SETTINGS:
            found = simulate(model, max_fpr, memes, draws)
            covered = (
                f"{share:.1%}" for share in (found.recall_covered, found.precision_covered, found.alerts_covered)
            )
            lines.append(
                [model, f"{max_fpr:.1%}", f"{memes:,}", f"{found.held:.1%}", f"{found.mean_rate:.2%}", *covered]
            )
    print(markdown_table(lines))


if __name__ == "__main__":
    main()
