"""Acting on a meme: deciding it, correcting it, removing it, and undoing a decision."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.store import decisions, memes
from hateful_memes.app.store.memes import Labels, StoredMeme
from hateful_memes.app.web.place import Place
from hateful_memes.app.web.replies import redirect
from hateful_memes.app.web.site import site_of
from hateful_memes.models.errors import UserError

router = APIRouter(include_in_schema=False)


class Change(BaseModel):
    """`labels` are those that are ticked, and `none` the tasks where no label applies."""

    action: Literal["yes", "no", "labels", "correct"]
    revision: str
    text: str = ""
    caption: str = ""
    labels: list[str] = []
    none: list[str] = []


@router.post("/memes/{id_}")
def change_meme(request: Request, id_: int, change: Annotated[Change, Form()]) -> Response:
    site, place = site_of(request), Place.of(request)
    meme, model = site.meme(request, id_), site.queue.runner.model
    labels = None if change.action == "correct" else _labels(model, change)
    caption = change.caption.strip() or None if model.classify.processor.reads_caption else meme.caption
    changed = site.queue.change(id_, change.revision, change.text.replace("\r\n", "\n").strip(), caption, labels)
    if labels is None:
        return redirect(request, place.address(f"memes/{id_}"))
    if place.view == "decided":
        return redirect(request, place.address(f"memes/{id_}", decided=changed.decision))
    return redirect(request, place.next_address(request, id_, decided=changed.decision))


@router.post("/memes/{id_}/remove")
def remove_meme(request: Request, id_: int) -> Response:
    site = site_of(request)
    site.queue.remove(site.meme(request, id_).id)
    return redirect(request, Place.of(request).address())


@router.post("/decisions/{id_}/undo")
def undo_decision(request: Request, id_: int) -> Response:
    site = site_of(request)
    if (decision := _find(request, id_)) is None:
        raise HTTPException(404, "There is no such decision.")
    site.queue.undo(decision[0])
    return redirect(request, Place.of(request).address(f"memes/{decision[1].id}"))


def just_decided(request: Request, id_: int) -> StoredMeme | None:
    """The meme to confirm on the next page, if this decision on it is in force."""
    found = _find(request, id_)
    return found[1] if found and found[1].decision == id_ else None


def _find(request: Request, id_: int) -> tuple[decisions.Decision, StoredMeme] | None:
    site = site_of(request)
    decision = decisions.find(site.queue.store, id_) if 0 < id_ < 2**63 else None
    meme = memes.find(site.queue.store, decision.meme) if decision else None
    return (decision, meme) if decision and meme and meme.owner == site.owner(request) else None


def _labels(model: ServedModel, change: Change) -> Labels:
    """A task in which nothing is ticked stays undecided."""
    if unknown := set(change.labels) - set(model.labels):
        raise UserError(f"Expected labels that the model has, but found {sorted(unknown)}. Reload the page.")
    labels: Labels = {}
    for task, columns in model.columns.items():
        ticked = [
            label for label, name in zip(task.labels, model.labels[columns], strict=True) if name in change.labels
        ]
        if task == model.main:
            labels[task.name] = list(task.labels) if change.action == "yes" else []
        elif change.action == "no" and not model.main:
            labels[task.name] = []
        elif ticked or task.name in change.none:
            labels[task.name] = ticked
    if not labels:
        raise UserError("Expected at least one label to be ticked, but found none. Nothing was saved.")
    return labels
