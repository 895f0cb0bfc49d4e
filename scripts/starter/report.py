"""Score a model on HateCheck, on Multi3Hate's bare images and on the demo's harmless memes.

python -m scripts.starter.report SOURCES [--model starter | --update-card]
"""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hateful_memes import pipeline
from hateful_memes.data.demo import draw_demo_set
from hateful_memes.evaluation.scores import score_groups
from hateful_memes.features.cached import with_texts
from hateful_memes.models.labels import HATE
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.starter import DESCRIPTION_FILE, NAME, PARTS

MEME_LANGUAGES = {"en": "english", "de": "german", "es": "spanish", "zh": "mandarin", "hi": "hindi"}
KEPT = ("macro_roc_auc", "recall", "false_positive_rate", "positives", "negatives")


def figures(classify: MemeClassificationPipeline, folder: Path) -> dict[str, Any]:
    def score(memes: Sequence[Meme]) -> np.ndarray:
        return np.stack([prediction.probabilities for prediction in classify.score(memes)])

    return figures_of(score, classify.model.config.thresholds, folder)


def figures_of(score: Callable[[Sequence[Meme]], np.ndarray], thresholds: list[float], folder: Path) -> dict[str, Any]:
    """The figures of the first label, by language, and for English HateCheck by group and by function."""

    def by(column: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
        scores, gold = (np.array([[row[name]] for row in rows], np.float32) for name in ("score", "label"))
        groups = score_groups([HATE], scores, gold, thresholds[:1], [row[column] for row in rows])[HATE.name]
        return {name: {key: each[key] and round(each[key], 4) for key in KEPT} for name, each in groups.items()}

    images = folder / "multi3hate"
    cases = [row for file in sorted(folder.glob("hatecheck/*.jsonl")) for row in _rows(file, file.stem)]
    memes = [row for code, name in MEME_LANGUAGES.items() for row in _rows(images / f"{code}.jsonl", name)]
    given = [Meme(text=row["text"]) for row in cases] + [Meme(image=images / row["img"]) for row in memes]
    for row, scores in zip(cases + memes, score(with_texts(given)), strict=True):
        row["score"] = scores[0]
    english = [row for row in cases if row["language"] == "english"]
    with TemporaryDirectory() as demo:
        harmless = score(with_texts([Meme(image=file) for file in sorted(draw_demo_set(Path(demo)).glob("img/*"))]))
    return {
        "hatecheck": {
            "language": by("language", cases),
            **{name: by(name, english) for name in ("group", "functionality")},
        },
        "multi3hate": by("language", memes),
        "demo": {"memes": len(harmless), "flagged": int((harmless > thresholds).any(axis=1).sum())},
    }


def summary(found: dict[str, Any]) -> str:
    languages = found["hatecheck"]["language"]
    balanced = {name: (each["recall"] + 1 - each["false_positive_rate"]) / 2 for name, each in languages.items()}
    lines = [
        f"HateCheck English, balanced accuracy: {balanced.pop('english'):.3f}",
        f"Its ROC AUC: {languages['english']['macro_roc_auc']:.3f}",
        f"Its harmless cases that pass: {1 - languages['english']['false_positive_rate']:.1%}",
        f"The other {len(balanced)} languages, mean balanced accuracy: {np.mean(list(balanced.values())):.3f}",
        *(
            f"Multi3Hate, {name}: ROC AUC {each['macro_roc_auc']:.3f}, recall {each['recall']:.0%}, "
            f"false alarms {each['false_positive_rate']:.0%}"
            for name, each in found["multi3hate"].items()
        ),
        "The demo's memes with any label: {flagged} of {memes}".format(**found["demo"]),
    ]
    return "\n".join(lines)


def write_description(description: dict[str, Any]) -> None:
    (PARTS / DESCRIPTION_FILE).write_text(json.dumps(description, separators=(",", ":")) + "\n")


def _rows(file: Path, language: str) -> list[dict[str, Any]]:
    return [json.loads(line) | {"language": language} for line in file.read_bytes().splitlines()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--model", default=NAME)
    choice.add_argument("--update-card", action="store_true", help="put these figures on the starter's card")
    args = parser.parse_args()
    print(summary(found := figures(pipeline(args.model), args.sources)))
    if args.update_card:
        description = json.loads((PARTS / DESCRIPTION_FILE).read_bytes())
        write_description(description | {"run": description["run"] | found})
