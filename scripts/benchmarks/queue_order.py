"""Find out in which order of the queue its labels teach Fusion most, and print a Markdown table.

    python scripts/benchmarks/queue_order.py DATA [--init-from starter]

DATA has pictures and the task `hate`. Its train and validation memes are dealt anew for each trial: a third is held
out, and the rest is the queue. A simulated moderator labels the top of the queue, and refits after every `--step`
labels. Without `--init-from` there is no model at first, so the first step is random in every order.
"""

import argparse
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import t as student
from sklearn.metrics import roc_auc_score

from hateful_memes import load_memes
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.data.columns import gold_of, memes_of
from hateful_memes.data.splits import groups_of
from hateful_memes.models.config import tasks_in
from hateful_memes.models.fusion_head import FusionHead
from hateful_memes.models.fusion_memory import vote
from hateful_memes.models.labels import HATE, Task, task_columns
from hateful_memes.models.memory import Memory
from hateful_memes.starter import resolve
from hateful_memes.systems.fusion import embed_views, inherited_head
from hateful_memes.systems.fusion_calibration import highest
from hateful_memes.systems.fusion_encoders import untrained_fusion
from hateful_memes.systems.fusion_fit import Parent, Views, fit_head
from hateful_memes.systems.settings import Settings

# From each meme's score, how early it comes in the queue.
ORDERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Random": np.zeros_like,
    "Least certain": lambda scores: -abs(2 * scores - 1),
    "Highest score": lambda scores: scores,
}


@dataclass
class Experiment:
    """`gold` is `[memes, labels]`, with NaN for every task but `hate`."""

    views: Views
    widths: list[int]
    tasks: list[Task]
    gold: np.ndarray
    groups: np.ndarray
    parent: FusionHead | None

    @property
    def column(self) -> int:
        return task_columns(self.tasks)[HATE].start

    @torch.no_grad()
    def scores(self, labelled: np.ndarray) -> np.ndarray:
        """Every meme's score after a refit on these, which are in ascending order."""
        vectors, owners = self.views.vectors, self.views.owners
        if len(labelled):
            rows = torch.isin(owners, torch.from_numpy(labelled))
            own = Views(vectors[rows], torch.searchsorted(torch.from_numpy(labelled), owners[rows]))
            parent = Parent(deepcopy(self.parent), np.zeros(len(labelled), bool)) if self.parent else None
            groups = np.unique(self.groups[labelled], return_inverse=True)[1]
            head = fit_head(own, self.widths, self.tasks, self.gold[labelled], groups, parent).head
            joint, memory, names = head.join(vectors), Memory(), [""] * len(own.owners)
            memory.fill(names, names, {"meme": joint[rows], "labels": torch.from_numpy(self.gold)[owners[rows]]})
            logits = head(joint, vote(memory, joint, self.widths[0])[0])
        else:
            logits = self.parent(self.parent.join(vectors)) if self.parent else torch.zeros(len(owners), 1)
        return highest(logits, owners).sigmoid()[:, self.column].numpy()

    def trial(self, seed: int, order: str, labels: int, step: int) -> float:
        """The held-out ROC AUC after the last refit. Ties are broken in the same random way for every order."""
        rng = np.random.default_rng(seed)
        held_out = (rng.random(self.groups.max() + 1) < 1 / 3)[self.groups]
        queue, labelled = rng.permutation(np.flatnonzero(~held_out)), np.empty(0, int)
        while len(labelled) < labels:
            scores = self.scores(labelled[:0] if order == "Random" else labelled)
            top = np.argsort(-ORDERS[order](scores[queue]), kind="stable")[:step]
            labelled, queue = np.union1d(labelled, queue[top]), np.delete(queue, top)
        return roc_auc_score(self.gold[held_out, self.column], self.scores(labelled)[held_out])


def prepare(data: str, init_from: str | None) -> Experiment:
    splits = [split for name, split in load_memes(data, "hate").items() if name.startswith(("train", "val"))]
    memes = [meme for split in splits for meme in memes_of(split)]
    if init_from:
        checkpoint = load_checkpoint(resolve(init_from))
        model, processor = checkpoint.model, checkpoint.processor
    else:
        model, processor = untrained_fusion(Settings(), [HATE])
    tasks = tasks_in(model.config)
    gold = np.full((len(memes), model.config.num_labels), np.nan, np.float32)
    gold[:, task_columns(tasks)[HATE]] = np.concatenate([gold_of(split, [HATE]) for split in splits])
    views, parent = embed_views(model, processor, memes), inherited_head(model, tasks) if init_from else None
    return Experiment(views, model.head.widths, tasks, gold, groups_of(memes), parent)


def report(experiment: Experiment, trials: int, labels: int, step: int) -> None:
    results = {
        order: np.array([experiment.trial(seed, order, labels, step) for seed in range(trials)]) for order in ORDERS
    }
    print("| Order | Held-out ROC AUC | Gain over random, with its 95% interval | Trials won |\n|---|---|---|---|")
    for order, each in results.items():
        gain = each - results["Random"]
        margin = student.ppf(0.975, trials - 1) * gain.std(ddof=1) / trials**0.5
        compared = f"{gain.mean():+.3f} ± {margin:.3f} | {(gain > 0).sum()} of {trials}" if gain.any() else " | "
        print(f"| {order} | {each.mean():.3f} | {compared} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--init-from", metavar="MODEL", help="a Fusion that has seen none of DATA")
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--step", type=int, default=50)
    parser.add_argument("--trials", type=int, default=10)
    args = parser.parse_args()
    report(prepare(args.data, args.init_from), args.trials, args.labels, args.step)


if __name__ == "__main__":
    main()
