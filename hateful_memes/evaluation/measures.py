"""ROC AUC and F1, on the memes as they are or on many resamples of them at once.

scikit-learn takes seconds to import and scores one resample per call, so it only checks these, in the tests.
NaN means undefined here; `defined` turns it into the None that users see.
"""

from collections.abc import Iterator

import numpy as np

RESAMPLES = 1000
_CELLS_PER_BLOCK = 4_000_000


def defined(value: float | np.ndarray) -> float | None:
    return None if np.isnan(value) else float(value)


def ratio(part: float | np.ndarray, whole: float | np.ndarray) -> np.ndarray:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


def f1(passed: np.ndarray, gold: np.ndarray) -> float | None:
    """F1 over all cells of two boolean arrays. Without a positive there is nothing to find, and it is undefined."""
    return float(2 * (passed & gold).sum() / (passed.sum() + gold.sum())) if gold.any() else None


def each_once(memes: int) -> np.ndarray:
    """The counts of the sample itself."""
    return np.ones((memes, 1), dtype=np.int32)


def resamples(gold: np.ndarray, draws: int = RESAMPLES) -> Iterator[np.ndarray]:
    """How often each meme is drawn in each bootstrap resample, in blocks `[memes, some draws]` of bounded size.

    The draws depend only on the number of memes, so results on the same memes are paired and repeatable.
    """
    memes, random = len(gold), np.random.default_rng(0)
    block = max(1, _CELLS_PER_BLOCK // max(1, gold.size))
    for start in range(0, draws, block):
        counts = [np.bincount(random.integers(memes, size=memes), minlength=memes) for _ in range(start, draws)[:block]]
        yield np.stack(counts, axis=1, dtype=np.int32)


def micro_roc_auc(scores: np.ndarray, gold: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The chance that a positive cell of `[memes, labels]` outscores a negative one, for each column of `counts`."""
    positive_memes, negative_memes = np.nonzero(gold)[0], np.nonzero(~gold)[0]
    positive, negative = scores[gold], scores[~gold]
    order = np.argsort(negative)
    negatives_below = np.zeros((len(negative) + 1, counts.shape[1]), dtype=np.int32)
    np.cumsum(counts[negative_memes[order]], axis=0, out=negatives_below[1:])
    beaten, beaten_or_tied = (
        negatives_below[np.searchsorted(negative[order], positive, side)] for side in ("left", "right")
    )
    weights = counts[positive_memes].astype(np.int64)
    wins = (weights * (beaten + beaten_or_tied)).sum(axis=0) / 2
    return ratio(wins, weights.sum(axis=0) * negatives_below[-1])


def label_roc_aucs(scores: np.ndarray, gold: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each label's ROC AUC, `[labels, draws]`."""
    return np.stack([micro_roc_auc(scores[:, [i]], gold[:, [i]], counts) for i in range(gold.shape[1])])


def macro_roc_auc(scores: np.ndarray, gold: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean ROC AUC of the labels that have both classes, for each column of `counts`."""
    aucs = label_roc_aucs(scores, gold, counts)
    return ratio(np.nansum(aucs, axis=0), np.isfinite(aucs).sum(axis=0))


def interval(draws: np.ndarray) -> tuple[float, float] | None:
    """The middle 95% of the bootstrap draws on which a measure is defined."""
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return None
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)
