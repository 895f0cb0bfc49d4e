"""Cross-validate Fusion against logistic regression on the same features and folds.

python scripts/fusion_cv.py DATA [--seed N]...

Five folds of DATA's training memes, with memes that share a text or an image kept together. In each, all of Fusion is
fitted again (components, penalty, memory, calibration and thresholds), so no meme is scored by anything that saw it.
Logistic regression gets the penalty and the thresholds that do best on the very memes it is scored on.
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
from hateful_memes.training.fusion import embed_views, untrained_fusion
from hateful_memes.training.fusion_fit import Views, fit_head
from hateful_memes.training.plan import Plan
from hateful_memes.training.settings import Settings

FOLDS = 5
INVERSE_PENALTIES = (0.1, 0.3, 0.6, 1, 3, 10)
FUSION, HEAD_ALONE, BASELINE = "Fusion", "Fusion without its memory", "Logistic regression"


def select(views: Views, memes: np.ndarray) -> Views:
    """The views of some memes, whose indices are in rising order."""
    kept = torch.isin(views.owners, torch.from_numpy(memes))
    return Views(views.vectors[kept], views.owners[kept].unique(return_inverse=True)[1])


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


@torch.no_grad()
def cross_validate(
    views: Views, widths: Sequence[int], tasks: Sequence[Task], gold: np.ndarray, groups: np.ndarray, seed: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each system's probabilities and thresholds, both `[memes, labels]`."""
    results = {name: (np.empty_like(gold), np.empty_like(gold)) for name in (FUSION, HEAD_ALONE)}
    trials = np.empty((len(INVERSE_PENALTIES), *gold.shape))
    for known, new in GroupKFold(FOLDS, shuffle=True, random_state=seed).split(gold, groups=groups):
        train, test = select(views, known), select(views, new)
        fitted = fit_head(train, widths, tasks, gold[known], groups[known])
        head, memory, rows = fitted.head, Memory(), train.owners.tolist()
        memory.fill(
            rows, [""] * len(rows), {"meme": head.join(train.vectors), "labels": torch.tensor(gold[known][rows])}
        )
        joint, thresholds = head.join(test.vectors), choose_thresholds(tasks, fitted.probabilities, gold[known]).values
        for name, logits in {FUSION: head(joint, vote(memory, joint, widths[0])[0]), HEAD_ALONE: head(joint)}.items():
            results[name][0][new], results[name][1][new] = test.highest(logits).sigmoid().numpy(), thresholds
        trials[:, new] = logistic_regression(head, train, gold[known], test)
    best = max(trials, key=lambda trial: roc_auc(trial, gold))
    return results | {BASELINE: (best, np.array(choose_thresholds(tasks, best, gold).values))}


def report(results: dict[str, tuple[np.ndarray, np.ndarray]], gold: np.ndarray) -> None:
    print(f"{'':28}{'ROC AUC':>9}{'tuned F1':>10}{'calibration error':>19}")
    for name, (scores, thresholds) in results.items():
        f1 = measures.f1(scores > thresholds, gold > 0)
        print(f"{name:28}{roc_auc(scores, gold):9.4f}{f1:10.4f}{calibration_error(scores, gold):19.4f}")
    ours, theirs, truth = results[FUSION][0], results[BASELINE][0], gold > 0
    gains = [
        measures.macro_roc_auc(ours, truth, counts) - measures.macro_roc_auc(theirs, truth, counts)
        for counts in measures.resamples(truth)
    ]
    low, high = measures.interval(np.concatenate(gains)) or (np.nan, np.nan)
    print(
        f"Gain in ROC AUC: {roc_auc(ours, gold) - roc_auc(theirs, gold):.4f} (95%: {low:.4f} to {high:.4f})", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seed", type=int, action="append", help="the seed of the folds; repeatable (default: 1)")
    parser.add_argument("--fusion-model", default=Settings.fusion_model)
    parser.add_argument("--sentence-model", default=Settings.sentence_model)
    args = parser.parse_args()

    train = Plan.of(load_memes(args.data), None).train
    settings = Settings(fusion_model=args.fusion_model, sentence_model=args.sentence_model)
    model, processor = untrained_fusion(settings, train.tasks)
    views, groups = embed_views(model, processor, train.memes)[0], groups_of(train.memes)
    for seed in args.seed or [1]:
        print(f"\n{len(train.memes):,} memes, fold seed {seed}")
        report(cross_validate(views, model.head.widths, train.tasks, train.gold, groups, seed), train.gold)


if __name__ == "__main__":
    main()
