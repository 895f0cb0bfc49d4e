"""The pipeline's results as numbers."""

import numpy as np


def scores(results):
    """One meme's result as `[labels]`, or several memes' results as `[memes, labels]`."""
    return np.array([entry["score"] if isinstance(entry, dict) else scores(entry) for entry in results])
