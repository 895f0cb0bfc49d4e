"""Keeping what the libraries say short enough for a user to read."""

from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils import logging as transformers_logging


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide Transformers' loading reports and bars, which announce a new head as though it were a fault."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging._tqdm_active = False  # `disable_progress_bar` would hide the downloads too.
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging._tqdm_active = bars


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
