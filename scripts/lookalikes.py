"""Write hateful_memes/models/text_lookalikes.py from Unicode's table of confusable characters (UTS #39).

pip install confusable-homoglyphs  # It ships that table.
python scripts/lookalikes.py
"""

import string
import unicodedata
from pathlib import Path

import regex
from confusable_homoglyphs.confusables import confusables_data

TARGET = Path(__file__).parents[1] / "hateful_memes" / "models" / "text_lookalikes.py"

# Alphabets whose letters pass for Latin ones in ordinary fonts. Of Latin itself, only the phonetic letters.
DISGUISES = regex.compile(
    r"[\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Lisu}\p{Coptic}\p{Canadian_Aboriginal}\p{InIPAExtensions}]"
)
HEADER = '''"""The letters that look like each Latin one. `scripts/lookalikes.py` writes this from Unicode's table."""

# ruff: noqa: RUF001
LOOKALIKES = {
'''


def lookalikes() -> dict[str, str]:
    found = dict.fromkeys(string.ascii_letters, "")
    for letter in string.ascii_letters:
        for other in sorted(entry["c"] for entry in confusables_data.get(letter, [])):
            if DISGUISES.fullmatch(other) and other.isalpha() and unicodedata.is_normalized("NFKC", other):
                found["I" if letter == "l" and not other.islower() else letter] += other  # Unicode files I under l.
    return {letter: others for letter, others in found.items() if others}


if __name__ == "__main__":
    lines = [f'    "{letter}": "{others}",\n' for letter, others in lookalikes().items()]
    TARGET.write_text(HEADER + "".join(lines) + "}\n", encoding="utf-8")
