"""A visitor's place in the queue. It lives in the address alone, so it outlasts a reload and can be passed on."""

from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.store.listing import VIEWS, Listing, Order
from hateful_memes.app.web.site import site_of

_DEFAULTS = {"view": "review", "sort": "score", "page": 1}
_CANDIDATES = 50  # More than the people who work at once.


def orders(model: ServedModel) -> dict[str, Order]:
    """Each value of `sort`, with the order that it stands for."""
    by_label: dict[str, Order] = {f"label:{name}": index for index, name in enumerate(model.labels)}
    return {"score": "score", "random": "lot", **(by_label if len(by_label) > 1 else {})}


@dataclass(frozen=True)
class Place:
    listing: Listing
    sort: str

    @classmethod
    def of(cls, request: Request) -> "Place":
        site = site_of(request)
        view, sort = (request.query_params.get(name, str(_DEFAULTS[name])) for name in ("view", "sort"))
        known = orders(site.queue.runner.model)
        if view not in VIEWS or sort not in known:
            raise HTTPException(404, "The queue has no such view or order.")
        return cls(Listing(site.queue.store, site.owner(request), view, known[sort]), sort)

    @property
    def view(self) -> str:
        return self.listing.view

    @property
    def label(self) -> int | None:
        """The position of the label that the queue is sorted by, if it is."""
        return self.listing.order if isinstance(self.listing.order, int) else None

    def address(self, path: str = "", /, **changes: object) -> str:
        values = {"view": self.view, "sort": self.sort, **changes}
        query = urlencode({name: value for name, value in values.items() if value not in (None, _DEFAULTS.get(name))})
        return f"{path or './'}?{query}".rstrip("?")

    def next_address(self, request: Request, after: int | None, **changes: object) -> str:
        """The next meme that nobody else has open, or the list if there is none."""
        if not (candidates := self.listing.after(after, _CANDIDATES)):
            return self.address("", **changes)
        return self.address(f"memes/{site_of(request).claims.take(request.state.visitor.id, candidates)}", **changes)
