"""The routes for programs: `/score`, `/health` and `/metrics`."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.responses import JSONResponse, Response

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.store.memes import SHARED
from hateful_memes.app.web.site import Site, site_of
from hateful_memes.inference.predict import as_row
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import Prediction

router = APIRouter()

_FIELDS = {
    "image": {"type": "string", "format": "binary", "description": "One picture. A text-only model needs none."},
    "text": {"type": "string", "description": "The meme's words. If absent or blank, they are read from the picture."},
    "caption": {"type": "string", "description": "What the picture shows, for a model that reads captions."},
}
_FORM = {"content": {"multipart/form-data": {"schema": {"type": "object", "properties": _FIELDS}}}, "required": True}
REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong."},
    413: {"description": "The request is too large."},
    429: {"description": "The server is busy. `Retry-After` says when to try again."},
}


@router.post(
    "/score",
    openapi_extra={"requestBody": _FORM},
    responses={**REFUSALS, 422: {"description": "The meme cannot be scored, and `error` says why."}},
)
async def score(request: Request) -> JSONResponse:
    """Score one meme. The answer is the row that `hateful-memes predict` writes."""
    site, meme = site_of(request), await _posted_meme(request)
    model = site.queue.runner.model
    (prediction,) = await score_opened(site, model, [await open_meme(site, model, meme)])
    await note_outcome(site, model, prediction)
    row = as_row(model.classify, prediction)
    return JSONResponse(row, 422 if "error" in row else 200)


@router.get("/health")
async def health(request: Request) -> dict[str, Any]:
    """Answers once the model is loaded, and says which model it is. It needs no token."""
    model = site_of(request).queue.runner.model
    return {
        "status": "ok",
        "model": model.name,
        "system": model.system,
        "identity": model.identity,
        "labels": model.labels,
    }


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    return Response(generate_latest(site_of(request).metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def open_meme(site: Site, model: ServedModel, meme: Meme) -> Any:
    return await asyncio.wrap_future(site.queue.runner.openers.submit(model.classify.preprocess, meme))


async def score_opened(site: Site, model: ServedModel, opened: Sequence[Any]) -> list[Prediction]:
    predictions = await asyncio.gather(*(asyncio.wrap_future(site.queue.runner.submit(model, each)) for each in opened))
    if not site.queue.shared:
        return predictions
    return await run_in_threadpool(lambda: [site.queue.with_decision(model, each) for each in predictions])


async def note_outcome(site: Site, model: ServedModel, prediction: Prediction, is_post: bool = False) -> None:
    """Count a meme. With a store, one that needs a person is in the queue before the request is answered."""
    flagged = prediction.meme.error is None and model.needs_review(prediction)
    outcome = (
        "failed" if prediction.meme.error else "unread" if prediction.unread else "flagged" if flagged else "passed"
    )
    site.metrics.outcomes.labels(outcome).inc()
    if flagged and site.keeps:
        meme = prediction.meme if prediction.meme.image else replace(prediction.meme, id=None)
        known = {"text_was_read": prediction.text_was_read, "unread": prediction.unread, "is_post": is_post}
        await run_in_threadpool(site.queue.add, meme, SHARED, **known)


async def _posted_meme(request: Request) -> Meme:
    async with request.form(max_files=8, max_fields=100) as form:
        image, text, caption = (form.get(name) for name in _FIELDS)
        if isinstance(image, str):
            raise UserError("Expected image to be an uploaded file, but found text. With curl: -F image=@meme.png")
        if isinstance(text, UploadFile) or isinstance(caption, UploadFile):
            raise UserError("Expected text and caption as plain fields, but found a file. With curl: --form-string")
        for name in _FIELDS:
            if (count := len(form.getlist(name))) > 1:
                raise UserError(f"Expected one {name}, but found {count}. Send a request for each meme.")
        if strays := [name for name, value in form.multi_items() if isinstance(value, UploadFile) and name != "image"]:
            raise UserError(f"Expected one file, in the field image, but found one in {strays[0]!r:.40}.")
        text, caption = (value if value and value.strip() else None for value in (text, caption))
        if image is None and text is None:
            raise UserError(
                "Expected a form with image, text or both, but found neither. With curl: -F image=@meme.png"
            )
        if image is None:
            return Meme(text, caption=caption, id=1)
        return Meme(text, await image.read(), caption, id=image.filename)
