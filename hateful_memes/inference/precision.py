"""Faster arithmetic for a model's encoders."""

from hateful_memes.models.errors import UserError


def set_precision(model, precision: str) -> None:
    if precision not in ("auto", "fp32"):
        raise UserError("not yet")
