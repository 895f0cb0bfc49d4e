"""How few labels improve the starter, beside the starter alone and a Fusion that is trained from nothing.

python -m scripts.benchmarks.learning_curve DATA [--on SPLIT]

Up to 2,000 memes that the starter has not seen are halved at random, keeping together those that share a text or a
picture. Labels are drawn from one half and the ROC AUC of `hateful` is taken on the other. It prints the mean over the
draws, and the worst draw's difference from the better of the two rivals.
"""

import argparse

import numpy as np

from hateful_memes import load_memes
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.data.columns import gold_of, memes_of
from hateful_memes.data.splits import groups_of
from hateful_memes.features.cached import with_texts
from hateful_memes.models.config import tasks_in
from hateful_memes.models.labels import HATE
from hateful_memes.systems.fusion import embed_views, inherited_head
from hateful_memes.systems.fusion_encoders import untrained_fusion
from hateful_memes.systems.fusion_fit import Parent, fit_head
from hateful_memes.systems.settings import Settings
from hateful_memes.workflows.labelled_scores import seen_in
from scripts.benchmarks.fusion_cv import FUSION, HEAD_ALONE, fusion_scores, roc_auc, select

SIZES = (50, 100, 200, 500)
MOST_MEMES = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--on", default="train", metavar="SPLIT")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    starter, split, rng = load_checkpoint("starter"), load_memes(args.data)[args.on], np.random.default_rng(args.seed)
    split = split.select(
        np.random.default_rng(0).permutation(np.flatnonzero(~seen_in(split, starter.trained_on)))[:MOST_MEMES]
    )
    tasks, memes = tasks_in(starter.model.config), with_texts(memes_of(split))
    gold, groups, head = gold_of(split, tasks), groups_of(memes), inherited_head(starter.model, tasks)
    blank, processor = untrained_fusion(Settings(), [HATE])
    processor.picture_optional = True
    views, blank_views = embed_views(starter.model, starter.processor, memes), embed_views(blank, processor, memes)

    def draw(size: int) -> list[float]:
        is_test = (rng.random(groups.max() + 1) < 0.5)[groups]
        known, test = np.sort(rng.permutation(np.flatnonzero(~is_test))[:size]), np.flatnonzero(is_test)
        parent, hate = Parent(head, np.zeros(len(known), bool)), gold[known, :1]
        train, new, blank_train = select(views, known), select(views, test), select(blank_views, known)
        adapted = fit_head(train, head.widths, tasks, gold[known], groups[known], parent).head
        fresh = fit_head(blank_train, blank.head.widths, [HATE], hate, groups[known]).head
        scores = [
            fusion_scores(head, train, gold[known], new)[HEAD_ALONE],
            fusion_scores(fresh, blank_train, hate, select(blank_views, test))[FUSION],
            fusion_scores(adapted, train, gold[known], new)[FUSION],
        ]
        return [roc_auc(each[:, :1], gold[test, :1]) for each in scores]

    print("| Labels | The starter | From nothing | From the starter | Worst draw |\n|---|---|---|---|---|")
    for size in SIZES:
        found = np.array([draw(size) for _ in range(args.draws)])
        means, worst = " | ".join(f"{mean:.3f}" for mean in found.mean(0)), (found[:, 2] - found[:, :2].max(1)).min()
        print(f"| {size} | {means} | {worst:+.3f} |", flush=True)


if __name__ == "__main__":
    main()
