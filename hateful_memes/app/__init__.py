"""The Gradio page and the HTTP endpoint. Both need the `app` extra."""

from importlib.util import find_spec

from hateful_memes.models.errors import UserError

if find_spec("gradio") is None:
    raise UserError(
        'The app needs Gradio, which is not installed. In a clone of the project, run: pip install ".[app]"'
    )
