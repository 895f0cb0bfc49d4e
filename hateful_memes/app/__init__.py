"""One server for people and for programs. It needs the `app` extra.

Each package here imports only those before it: `store` keeps memes and decisions, `review` joins the store to the
model, and `web` has the pages and the routes.
"""

from importlib.util import find_spec

from hateful_memes.models.errors import UserError

if not all(map(find_spec, ("fastapi", "prometheus_client", "python_multipart", "uvicorn"))):
    raise UserError('The app needs packages that are not installed. In a clone, run: pip install ".[app]"')
