"""Shuffled batches of similar length, and each process's share of them."""

from collections.abc import Sequence

import numpy as np

BATCHES_PER_POOL = 50  # Memes are sorted only within a pool, so that batches differ from epoch to epoch.


def shuffled_batches(lengths: Sequence[int], batch_size: int, rng: np.random.Generator) -> list[list[int]]:
    """Every index once."""
    order, pool = rng.permutation(len(lengths)).tolist(), batch_size * BATCHES_PER_POOL
    for start in range(0, len(order), pool):
        order[start : start + pool] = sorted(order[start : start + pool], key=lambda index: -lengths[index])
    batches = [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def share_of(batch: list[int], rank: int, processes: int) -> tuple[list[int], float]:
    """One process's indices, and the weight that makes the mean of all processes' losses the batch's loss.

    A process that is left with nothing still has to take the step, so it repeats a meme with no weight.
    """
    share = batch[rank::processes]
    return share or batch[:1], len(share) * processes / len(batch)
