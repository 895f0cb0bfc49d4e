"""Time fitting Fusion's head on random vectors, each size in a process of its own.

python scripts/benchmarks/fusion_scale.py 10000 100000

The vectors are as wide as the default encoders'. A tenth of the memes form one group, and the others pairs.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

from hateful_memes.models.labels import HATE
from hateful_memes.systems.fusion_fit import Views, fit_head

WIDTHS = [768, 384, 384]


def fit(rows: int) -> tuple[float, float]:
    """The seconds of the fit, and the peak gigabytes of the whole process."""
    vectors = torch.randn(rows, sum(WIDTHS), generator=torch.Generator().manual_seed(0))
    gold = (vectors[:, :1] + vectors[:, 1:2] * vectors[:, -1:] > 0.5).float().numpy()
    groups = np.maximum(np.arange(rows) - rows // 10, 0) // 2
    start = time.perf_counter()
    fit_head(Views(vectors, torch.arange(rows)), WIDTHS, [HATE], gold, groups)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=int, nargs="+")
    for rows in parser.parse_args().rows:
        with ProcessPoolExecutor(1) as pool:
            print("{:,} rows: {:.1f} s, {:.2f} GB".format(rows, *pool.submit(fit, rows).result()), flush=True)
