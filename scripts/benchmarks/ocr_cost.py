"""What a model loses when it reads each meme's text by OCR in place of the typed text.

python scripts/benchmarks/ocr_cost.py TABLE MODEL...
"""

import sys
from dataclasses import replace

import numpy as np

import hateful_memes
from hateful_memes.data.labelled import read_labelled
from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.features.cached import with_texts


def main(path: str, *models: str) -> None:
    table = read_labelled(path)
    texts = {"typed": table.memes, "OCR": with_texts([replace(meme, text=None) for meme in table.memes])}
    print("| System | Task | Text | Macro ROC AUC | Tuned micro F1 | Mean change in probability |\n" + "|---" * 6 + "|")
    for model in models:
        classify = hateful_memes.pipeline(model)
        config, gold = classify.model.config, table.gold(classify.tasks)
        scores = {
            name: np.stack([each.probabilities for each in classify.score(memes)]) for name, memes in texts.items()
        }
        for name, found in scores.items():
            for task, figures in score_tasks(classify.tasks, found, gold, config.thresholds).items():
                cells = figures["macro_roc_auc"], figures["f1_micro_tuned"], np.abs(found - scores["typed"]).mean()
                print(f"| {config.system} | {task} | {name} | " + " | ".join(f"{cell:.3f}" for cell in cells) + " |")


if __name__ == "__main__":
    main(*sys.argv[1:])
