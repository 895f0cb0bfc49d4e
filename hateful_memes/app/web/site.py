"""What every route needs: the running app's parts, and the memes that a visitor may see."""

from dataclasses import dataclass, field
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from hateful_memes.app.review.claims import Claims
from hateful_memes.app.review.queue import Queue
from hateful_memes.app.review.refit import Refits
from hateful_memes.app.store import memes
from hateful_memes.app.web.metrics import Metrics
from hateful_memes.app.web.replies import page

NOT_HERE = "There is no such meme in your queue. It may have been removed."


@dataclass
class Site:
    """`refits` is None without `--store`, where the store is a temporary one."""

    queue: Queue
    refits: Refits | None
    metrics: Metrics
    has_login: bool
    claims: Claims = field(default_factory=Claims)

    @property
    def keeps(self) -> bool:
        return self.refits is not None

    def owner(self, request: Request) -> str:
        return memes.SHARED if self.queue.shared else request.state.visitor.id

    def meme(self, request: Request, id_: int) -> memes.StoredMeme:
        found = memes.find(self.queue.store, id_) if 0 < id_ < 2**63 else None
        if found is None or found.owner != self.owner(request):
            raise HTTPException(404, NOT_HERE)
        return found

    def page(self, request: Request, template: str, /, **context: Any) -> HTMLResponse:
        return page(request, template, site=self, model=self.queue.runner.model, **context)


def site_of(request: Request) -> Site:
    return request.app.state.site
