"""The queue as a page and as a file, and adding memes to it."""

import math

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.responses import Response, StreamingResponse

from hateful_memes.app.store.listing import tally
from hateful_memes.app.web.decision_pages import just_decided
from hateful_memes.app.web.place import Place, orders
from hateful_memes.app.web.queue_csv import csv_chunks
from hateful_memes.app.web.replies import redirect
from hateful_memes.app.web.site import site_of
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import MAX_BYTES
from hateful_memes.models.meme import Meme

router = APIRouter(include_in_schema=False)

MEMES_PER_PAGE = 40
FILES_PER_REQUEST = 500


@router.get("/")
def show_queue(request: Request, page: int = 1, decided: int = 0) -> Response:
    site, place = site_of(request), Place.of(request)
    counts = tally(site.queue.store, site.owner(request))
    pages = max(1, math.ceil(counts[place.view] / MEMES_PER_PAGE))
    page = min(max(page, 1), pages)
    return site.page(
        request,
        "queue.html",
        place=place,
        sorts=orders(site.queue.runner.model),
        counts=counts,
        memes=place.listing.page((page - 1) * MEMES_PER_PAGE, MEMES_PER_PAGE),
        page=page,
        pages=pages,
        decided=just_decided(request, decided),
    )


@router.get("/next")
def open_next(request: Request) -> Response:
    return redirect(request, Place.of(request).next_address(request, None))


@router.get("/queue.csv")
def download(request: Request) -> Response:
    chunks = csv_chunks(Place.of(request), site_of(request).queue.runner.model)
    headers = {"Content-Disposition": 'attachment; filename="queue.csv"'}
    return StreamingResponse(chunks, media_type="text/csv", headers=headers)


@router.post("/memes")
async def add_memes(request: Request) -> Response:
    """One meme is opened at once."""
    site, ids = site_of(request), []
    async with request.form(max_files=FILES_PER_REQUEST, max_fields=8) as form:
        files = [file for file in form.getlist("files") if isinstance(file, UploadFile) and file.filename]
        for file in files:
            meme = Meme(image=await file.read(MAX_BYTES + 1), id=file.filename)
            if (file.size or 0) > MAX_BYTES:
                meme = Meme(id=file.filename, error=f"The file is over the limit of {MAX_BYTES >> 20} MiB.")
            ids.append(await run_in_threadpool(site.queue.add, meme, site.owner(request)))
        if text := str(form.get("text", "")).strip():
            meme = Meme(text, caption=str(form.get("caption", "")).strip() or None)
            ids.append(await run_in_threadpool(site.queue.add, meme, site.owner(request)))
    if not ids:
        raise UserError("Expected pictures or a text to add, but found neither.")
    return redirect(request, f"memes/{ids[0]}" if len(ids) == 1 else "")
