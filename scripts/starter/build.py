"""Build the starter from its public sources. It takes about an hour on one core with bf16.

python -m scripts.starter.build SOURCES [--work-dir DIR]

docs/starter.md says what the folder SOURCES holds. Run again, it does not repeat the training of the encoder.
"""

import argparse
import hashlib
import logging
import random
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from hateful_memes import load_memes, pipeline
from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.checkpoint.run_record import RunRecord, SplitResults
from hateful_memes.data.columns import gold_of, memes_of
from hateful_memes.data.recognition import meme_keys
from hateful_memes.evaluation.scores import constant_scores, no_better_than_constant, prevalence, score_tasks
from hateful_memes.evaluation.thresholds import choose_thresholds
from hateful_memes.features.cached import embed_pictures
from hateful_memes.models.tensor_files import write_tensors
from hateful_memes.starter import PARTS, WEIGHTS_FILE
from hateful_memes.starter.assembly import assembled, before_training, download
from hateful_memes.workflows.labelled_scores import score_labelled
from scripts.starter import encoder, head, report, sources, variations
from scripts.starter.sources import TASKS

BASE: dict[str, Any] = {
    "encoders": {
        "fusion_model": {
            "name": "google/siglip2-base-patch16-224",
            "revision": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
            "gigabytes": 1.5,
        },
        "sentence_model": {
            "name": "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
            "revision": "4328cf26390c98c5e3c738b4460a05b95f4911f5",
            "gigabytes": 1.1,
        },
    },
    "pixels": 160,
    "thresholds": [0.5] * sum(len(task.labels) for task in TASKS),
    "run": None,
}
OTHER_HEAD_TEXTS = 8000  # Beside the memes, the texts on which the head copies its teachers.
MAX_FPR = 0.17  # Of `hateful`, on WOAH's harmless memes, many of which were made to look hateful.
LOWEST_THRESHOLD = 0.35  # For the other labels. Below it they would often pass where `hateful` does not.


def trained_weights(folder: Path, woah: dict[str, Dataset], work: Path) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    plain = before_training(BASE)
    model, processor, memes = plain.model, plain.processor, sources.meme_examples(woah["train"])
    embeddings = model.sentence_encoder.encoder.get_input_embeddings().weight
    foreign_words = partial(variations.foreign_words, tokenizer=processor.tokenizer, embeddings=embeddings)
    first, second = (each(folder, memes, foreign_words) for each in (encoder.first_round, encoder.second_round))
    texts = [each.text for each in memes + random.Random(0).sample(second, OTHER_HEAD_TEXTS)]
    untrained = encoder.vectors_of(model.sentence_encoder, processor, texts)

    student, validation = encoder.Student(model.sentence_encoder), sources.written_examples(folder, held_out=True)
    encoder.teach(student, processor, first, validation, 5e-4, work / "first_round.safetensors")
    encoder.teach(student, processor, second, validation, 2.5e-4, work / "second_round.safetensors")

    vectors = encoder.vectors_of(student.encoder, processor, texts)
    probe = head.probe_logits(untrained, [each.hate >= 0.5 for each in memes])
    head.fit_to_words(model.head, vectors, student.head.cpu()(vectors), probe)
    ordinary = embed_pictures(model.image_encoder, processor, memes_of(load_memes(folder / "propaganda")["train"]))
    direction = head.prompt_direction(download(BASE["encoders"])["fusion_model"])
    head.add_picture(model.head, direction, torch.cat(ordinary))

    public = Dataset.from_dict({"text": sources.public_texts(folder)})
    keys = set().union(*(keys for part in (woah["train"], woah["validation"], public) for keys in meme_keys(part)))
    return {
        **{f"update/{name}": tensor.half().cpu() for name, tensor in student.update().items()},
        **{f"head/{name}": tensor for name, tensor in model.head.state_dict().items()},
        "trained_on": torch.tensor([list(bytes.fromhex(key)) for key in sorted(keys)], dtype=torch.uint8),
    }


def thresholds_and_record(checkpoint: Checkpoint, woah: dict[str, Dataset], folder: Path) -> dict[str, Any]:
    """WOAH's validation memes choose the thresholds, and everything else only reports."""
    classify, train = pipeline(checkpoint), gold_of(woah["train"], TASKS)
    validation, dev = (score_labelled(classify, woah[name]) for name in ("validation", "dev"))
    for_f1 = choose_thresholds(TASKS, validation.scores, validation.gold).values
    thresholds = [max(value, LOWEST_THRESHOLD) for value in for_f1]
    thresholds[0] = choose_thresholds(TASKS[:1], validation.scores[:, :1], validation.gold[:, :1], MAX_FPR).values[0]
    checkpoint.model.config.thresholds = thresholds

    def results(scores: np.ndarray, gold: np.ndarray) -> SplitResults:
        return {
            "scores": score_tasks(TASKS, scores, gold, thresholds),
            "constant": score_tasks(TASKS, constant_scores(train, len(gold)), gold),
            "no_better_than_constant": no_better_than_constant(TASKS, scores, gold, train),
        }

    record = RunRecord(
        card="starter",
        without_memory=True,
        base_models=[each["name"] for each in BASE["encoders"].values()],
        sources=[{"name": name} for name in sources.NAMES],
        prevalence=prevalence(train).tolist(),
        selection=results(validation.scores, validation.gold) | {"split": "WOAH's validation texts"},
        held_out={"WOAH's dev texts": results(dev.scores, dev.gold)},
        details=report.figures(classify, folder),
    )
    return {"thresholds": thresholds, "run": record.to_json()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--work-dir", type=Path, default=Path("runs/starter"))
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hateful_memes").setLevel(logging.INFO)

    woah = sources.woah(args.sources)
    weights = trained_weights(args.sources, woah, args.work_dir)
    description = BASE | thresholds_and_record(assembled(BASE, weights), woah, args.sources)
    write_tensors(PARTS / WEIGHTS_FILE, weights)
    description["weights_sha256"] = hashlib.sha256((PARTS / WEIGHTS_FILE).read_bytes()).hexdigest()
    report.write_description(description)
    print(report.summary(description["run"]))


if __name__ == "__main__":
    main()
