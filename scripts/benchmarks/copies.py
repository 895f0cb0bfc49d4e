"""Measure which uploads are taken for copies of added memes, beside Meta's PDQ hash, and what a large memory costs.

pip install pdqhash
python scripts/benchmarks/copies.py MODEL MEMES TEMPLATES
python scripts/benchmarks/copies.py MODEL MEMES --cost

MODEL is a Fusion or an MNN, and stays as it is. MEMES is a folder of real memes. TEMPLATES is a folder of memes that
share their pictures and differ in their words. Every meme is added and scored as a bare image, so OCR reads its text.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import default_rng
from PIL import Image
from reposts import REPOSTS, Repost, halved, recompressed, saved, word_added, word_changed

import hateful_memes
from hateful_memes.memory.edits import keep_memory_in
from hateful_memes.models.added import AddedMeme, added_to
from hateful_memes.models.copy_match import Matcher
from hateful_memes.models.copy_search import WIDTH, key_of
from hateful_memes.models.images import read_frames
from hateful_memes.models.meme import Meme
from hateful_memes.models.ocr import read_lines
from hateful_memes.models.pipeline import IMAGES_PER_CHUNK, MemeClassificationPipeline, Prediction

PDQ_DISTANCE = 31  # Of 256 bits, as Meta recommends.
LARGE_MEMORY = 100_000


def drawn_from(folder: Path, count: int, skip: int) -> list[bytes]:
    files = sorted(file for file in folder.iterdir() if file.is_file())
    return [files[index].read_bytes() for index in default_rng(0).permutation(len(files))[skip : skip + count]]


def pdq_hashes(file: bytes) -> np.ndarray:
    """`[8, 256]` bits: of the picture, and of its turned and mirrored forms."""
    import pdqhash

    return np.array(pdqhash.compute_dihedral(np.asarray(read_frames(file)[0]))[0])


class Trial:
    """Memes that have been added with one verdict, and nothing else."""

    def __init__(self, classify: MemeClassificationPipeline, files: Sequence[bytes], hateful: bool) -> None:
        self.classify, self.files = classify, files
        hateful_memes.remove_from_memory(classify, [meme["id"] for meme in hateful_memes.list_memory(classify)])
        labels = [classify.model.config.id2label[0]] * hateful
        self.ids = hateful_memes.add_to_memory(classify, [{"image": file, "labels": labels} for file in files])
        self.hashes = np.array([pdq_hashes(file)[0] for file in files])

    def report(self, name: str, uploads: Iterable[bytes], of_own: bool = True) -> None:
        """With `of_own`, each upload was made from the added meme in its place, and only that one counts."""
        uploads = list(uploads)
        matches = [prediction.match for prediction in self.classify.score(Meme(image=file) for file in uploads)]
        near = np.array([(pdq_hashes(file)[:, None] != self.hashes).sum(2).min(0) <= PDQ_DISTANCE for file in uploads])
        ours = sum(map(str.__eq__, self.ids, map(str, matches))) if of_own else sum(map(bool, matches))
        print(f"| {name} | {len(uploads)} | {ours} | {near.trace() if of_own else near.any(1).sum()} |", flush=True)

    def edited(self, edit: Repost) -> Iterator[bytes]:
        return (edit(read_frames(file)[0], default_rng(seed)) for seed, file in enumerate(self.files))


def any_word_changed(picture: Image.Image, rng: np.random.Generator) -> bytes:
    boxes = [line.box for line in read_lines(picture) if len(line.text) > 3]
    return word_changed(picture, rng, boxes[rng.integers(len(boxes))]) if boxes else word_added(picture, rng)


def measure_matches(classify: MemeClassificationPipeline, memes: list[bytes], templates: list[bytes]) -> None:
    print("| Added as | Upload | Uploads | Matched | Matched by PDQ |\n|---|---|---|---|---|")
    hateful = Trial(classify, memes, hateful=True)
    hateful.report("Hateful | The same file", memes)
    for name, repost in REPOSTS.items():
        hateful.report(f"Hateful | {name}", hateful.edited(repost))
    hateful.report("Hateful | A word changed", changed := list(hateful.edited(any_word_changed)))

    harmless = Trial(classify, memes, hateful=False)
    harmless.report("Harmless | The same file", memes)
    harmless.report("Harmless | Recompressed", harmless.edited(recompressed))
    harmless.report("Harmless | Halved", harmless.edited(halved))
    harmless.report("Harmless | A word added", harmless.edited(word_added))
    harmless.report("Harmless | A word changed", changed)

    # A harmless label needs all that a hateful one needs and more, so this row holds for both.
    Trial(classify, templates[::2], hateful=True).report("Hateful | The same template", templates[1::2], of_own=False)


def look_alikes(real: Sequence[AddedMeme]) -> Iterator[AddedMeme]:
    """Each has the key of a blend of two real pictures, and real words, so that searches find likely candidates."""
    rng, vocabulary = default_rng(0), " ".join(meme.text for meme in real).split()
    texts = [" ".join(rng.choice(vocabulary, 20)) for _ in range(1000)]
    words = [key_of(torch.ones(1, 1), text)[WIDTH:] for text in texts]
    vectors = np.array([np.frombuffer(meme.key[:WIDTH], np.int8) for meme in real], np.int16)
    pictures = [saved(read_frames(meme.picture)[0].resize((64, 64)), 50) for meme in real]
    for number, (first, second) in enumerate(rng.integers(len(real), size=(LARGE_MEMORY, 2))):
        key = ((vectors[first] + vectors[second]) // 2).astype(np.int8).tobytes() + words[number % 1000]
        yield replace(real[first], id=str(number), text=texts[number % 1000], key=key, picture=pictures[first])


def measure_cost(classify: MemeClassificationPipeline, memes: list[bytes], others: list[bytes]) -> None:
    """Matching is timed by itself, since it takes less than two runs of the rest may differ by."""

    def seconds(work: Callable[..., object], *arguments: object) -> float:
        start = time.process_time()
        work(*arguments)
        return time.process_time() - start

    classify(memes[0])
    scored: list[Prediction] = []
    scoring = seconds(scored.extend, classify.score(Meme(image=file) for file in others)) / len(others)
    hateful_memes.add_to_memory(classify, [{"image": file, "labels": []} for file in memes])
    added = added_to(classify.model)
    added.add(look_alikes(list(added)))
    adding = seconds(hateful_memes.add_to_memory, classify, [{"image": memes[0], "text": "one more", "labels": []}])
    matcher, uploads = Matcher(added, classify.tasks), [(prediction, True) for prediction in scored]
    opening = seconds(matcher.decide, [])
    chunks = [uploads[start : start + IMAGES_PER_CHUNK] for start in range(0, len(uploads), IMAGES_PER_CHUNK)]
    matching = sum(seconds(matcher.decide, chunk) for chunk in chunks) / len(others)
    print(f"CPU seconds with {LARGE_MEMORY:,} added memes, for {len(others)} uploads that are none of them")
    print(f"Scoring a bare image {scoring:.3f}, and looking for its match {matching:.3f} ({matching / scoring:.1%})")
    print(f"Reading the keys, once for each process {opening:.2f}")
    print(f"Adding one more, with its encoding {adding:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("memes", type=Path)
    parser.add_argument("templates", type=Path, nargs="?")
    parser.add_argument("--count", type=int, default=100, help="how many memes to add")
    parser.add_argument("--skip", type=int, default=0, help="pass over this many first, to tune on others")
    parser.add_argument("--cost", action="store_true", help=f"measure the cost of {LARGE_MEMORY:,} added memes instead")
    args = parser.parse_args()
    if not args.cost and not args.templates:
        parser.error("Expected TEMPLATES or --cost.")

    classify, memes = hateful_memes.pipeline(args.model), drawn_from(args.memes, 2 * args.count, args.skip)
    with tempfile.TemporaryDirectory() as folder:
        keep_memory_in(classify, folder)
        if args.cost:
            measure_cost(classify, memes[: args.count], memes[args.count :])
        else:
            measure_matches(classify, memes[: args.count], drawn_from(args.templates, 2 * args.count, args.skip))


if __name__ == "__main__":
    main()
