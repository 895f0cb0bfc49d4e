"""The page about the model, from which it is refitted and replaced."""

from typing import Annotated

from fastapi import APIRouter, Form, Request
from starlette.responses import Response

from hateful_memes.app.review.refit import FEWEST_DECISIONS, Refits
from hateful_memes.app.store.listing import tally
from hateful_memes.app.web.replies import redirect
from hateful_memes.app.web.site import site_of
from hateful_memes.models.errors import UserError

router = APIRouter(include_in_schema=False)


@router.get("/model")
def show_model(request: Request) -> Response:
    site = site_of(request)
    decisions = tally(site.queue.store, site.owner(request))["decided"]
    return site.page(request, "model.html", decisions=decisions, fewest=FEWEST_DECISIONS)


@router.post("/model/refit")
def refit(request: Request) -> Response:
    _refits(request).start()
    return redirect(request, "model")


@router.post("/model/switch")
def switch(request: Request, name: Annotated[str, Form()] = "") -> Response:
    _refits(request).switch(name or None)
    return redirect(request, "model")


def _refits(request: Request) -> Refits:
    if (refits := site_of(request).refits) is None:
        raise UserError("A refit needs a store to be kept in. Start the app with --store.")
    return refits
