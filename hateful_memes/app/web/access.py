"""Who may use the app: the token, the names that it answers to, and which visitor a browser is."""

import hashlib
import hmac
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hateful_memes.app.web.replies import from_a_browser, page, redirect, refusal

TOKEN_VARIABLE = "HATEFUL_MEMES_TOKEN"
LOGIN_COOKIE, VISITOR_COOKIE = "hateful_memes_login", "hateful_memes_visitor"
COOKIE_SECONDS = 30 * 24 * 3600

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'unsafe-inline'; form-action 'self'; base-uri 'self'; frame-ancestors 'self' https://huggingface.co",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "via")


@dataclass(frozen=True)
class Visitor:
    """`local` is true on the server's own machine, with no proxy in between."""

    id: str
    local: bool


class Access:
    """`hosts` are the app's names on loopback, and None on any other address."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str] | None) -> None:
        self.app, self.token, self.hosts = app, token, hosts
        self._proof = hmac.new((token or "").encode(), LOGIN_COOKIE.encode(), hashlib.sha256).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        known = request.cookies.get(VISITOR_COOKIE)
        direct = self._is_own_name(request) and not _is_proxied(request)
        request.state.visitor = visitor = Visitor(known or secrets.token_hex(16), direct)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if not known:
                    headers.append("Set-Cookie", _cookie(request, VISITOR_COOKIE, visitor.id))
            await send(message)

        await (await self._intercept(request) or self.app)(scope, receive, send_with_headers)

    async def _intercept(self, request: Request) -> Response | None:
        # Another site's name can be made to point at loopback, and its pages would then count as this app's own.
        if self.hosts and not self.token and not self._is_own_name(request):
            return refusal(request, 400, f"Expected localhost as the Host. For other names, set {TOKEN_VARIABLE}.")
        changes = request.method not in ("GET", "HEAD")
        if changes and request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return refusal(request, 403, "Pages on other sites may not use this app.")
        path = request.scope["path"]
        if not self.token or path == "/health":
            return None
        if changes and path in ("/login", "/logout"):
            return await self._log_in(request) if path == "/login" else _with_login(request, "", "")
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        as_bearer = scheme.lower() == "bearer" and _same(given.strip(), self.token)
        if as_bearer or _same(request.cookies.get(LOGIN_COOKIE, ""), self._proof):
            return None
        if from_a_browser(request):
            return _login_page(request, "" if changes else f"{path[1:]}?{request.url.query}".rstrip("?"), wrong=False)
        message = "Expected the app's token. Send it as `Authorization: Bearer TOKEN`, or reload the page and log in."
        return refusal(request, 401, message, {"WWW-Authenticate": "Bearer"})

    async def _log_in(self, request: Request) -> Response:
        async with request.form(max_files=0, max_fields=2) as form:
            given, then = str(form.get("token", "")).strip(), str(form.get("then", ""))
        if _same(given, self.token or ""):
            return _with_login(request, then, self._proof)
        return _login_page(request, then, wrong=True)

    def _is_own_name(self, request: Request) -> bool:
        host = request.headers.get("host", "").lower()
        return host in (self.hosts or ()) or host.rpartition(":")[0] in (self.hosts or ())


def _is_proxied(request: Request) -> bool:
    """Left to its defaults, nginx adds no header, but it speaks HTTP/1.0, as no browser does."""
    return request.scope["http_version"] == "1.0" or any(name in request.headers for name in _PROXY_HEADERS)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def _login_page(request: Request, then: str, wrong: bool) -> Response:
    reply = page(request, "login.html", 401, then=then, wrong=wrong)
    reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def _with_login(request: Request, then: str, proof: str) -> Response:
    reply = redirect(request, then)
    reply.headers.append("Set-Cookie", _cookie(request, LOGIN_COOKIE, proof))
    return reply


def _cookie(request: Request, name: str, value: str) -> str:
    """A Space is shown in a frame, where only a partitioned cookie is kept. That kind needs HTTPS."""
    secure = request.headers.get("x-forwarded-proto", request.scope["scheme"]).startswith("https")
    reach = "SameSite=None; Secure; Partitioned" if secure else "SameSite=Lax"
    return f"{name}={value}; Max-Age={COOKIE_SECONDS if value else 0}; Path=/; HttpOnly; {reach}"
