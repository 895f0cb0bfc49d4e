"""What the server answers, and what it refuses before Gradio sees it.

Left alone, Gradio downloads any public address that a request gives as a file, and has routes that serve and proxy
files. The page needs none of that.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hateful_memes.models.images import MAX_BYTES

MAX_UPLOAD_BYTES = 512 * 2**20  # All the files of one drop.
MAX_FIELD_BYTES = 2**20

_PAGES = re.compile(
    r"/|/(config|theme\.css|favicon\.ico|manifest\.json)|/(assets|static|svelte)/.+"
    r"|/gradio_api/(info|app_id|upload_progress|queue/data|heartbeat/\w+)"
)
_UPLOADS = {"/score": MAX_BYTES + MAX_FIELD_BYTES, "/gradio_api/upload": MAX_UPLOAD_BYTES}
_EVENTS = "/gradio_api/queue/join"
_ONLY_FROM_HERE = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", _ONLY_FROM_HERE)
            await send(message)

        answer = self.app if scope["type"] == "lifespan" else self._route(scope)
        await answer(scope, receive, send_with_policy)

    def _route(self, scope: Scope) -> ASGIApp:
        method, path = scope.get("method"), scope["path"]
        if method in ("GET", "HEAD") and _PAGES.fullmatch(path):
            return self.app
        if method != "POST" or path not in (*_UPLOADS, _EVENTS):
            return refusal(404, "There is nothing here. The page is at /, and memes are scored by POST /score.")
        if Request(scope).headers.get("sec-fetch-site", "same-origin") != "same-origin":
            return refusal(403, "Pages on other sites may not use this app.")
        if path in _UPLOADS:
            return RequestBodyLimitMiddleware(self.app, _UPLOADS[path])
        return RequestBodyLimitMiddleware(self._event, MAX_FIELD_BYTES)

    async def _event(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await Request(scope, receive).body()
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        try:
            allowed = all(map(_was_uploaded, _paths_in(json.loads(body))))
        except (ValueError, OSError, RecursionError):
            allowed = False
        answer = self.app if allowed else refusal(400, "Expected uploaded files. Paths and addresses are never opened.")
        await answer(scope, replay, send)


def refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)


def _paths_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        if "path" in value:
            yield value["path"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _paths_in(item)


def _was_uploaded(path: Any) -> bool:
    if not isinstance(path, str) or not Path(path).is_absolute():
        return False
    return Path(path).resolve().is_relative_to(Path(get_upload_folder()).resolve())
