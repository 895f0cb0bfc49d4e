"""How the time and peak memory of `predict` grow from 10,000 rows to 100,000.

    python scripts/scale.py MODEL TABLE

TABLE's memes are repeated to fill the rows. Use a checkpoint with tiny encoders, so that the rest of the work shows.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from hateful_memes.data.inputs import read_inputs


def main(model: str, table: str) -> None:
    memes = list(read_inputs([table]))
    print("| Rows | Seconds | CPU seconds | Peak memory |\n|---|---|---|---|")
    for rows in (1, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            given, output = Path(folder, "memes.jsonl"), Path(folder, "predictions.jsonl")
            with given.open("w", encoding="utf-8") as file:
                for number, meme in zip(range(rows), cycle(memes)):
                    print(json.dumps({"id": number, "text": f"{meme.text} {number}", "image": meme.image}), file=file)
            start = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", "hateful_memes", "predict", model, given, "--output", output]
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit("predict failed.")
            seconds, cpu_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            print(f"| {rows:,} | {seconds:.1f} | {cpu_seconds:.1f} | {usage.ru_maxrss / 1024:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
