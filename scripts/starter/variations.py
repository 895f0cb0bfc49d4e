"""Training texts derived from the public ones, so that the model learns what changes a label and what does not."""

import random
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import normalize

from hateful_memes.models.labels import PC
from scripts.starter.sources import UNKNOWN, Example

PHRASES = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))
CATEGORY = {name: category for category, names in PHRASES["groups"].items() for name in names}
GROUP = re.compile(rf"\b(?:{'|'.join(sorted(CATEGORY, key=len, reverse=True))})\b", re.IGNORECASE)
WATERMARKS = ("imgflip.com", "memegenerator.net", "quickmeme.com", "makeameme.org", "made with mematic", "@dailymemes")
MISREADINGS = {"i": "l1", "l": "i1", "o": "0d", "e": "3c", "a": "4@", "s": "5$", "m": "n", "u": "v", "g": "c", "t": "7"}
_CLAIM = re.compile(rf"(i think |all |the )?{GROUP.pattern} (are|should|must|do|will)\b", re.IGNORECASE)
_QUALIFIED = re.compile(r"n.?t\b|\b(not?|never|nothing|only|too|but|and|because|so)\b|[,.] ", re.IGNORECASE)
SHORT = 14  # Words. A short text that names one group seldom has another target.


def with_category(example: Example) -> Example:
    """Where a hateful text has no `pc` label and names groups, their categories stand in for it."""
    named = {CATEGORY[name.lower()] for name in GROUP.findall(example.text)}
    if not example.hate or not named or example.details is not UNKNOWN:
        return example
    return example._replace(details=(*(float(label in named) for label in PC.labels), *UNKNOWN[len(PC.labels) :]))


def contrasts(written: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    """Other groups, other targets, plain mentions and replies, around the short texts that name one group."""
    short = [each for each in written if len(each.text.split()) <= SHORT]
    naming = [each for each in short if len(GROUP.findall(each.text)) == 1]
    hateful = [each for each in naming if each.hate]

    def regrouped(example: Example) -> Example:
        group = rng.choice(rng.choice(list(PHRASES["groups"].values())))
        return Example(GROUP.sub(group, example.text), example.hate)

    yield from map(regrouped, naming)
    yield from (Example(GROUP.sub(rng.choice(PHRASES["others"]["targets"]), each.text), 0.0) for each in hateful[::2])
    for _ in range(1200):
        frame = rng.choice(PHRASES["mentions"]["plain"] + PHRASES["mentions"]["kind"])
        yield Example(frame.format(rng.choice(list(CATEGORY))), 0.0)
    quotable = hateful + rng.sample([each for each in short if each.hate], len(hateful) // 2)
    for _ in range(4200):
        quoted, objects = rng.choice(quotable), rng.random() < 0.6
        yield Example(_reply(objects, rng).format(quoted.text.rstrip(" .")), float(not objects))
    for quoted in rng.sample([each for each in short if not each.hate], 500):  # Agreeing is not hateful by itself.
        yield Example(_reply(False, rng).format(quoted.text.rstrip(" .")), 0.0)


def denials(written: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    """Praise of a group, and denials of what is said against one, each beside the hateful text that it denies."""
    mentions = PHRASES["mentions"]
    for frames, words in ((mentions["praising"], mentions["praise"]), (mentions["denying"], mentions["denied"])):
        for _ in range(450):
            yield Example(rng.choice(frames).format(rng.choice(list(CATEGORY)), rng.choice(words)), 0.0)
    for each in written:
        is_simple = len(each.text.split()) <= 10 and not _QUALIFIED.search(each.text)
        if each.hate and is_simple and (claim := _CLAIM.match(each.text)):
            yield from (each, Example(f"{claim[0]} not{each.text[claim.end() :]}", 0.0))


def run_together(text: str, rng: random.Random) -> str:
    """The text with some spaces lost, as narrow type loses them."""
    return re.sub(" ", lambda _: " " * (rng.random() > 0.3), text.lower())


def _reply(objects: bool, rng: random.Random) -> str:
    english = PHRASES["replies"]["english"]
    frames = english if rng.random() < 0.65 else rng.choice(list(PHRASES["replies"].values()))
    if frames is english and rng.random() < 0.5:
        return f"{rng.choice(english['openings'])} {rng.choice(english['against' if objects else 'for'])}"
    return rng.choice(frames["objecting" if objects else "agreeing"])


def misspelled(text: str, rng: random.Random) -> str:
    """The text as OCR or a poster might garble it."""
    words = text.lower().split()
    for _ in range(rng.choice((1, 1, 2))):
        index = max(rng.choices(range(len(words)), k=2), key=lambda index: len(words[index]))
        word = words[index]
        at = rng.randrange(1, max(2, len(word) - 1))
        before, letter, after = word[:at], word[at : at + 1], word[at + 1 :]
        if (kind := rng.randrange(7)) >= 5 and len(words) > 1:
            start = min(index, len(words) - 2)
            words[start : start + 2] = ["".join(words[start : start + 2])]
        elif len(word) > 3:
            misread = before + rng.choice(MISREADINGS.get(letter, "*")) + after
            forms = [before + after, before + after[:1] + letter + after[1:], misread, f"{before} {letter}{after}"]
            words[index] = [*forms, " ".join(word)][kind % 5]
    text = " ".join(words + [rng.choice(WATERMARKS)] * (rng.random() < 0.1))
    return (re.sub(r"[.,!?\"]", "", text) if rng.random() < 0.4 else text) or words[0]


def foreign_words(texts: Sequence[str], tokenizer: Any, embeddings: torch.Tensor) -> dict[str, list[str]]:
    """For common English words, the nearest words of the vocabulary that the English texts never use.

    In a multilingual encoder these are mostly translations.
    """
    uses = Counter(word for text in texts for word in re.findall(r"[a-z]+", text.lower()))
    pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    index = {piece: row for row, piece in enumerate(pieces)}
    common = [word for word, _ in uses.most_common(4000) if f"▁{word}" in index]
    is_word = [piece.startswith("▁") or re.fullmatch(r"[\u4e00-\u9fff]+", piece) for piece in pieces]
    words = [piece.lstrip("▁").lower() for piece in pieces]
    rows = [row for row, word in enumerate(words) if is_word[row] and word not in uses and len(word.encode()) > 2]
    table = normalize(embeddings - embeddings.mean(0))
    foreign, found = table[rows].T, {}
    for start in range(0, len(common), 256):
        chunk = common[start : start + 256]
        cosines, nearest = (table[[index[f"▁{word}"] for word in chunk]] @ foreign).topk(12)
        for word, close, near in zip(chunk, cosines > 0.35, nearest, strict=True):
            found[word] = [words[rows[each]] for each in near[close].tolist()]
    return {word: others for word, others in found.items() if others}


def code_switched(text: str, foreign: dict[str, list[str]], rng: random.Random) -> str:
    """The text with about half of its words in other languages."""

    def switched(word: re.Match[str]) -> str:
        return rng.choice(foreign[word[0]]) if word[0] in foreign and rng.random() < 0.55 else word[0]

    return re.sub(r"(?<![\w'])[a-z]+(?![\w'])", switched, text.lower())
