"""How the time and peak memory of `predict` grow from 10,000 rows to 100,000.

    python scripts/benchmarks/scale.py MODEL TABLE

TABLE's memes are repeated to fill the rows. Use a checkpoint with tiny encoders, so that the rest of the work shows.
"""

import json
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from speed_interfaces import HEADER, command

from hateful_memes.data.inputs import read_inputs


def main(model: str, table: str) -> None:
    memes = list(read_inputs([table]))
    print(HEADER)
    for rows in (1, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            given, output = Path(folder, "memes.jsonl"), Path(folder, "predictions.jsonl")
            with given.open("w", encoding="utf-8") as file:
                for number, meme in zip(range(rows), cycle(memes)):
                    print(json.dumps({"id": number, "text": f"{meme.text} {number}", "image": meme.image}), file=file)
            command(f"{rows:,} rows", "predict", model, given, "--output", output)


if __name__ == "__main__":
    main(*sys.argv[1:])
