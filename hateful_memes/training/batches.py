"""Shuffled batches of similar length, and each process's share of them."""

from collections.abc import Sequence

import numpy as np
import torch

from hateful_memes.models.views import length_cuts

BATCHES_PER_POOL = 50  # Memes are sorted only within a pool, so that batches differ from epoch to epoch.
PADDING_PER_PART = 128  # Tokens. Each further part of a step adds its gradients to all of the weights.


def shuffled_batches(lengths: Sequence[int], batch_size: int, rng: np.random.Generator) -> list[list[int]]:
    """Every index once. A batch has its longest first."""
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


def parts_of(batch: list[int], lengths: Sequence[int], device: torch.device) -> list[list[int]]:
    """The batch, in parts that go through the model one after another."""
    return [batch[cut] for cut in length_cuts([lengths[index] for index in batch], device, PADDING_PER_PART)]
