"""How large a request may be, and how many are taken on at once. The rest are refused before their bodies are read."""

import asyncio

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hateful_memes.app.web.replies import refusal
from hateful_memes.models.images import MAX_BYTES

MAX_FIELD_BYTES = 2**20
BODY_LIMITS = {
    "/score": MAX_BYTES + MAX_FIELD_BYTES,
    "/v1/moderations": MAX_BYTES * 4 // 3 + MAX_FIELD_BYTES,  # Base64 takes a third more.
    "/memes": 512 * 2**20,  # It goes to disk as it arrives.
}
MOST_REQUESTS = 64
MOST_BYTES = 256 * 2**20  # In the bodies of all the requests that bring memes.
STALLED_SECONDS = 30


class BodyLimit:
    """An upload that stalls counts as abandoned, so that it holds neither a place nor the shutdown."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)

        async def receive_in_time() -> Message:
            try:
                async with asyncio.timeout(STALLED_SECONDS):
                    return await receive()
            except TimeoutError:
                return {"type": "http.disconnect"}

        request, limit = Request(scope), BODY_LIMITS.get(scope["path"], MAX_FIELD_BYTES)
        answer: ASGIApp = RequestBodyLimitMiddleware(self.app, limit)
        if (size := _declared_size(request, limit)) > limit:
            answer = refusal(request, 413, f"Expected up to {limit:,} bytes, but found {size:,}. Send less at once.")
        await answer(scope, receive_in_time, send)


class Admission:
    """A body that does not declare its size counts as a large one, and no single one can use up the limit."""

    def __init__(self, app: ASGIApp) -> None:
        self.app, self._requests, self._bytes = app, 0, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] not in BODY_LIMITS:
            return await self.app(scope, receive, send)
        request = Request(scope)
        size = min(_declared_size(request, MAX_BYTES // 8), MOST_BYTES // 2)
        if self._requests >= MOST_REQUESTS or self._bytes + size > MOST_BYTES:
            busy = refusal(request, 429, "The server is busy. Try again in a second.", {"Retry-After": "1"})
            return await busy(scope, receive, send)
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            await self.app(scope, receive, send)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size


def _declared_size(request: Request, otherwise: int) -> int:
    return int(request.headers.get("content-length", otherwise))
