"""Cross-validate Fusion against logistic regression on the same features and folds.

python scripts/benchmarks/fusion_cv.py DATA [--seed N]...

Five folds of DATA's training memes, with memes that share a text or an image kept together. In each, all of Fusion is
fitted again (components, penalty, memory, calibration and thresholds), so no meme is scored by anything that saw it.
Logistic regression gets the penalty and the thresholds that do best on the very memes it is scored on. Last, a
fit to all the training memes is scored on the validation split.
"""

import argparse
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from hateful_memes import load_memes
from hateful_memes.data.splits import groups_of
from hateful_memes.evaluation import measures
from hateful_memes.evaluation.scores import calibration_error
from hateful_memes.evaluation.thresholds import choose_thresholds
from hateful_memes.models.fusion_head import FusionHead
from hateful_memes.models.fusion_memory import vote
from hateful_memes.models.labels import Task
from hateful_memes.models.memory import Memory
from hateful_memes.systems.fusion import embed_views
from hateful_memes.systems.fusion_calibration import highest
from hateful_memes.systems.fusion_encoders import untrained_fusion
from hateful_memes.systems.fusion_fit import Views, fit_head
from hateful_memes.systems.settings import Settings
from hateful_memes.workflows.run_splits import RunSplits

FOLDS = 5
INVERSE_PENALTIES = (0.1, 0.3, 0.6, 1, 3, 10)
FUSION, HEAD_ALONE, BASELINE = "Fusion", "Fusion without its memory", "Logistic regression"


def select(views: Views, memes: np.ndarray) -> Views:
    """The views of some memes, whose indices are in rising order."""
    kept = torch.isin(views.owners, torch.from_numpy(memes))
    return Views(views.vectors[kept], views.owners[kept].unique(return_inverse=True)[1])


@torch.no_grad()
def fusion_scores(head: FusionHead, train: Views, gold: np.ndarray, test: Views) -> dict[str, np.ndarray]:
    """`[memes, labels]` probabilities, with `train` as the memory and with none."""
    memory, rows, joint = Memory(), train.owners.tolist(), head.join(test.vectors)
    memory.fill(rows, [""] * len(rows), {"meme": head.join(train.vectors), "labels": torch.tensor(gold[rows])})
    logits = {FUSION: head(joint, vote(memory, joint, head.widths[0])[0]), HEAD_ALONE: head(joint)}
    return {name: highest(each, test.owners).sigmoid().numpy() for name, each in logits.items()}


def logistic_regression(head: FusionHead, train: Views, gold: np.ndarray, test: Views) -> np.ndarray:
    """`[penalties, memes, labels]` probabilities, from the mean of each meme's joint vectors."""

    def means(views: Views) -> np.ndarray:
        return torch.stack(
            [part.mean(0) for part in head.join(views.vectors).split(views.owners.bincount().tolist())]
        ).numpy()

    known, new = means(train), means(test)
    scores = np.tile(gold.mean(axis=0), (len(INVERSE_PENALTIES), len(new), 1))
    for label in np.flatnonzero(gold.std(axis=0)):
        model = LogisticRegression(warm_start=True, max_iter=1000)
        for trial, inverse in zip(scores, INVERSE_PENALTIES, strict=True):
            trial[:, label] = model.set_params(C=inverse).fit(known, gold[:, label]).predict_proba(new)[:, 1]
    return scores


def roc_auc(scores: np.ndarray, gold: np.ndarray) -> float:
    return float(measures.macro_roc_auc(scores, gold > 0, measures.each_once(len(gold)))[0])


def cross_validate(
    views: Views, widths: Sequence[int], tasks: Sequence[Task], gold: np.ndarray, groups: np.ndarray, seed: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each system's probabilities and thresholds, both `[memes, labels]`."""
    results = {name: (np.empty_like(gold), np.empty_like(gold)) for name in (FUSION, HEAD_ALONE)}
    trials = np.empty((len(INVERSE_PENALTIES), *gold.shape))
    for known, new in GroupKFold(FOLDS, shuffle=True, random_state=seed).split(gold, groups=groups):
        train, test = select(views, known), select(views, new)
        fitted = fit_head(train, widths, tasks, gold[known], groups[known])
        thresholds = choose_thresholds(tasks, fitted.probabilities, gold[known][fitted.judged]).values
        for name, scores in fusion_scores(fitted.head, train, gold[known], test).items():
            results[name][0][new], results[name][1][new] = scores, thresholds
        trials[:, new] = logistic_regression(fitted.head, train, gold[known], test)
    best = max(trials, key=lambda trial: roc_auc(trial, gold))
    return results | {BASELINE: (best, np.array(choose_thresholds(tasks, best, gold).values))}


def report(results: dict[str, tuple[np.ndarray, np.ndarray]], gold: np.ndarray) -> None:
    print(f"{'':28}{'ROC AUC':>9}{'tuned F1':>10}{'calibration error':>19}")
    for name, (scores, thresholds) in results.items():
        f1 = measures.f1(scores > thresholds, gold > 0)
        print(f"{name:28}{roc_auc(scores, gold):9.4f}{f1:10.4f}{calibration_error(scores, gold):19.4f}")
    print(f"Gain in ROC AUC: {with_interval(results[FUSION][0], results[BASELINE][0], gold)}", flush=True)


def with_interval(scores: np.ndarray, baseline: np.ndarray | None, gold: np.ndarray) -> str:
    """The ROC AUC, less the baseline's if there is one, and its 95% bootstrap interval."""

    def measure(counts: np.ndarray) -> np.ndarray:
        subtracted = 0 if baseline is None else measures.macro_roc_auc(baseline, gold > 0, counts)
        return measures.macro_roc_auc(scores, gold > 0, counts) - subtracted

    draws = np.concatenate([measure(counts) for counts in measures.resamples(gold)])
    low, high = measures.interval(draws) or (np.nan, np.nan)
    return f"{measure(measures.each_once(len(gold)))[0]:.4f} ({low:.4f} to {high:.4f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seed", type=int, action="append", help="the seed of the folds; repeatable (default: 1)")
    parser.add_argument("--fusion-model", default=Settings.fusion_model)
    parser.add_argument("--sentence-model", default=Settings.sentence_model)
    args = parser.parse_args()

    splits = RunSplits.of(load_memes(args.data), None)
    train, validation = splits.train, splits.validation
    settings = Settings(fusion_model=args.fusion_model, sentence_model=args.sentence_model)
    model, processor = untrained_fusion(settings, train.tasks)
    views, groups = embed_views(model, processor, train.memes), groups_of(train.memes)
    for seed in args.seed or [1]:
        print(f"\n{len(train.memes):,} memes, fold seed {seed}")
        report(cross_validate(views, model.head.widths, train.tasks, train.gold, groups, seed), train.gold)

    head = fit_head(views, model.head.widths, train.tasks, train.gold, groups).head
    scores = fusion_scores(head, views, train.gold, embed_views(model, processor, validation.memes))[FUSION]
    print(f"\nFusion's ROC AUC on {splits.validation_name}: {with_interval(scores, None, validation.gold)}")


if __name__ == "__main__":
    main()
