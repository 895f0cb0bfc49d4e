"""Keeping what the libraries say short enough for a user to read."""

from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils import logging as transformers_logging

from hateful_memes.models.hub_errors import hub_refusal, refusal_reason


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
    """An error's cause in a few words. For a name that the Hub does not know, Transformers' own words say more."""
    if (refusal := hub_refusal(error)) and refusal.response.status_code not in (401, 404):
        return refusal_reason(refusal)
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
