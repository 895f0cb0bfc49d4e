"""Reads the scripts that the network lacks, with Tesseract and whichever of its data are installed."""

import io
import os
import re
import shutil
import subprocess
import tempfile
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from .ocr_lines import Line
from .ocr_stencils import stencils_of

# Tesseract's name for each script, and for its commonest language. They are tried in this order.
SCRIPTS = {
    "Cyrillic": "rus",
    "Devanagari": "hin",
    "Arabic": "ara",
    "Hangul": "kor",
    "Hebrew": "heb",
    "Greek": "ell",
    "Thai": "tha",
    "Bengali": "ben",
    "Tamil": "tam",
    "Telugu": "tel",
    "Gujarati": "guj",
    "Gurmukhi": "pan",
    "Kannada": "kan",
    "Malayalam": "mal",
    "Sinhala": "sin",
    "Georgian": "kat",
    "Armenian": "hye",
    "Ethiopic": "amh",
    "Khmer": "khm",
    "Lao": "lao",
    "Myanmar": "mya",
}
VIETNAMESE = "Vietnamese"

FLAWLESS = 0.95  # no further data of the script are tried
CERTAIN = 0.9  # no further script is tried after such a reading
CONVINCING = 0.75  # enough to tell the script
TRUSTED = 0.65  # below this, the line also counts as unread
USABLE = 0.5  # enough to keep the words, once the script is known

_SPLIT_INTO_LETTERS = ("Hangul", "Thai", "Khmer", "Lao", "Myanmar")  # Tesseract takes their letters for words
_DIRECTION_AND_JOINING_MARKS = re.compile(r"[\u200e\u200f]|\u200c(?!\w)")
# Latin letters, bars and rings pass for these, so they do not prove a script.
_LIKE_LATIN = set("авекмнорстухαβεζηικμνορτυχ" + "\u05d5\u05d6\u05d7\u05d9\u05dd\u05df\u05e1" + "\u0627\u0647")


class Result(NamedTuple):
    confidence: float = 0.0
    text: str = ""


@cache
def installed() -> dict[str, str]:
    """The data that can be used, by bare name. Some systems list the scripts' data as `script/NAME`."""
    listed = _tesseract("--list-langs").decode(errors="replace").splitlines()[1:] if shutil.which("tesseract") else []
    known = {*SCRIPTS, *SCRIPTS.values(), VIETNAMESE, "vie", "eng"}
    return {Path(name).name: name for name in listed if Path(name).name in known}


def script_of(frame: Image.Image, line: Line, mixed: bool = False) -> str | None:
    """The script in which the line reads best, if it reads well in any. A `mixed` line also has Latin words."""
    return _best_script([stencils_of(frame, line)], CONVINCING, mixed)[0]


def flip_of(frame: Image.Image, line: Line, flips: Sequence[Image.Transpose]) -> Image.Transpose | None:
    """The flip that makes the line readable in some script."""
    stencils = stencils_of(frame, line)
    script, index = _best_script([[each.transpose(flip) for each in stencils] for flip in flips], CERTAIN)
    return flips[index] if script else None


def read_as(script: str, frame: Image.Image, lines: Sequence[Line]) -> list[Result]:
    """Each line's best reading that has letters of the script. Slower data get only the lines still in doubt."""
    stencils = {line: stencils_of(frame, line) for line in lines}
    best = dict.fromkeys(lines, Result())
    for model in _models(script):
        left = [line for line in lines if best[line].confidence < FLAWLESS]
        for line, result in zip(left, _read([stencils[line] for line in left], model, script), strict=True):
            if result.confidence > best[line].confidence + 0.01:
                best[line] = result
    return list(best.values())


def _best_script(versions: list[list[Image.Image]], needed: float, mixed: bool = False) -> tuple[str | None, int]:
    """The script, and which of the versions of one line reads in it."""
    best: tuple[str | None, int] = None, 0
    for script in SCRIPTS:
        for model in _models(script)[mixed : mixed + 1]:
            for index, (confidence, text) in enumerate(_read(versions, model, script)):
                letters = _letters_of(script, text)
                if confidence > needed and len(letters) >= 2 and not _LIKE_LATIN.issuperset(letters):
                    best, needed = (script, index), confidence
        if best[0] and needed >= CERTAIN:
            break
    return best


def _models(script: str) -> list[str]:
    """The installed data for the script, the quickest first. All but a language's own also know Latin letters."""
    names = installed()
    language = names.get(SCRIPTS.get(script, "vie"))
    with_english = f"{language}+eng" if language and "eng" in names and script != VIETNAMESE else None
    return [model for model in (language, with_english, names.get(script)) if model]


def _letters_of(script: str, text: str) -> list[str]:
    prefix = "LATIN" if script == VIETNAMESE else script.upper()
    return [letter for letter in text.lower() if letter.isalpha() and unicodedata.name(letter, "").startswith(prefix)]


def _read(lines: list[list[Image.Image]], model: str, script: str) -> list[Result]:
    """The best reading among each line's stencils."""
    pages = [stencil for stencils in lines for stencil in stencils]
    results = iter(_read_pages(pages, model, script) if pages else [])
    by_line = [[next(results) for _ in stencils] for stencils in lines]
    return [_best(result for result in each if _letters_of(script, result.text)) for each in by_line]


def _best(results: Iterable[Result]) -> Result:
    """The holes in letters can make a short word, of which Tesseract is sure. So length counts too."""
    return max(results, key=lambda result: result.confidence**4 * len(result.text), default=Result())


def _read_pages(pages: list[Image.Image], model: str, script: str) -> list[Result]:
    tiff = io.BytesIO()
    pages[0].save(tiff, "TIFF", save_all=True, append_images=pages[1:])
    # Only the table has confidences, and only the plain text has the right spaces in Korean and Thai.
    settings = ["tessedit_create_txt=1", "tessedit_create_tsv=1", "tessedit_do_invert=0"]
    settings.append(f"preserve_interword_spaces={int(script in _SPLIT_INTO_LETTERS)}")
    options = [part for setting in settings for part in ("-c", setting)]
    try:
        with tempfile.TemporaryDirectory() as folder:
            _tesseract("-", f"{folder}/out", "-l", model, "--psm", "7", *options, stdin=tiff.getvalue(), check=True)
            texts, table = (Path(folder, name).read_text(encoding="utf-8") for name in ("out.txt", "out.tsv"))
    except (OSError, subprocess.CalledProcessError):  # the lines stay unread, which the prediction says
        return [Result()] * len(pages)
    power = 3 if script in _SPLIT_INTO_LETTERS else 1  # a word scores as its worst letter, so letters score high
    scores: list[list[float]] = [[] for _ in pages]
    for row in table.rstrip("\n").split("\n")[1:]:
        _level, page, *_place, confidence, word = row.split("\t")
        scores[int(page) - 1] += [(float(confidence) / 100) ** power] * len(word.strip())
    return [
        Result(sum(each) / max(1, len(each)), " ".join(_DIRECTION_AND_JOINING_MARKS.sub("", text).split()))
        for each, text in zip(scores, texts.split("\f"), strict=False)
    ]


def _tesseract(*arguments: str, stdin: bytes = b"", check: bool = False) -> bytes:
    one_thread = os.environ | {"OMP_THREAD_LIMIT": "1"}  # its threads cost more than they save
    command = ["tesseract", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, env=one_thread, check=check).stdout
