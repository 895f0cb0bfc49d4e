"""Looking at one meme: its page, its picture and the reasons for its score."""

import asyncio
from dataclasses import replace
from threading import Event
from typing import Literal

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from hateful_memes.app.review.model_runner import Unwanted
from hateful_memes.app.store import decisions, memes
from hateful_memes.app.store.listing import tally
from hateful_memes.app.store.pictures import preview_file
from hateful_memes.app.web.decision_pages import just_decided
from hateful_memes.app.web.place import Place
from hateful_memes.app.web.replies import redirect
from hateful_memes.app.web.site import NOT_HERE, site_of
from hateful_memes.explanations.explainer import Explanation
from hateful_memes.explanations.verdict import Verdict, check_label

router = APIRouter(include_in_schema=False)

COPIES_SHOWN = 12


@router.get("/memes/{id_}")
def show_meme(request: Request, id_: int, label: str = "", decided: int = 0) -> Response:
    site, place = site_of(request), Place.of(request)
    if (meme := site.queue.scorer.scored(site.meme(request, id_).id)) is None:
        raise HTTPException(404, NOT_HERE)
    if meme.leader:
        return redirect(request, place.address(f"memes/{meme.leader}"))
    model, store, visitor = site.queue.runner.model, site.queue.store, request.state.visitor.id
    verdict = None
    if meme.scores:
        if label not in model.labels:
            label = model.labels[model.leading(meme.scores) if place.label is None else place.label]
        scores, thresholds = (dict(zip(model.labels, row, strict=True)) for row in (meme.scores, model.thresholds))
        verdict = Verdict(label=label, scores=scores, thresholds=thresholds)
    site.claims.take(visitor, [meme.id])
    return site.page(
        request,
        "meme.html",
        place=place,
        meme=meme,
        verdict=verdict,
        copies=memes.select(store, "leader = ? LIMIT ?", meme.id, COPIES_SHOWN),
        history=decisions.history(store, meme),
        left=tally(store, meme.owner)["review"],
        company=site.claims.is_shared(visitor, meme.id),
        decided=just_decided(request, decided),
    )


@router.get("/memes/{id_}/next")
def open_next(request: Request, id_: int) -> Response:
    return redirect(request, Place.of(request).next_address(request, site_of(request).meme(request, id_).id))


@router.get("/memes/{id_}/previous")
def open_previous(request: Request, id_: int) -> Response:
    place = Place.of(request)
    previous = place.listing.before(site_of(request).meme(request, id_).id)
    return redirect(request, place.address(f"memes/{previous}" if previous else ""))


@router.get("/memes/{id_}/picture")
def show_picture(request: Request, id_: int, size: Literal["small", "large"] = "large", frame: int = 0) -> Response:
    site = site_of(request)
    meme = site.meme(request, id_)
    if not meme.picture or not meme.width or not 0 <= frame < meme.frames:
        raise HTTPException(404, "This meme has no such picture.")
    file = preview_file(site.queue.store.folder, meme.picture, frame, size)
    return FileResponse(file, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


@router.get("/memes/{id_}/reasons")
async def show_reasons(request: Request, id_: int, label: str | None = None) -> Response:
    """The work stops when the visitor moves on."""
    site, left = site_of(request), Event()
    meme, runner = await run_in_threadpool(site.meme, request, id_), site.queue.runner
    check_label(runner.model.classify, label)

    def explain() -> Explanation:
        return runner.explain(memes.as_input(site.queue.store, meme), label, lambda: not left.is_set())

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        left.set()

    watcher = asyncio.create_task(watch())
    try:
        found = await asyncio.wrap_future(runner.explainers.submit(explain))
    except Unwanted:
        return Response(status_code=204)
    finally:
        watcher.cancel()
    if not request.state.visitor.local:  # Training texts stay on this machine, and so do other visitors' memes.
        own = site.queue.shared and not site.queue.edits_checkpoint
        found = replace(found, neighbours=[each for each in found.neighbours if own and each.added])
    return site.page(request, "reasons.html", meme=meme, found=replace(found, text_was_read=meme.text_was_read))
