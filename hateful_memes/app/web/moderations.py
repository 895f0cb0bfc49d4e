"""`/v1/moderations`: OpenAI's moderation request and reply, so that its clients work with another `base_url`."""

import base64
import uuid
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.web.service import REFUSALS, note_outcome, open_meme, score_opened
from hateful_memes.app.web.site import Site, site_of
from hateful_memes.inference.predict import as_row
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import Prediction

router = APIRouter()

MOST_INPUTS = 64
MOST_IMAGES = 8
CATEGORIES = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent"),
    *("self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors"),
    *("violence", "violence/graphic"),
)


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ImageUrl(BaseModel):
    url: str = Field(description="A `data:` URL in base64. No other URL is opened.")


class ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: ImageUrl


Part = Annotated[TextPart | ImagePart, Field(discriminator="type")]
_SIZE = Field(min_length=1, max_length=MOST_INPUTS)


class ModerationRequest(BaseModel):
    input: str | Annotated[list[str], _SIZE] | Annotated[list[Part], _SIZE] = Field(
        description="A text, several texts, or the parts of one post."
    )
    model: str | None = Field(None, description="Ignored, since the server has one model.")


class Moderation(BaseModel):
    flagged: bool
    categories: dict[str, bool | None]
    category_scores: dict[str, float | None]
    category_applied_input_types: dict[str, list[str]]
    prediction: dict[str, Any] = Field(description="The row that `hateful-memes predict` writes.")


class ModerationReply(BaseModel):
    id: str
    model: str
    results: list[Moderation]


@router.post("/v1/moderations", responses={**REFUSALS, 400: {"description": "The input cannot be scored."}})
async def moderate(request: Request, asked: ModerationRequest) -> ModerationReply:
    """Moderate texts, or one post of texts and pictures. Categories that the model lacks are null."""
    site, id_ = site_of(request), f"modr-{uuid.uuid4().hex}"
    model, given = site.queue.runner.model, [asked.input] if isinstance(asked.input, str) else asked.input
    if texts := [item for item in given if isinstance(item, str)]:
        opened = [await open_meme(site, model, Meme(text, id=id_)) for text in texts]
        posts = [[prediction] for prediction in await score_opened(site, model, opened)]
    else:
        posts = [await _score_post(site, model, given, id_)]
    for views in posts:
        if failed := next((view for view in views if view.meme.error), None):
            await note_outcome(site, model, failed)
            raise UserError(failed.meme.error)
    return ModerationReply(id=id_, model=model.name, results=[await _moderation(site, model, views) for views in posts])


async def _score_post(site: Site, model: ServedModel, parts: list[Any], id_: str) -> list[Prediction]:
    """Each picture with its own words, and again with the sent text after them, which so can hide nothing."""
    text = "\n".join(part.text for part in parts if isinstance(part, TextPart)).strip()
    urls = [part.image_url.url for part in parts if isinstance(part, ImagePart)]
    if len(urls) > MOST_IMAGES:
        raise UserError(f"Expected up to {MOST_IMAGES} images in a post, but found {len(urls)}.")
    given = [Meme(image=_decoded(url), id=id_) for url in urls] or [Meme(text, id=id_)]
    opened = [await open_meme(site, model, meme) for meme in given]
    return await score_opened(site, model, opened + [_with_text(each, text) for each in opened if urls and text])


def _with_text(opened: Any, text: str) -> Any:
    meme = opened.prediction.meme
    both = replace(meme, text=f"{meme.text or ''}\n{text}".strip())
    return replace(opened, prediction=replace(opened.prediction, meme=both, text_was_read=False))


def _decoded(url: str) -> bytes:
    header, _, payload = url.partition(",")
    if not header.lower().startswith("data:") or not header.lower().endswith(";base64"):
        raise UserError("Expected an image as a URL like data:image/png;base64,... No other URL is ever opened.")
    try:
        return base64.b64decode("".join(payload.split()), validate=True)
    except ValueError:
        raise UserError("Expected base64 in an image's data: URL, but found something else.") from None


async def _moderation(site: Site, model: ServedModel, views: list[Prediction]) -> Moderation:
    """Each label has its highest score among the views of a post."""
    highest = np.max([view.probabilities for view in views], axis=0)
    label = model.leading(highest.tolist())
    worst = max(reversed(views), key=lambda view: view.probabilities[label])
    read = [view.meme.text or "" for view in views if view.text_was_read]
    post = replace(worst, probabilities=highest, unread=any(view.unread for view in views), text_was_read=bool(read))
    post.meme = replace(post.meme, text="\n".join(read))
    alarming = [view for view in views if model.needs_review(view)]
    for view in {view.meme.image: view for view in reversed(alarming)}.values() or [worst]:
        await note_outcome(site, model, view, is_post=bool(view.meme.image) and not view.text_was_read)
    row = as_row(model.classify, post)
    hate = {"hate": float(highest[label])} if HATE in model.columns else {}
    kinds = ["text", "image"] if worst.meme.image else ["text"]
    return Moderation(
        flagged=bool(alarming),
        categories={name: hate[name] > model.thresholds[label] if name in hate else None for name in CATEGORIES},
        category_scores={name: hate.get(name) for name in CATEGORIES},
        category_applied_input_types={name: kinds if name in hate else [] for name in CATEGORIES},
        prediction=row,
    )
