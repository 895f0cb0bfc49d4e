"""Pages, redirections and refusals. Every address in them is relative, so a proxy may serve the app under any path."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from hateful_memes.models.meme import whole_characters
from hateful_memes.runtime.rendering import environment


def page(request: Request, template: str, /, status: int = 200, **context: Any) -> HTMLResponse:
    html = _templates().get_template(f"app/{template}").render(root=_root(request), **context)
    return HTMLResponse(whole_characters(html), status)


def redirect(request: Request, address: str) -> RedirectResponse:
    return RedirectResponse(_root(request) + address, 303)


def refusal(request: Request, status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    """A page for a person, OpenAI's form of an error on its route, and otherwise `{"error": message}`."""
    message = whole_characters(message)
    reply: Response = JSONResponse({"error": message}, status)
    if request.scope["path"].startswith("/v1/"):
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        reply = JSONResponse({"error": {"message": message, "type": kind, "param": None, "code": None}}, status)
    elif from_a_browser(request):
        reply = page(request, "refusal.html", status, message=message)
    reply.headers.update(headers or {})
    return reply


def from_a_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _root(request: Request) -> str:
    return "../" * (request.scope["path"].count("/") - 1) or "./"


@cache
def _templates() -> Environment:
    templates = environment()
    templates.filters["thousands"] = "{:,}".format
    templates.filters["moment"] = lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
    return templates
