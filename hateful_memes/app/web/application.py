"""The routes, the layers around them, and how a failure becomes an answer."""

from collections.abc import Collection

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hateful_memes import __version__
from hateful_memes.app.review.model_runner import log_fault
from hateful_memes.app.review.queue import Conflict
from hateful_memes.app.store.memes import StoreFull
from hateful_memes.app.web import decision_pages, meme_pages, model_pages, moderations, queue_pages, service
from hateful_memes.app.web.access import Access
from hateful_memes.app.web.limits import Admission, BodyLimit
from hateful_memes.app.web.metrics import Measured
from hateful_memes.app.web.replies import refusal
from hateful_memes.app.web.site import Site
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.rendering import TEMPLATES


def build_app(site: Site, token: str | None, hosts: Collection[str] | None) -> FastAPI:
    """FastAPI's own pages for the schema are left out, since they load scripts from another host."""
    app = FastAPI(title="hateful-memes", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.site = site
    for routes in (service, moderations, queue_pages, meme_pages, decision_pages, model_pages):
        app.include_router(routes.router)
    app.add_api_route("/app.js", _script, include_in_schema=False)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _answer_to)
    # From the inside out.
    app.add_middleware(Admission)
    app.add_middleware(Access, token=token, hosts=hosts)
    app.add_middleware(_Failures)
    app.add_middleware(BodyLimit)
    app.add_middleware(Measured, metrics=site.metrics)
    return app


def _script() -> Response:
    return FileResponse(TEMPLATES / "app" / "app.js", media_type="text/javascript")


class _Failures:
    """Starlette's own last resort raises the error again, and the server would then log its message."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            await (await _answer_to(Request(scope), error))(scope, receive, send)


async def _answer_to(request: Request, error: Exception) -> Response:
    bad_input = 400 if request.scope["path"].startswith("/v1/") else 422
    match error:
        case HTTPException():
            return refusal(request, error.status_code, str(error.detail), dict(error.headers or {}))
        case RequestValidationError():
            problems = [f"{'.'.join(map(str, each['loc'][:2]))}: {each['msg']}" for each in error.errors()[-1:]]
            return refusal(request, bad_input, f"The request is not as /openapi.json describes it ({problems[0]}).")
        case StoreFull():
            return refusal(request, 507, str(error))
        case UserError():
            return refusal(request, 409 if isinstance(error, Conflict) else bad_input, str(error))
        case ClientDisconnect():
            return refusal(request, 408, "The upload stopped before its end.", {"Connection": "close"})
        case _:
            return refusal(request, 500, log_fault(error))
