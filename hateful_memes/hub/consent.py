"""The check of `--public` and `--include-data` that needs no Hub, and so none of the slow imports."""

from hateful_memes.models.errors import UserError


def refuse_idle_consent(public: bool, include_data: bool) -> None:
    """For a command that was given no repository."""
    if public or include_data:
        raise UserError("--public and --include-data are about an upload, but there is none. Add --push-to-hub REPO.")
