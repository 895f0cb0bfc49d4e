"""What a lower precision changes, against fp32, on a checkpoint's held-out memes.

python scripts/benchmarks/precision_cost.py MODEL DATA PRECISION...
"""

import sys

import numpy as np

import hateful_memes
from hateful_memes.checkpoint.folder import read_config
from hateful_memes.data.columns import gold_of, memes_of
from hateful_memes.data.held_out import choose_splits
from hateful_memes.evaluation.scores import score_tasks


def main(model: str, data: str, *precisions: str) -> None:
    split = next(iter(choose_splits(data, read_config(model)["run"], None, {}).values()))

    def run(precision: str) -> tuple[np.ndarray, np.ndarray]:
        classify = hateful_memes.pipeline(model, precision=precision)
        scores = np.stack([prediction.probabilities for prediction in classify.score(memes_of(split))])
        figures = score_tasks(classify.tasks, scores, gold_of(split, classify.tasks))
        return scores, np.array([task["macro_roc_auc"] for task in figures.values()], float)

    exact, exact_aucs = run("fp32")
    print(
        "| Precision | Memes | Largest change in macro ROC AUC | Mean change in probability | Largest |\n"
        + "|---" * 5
        + "|"
    )
    for precision in precisions:
        scores, aucs = run(precision)
        change, auc_change = np.abs(scores - exact), np.nanmax(np.abs(aucs - exact_aucs))
        print(f"| {precision} | {len(split)} | {auc_change:.4f} | {change.mean():.4f} | {change.max():.4f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
