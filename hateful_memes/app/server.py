"""The web server: the page at `/`, and scores for programs at `/score`."""

import ipaddress
import logging
import os
import socket
from typing import Any

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse

from hateful_memes.app.desk import Desk
from hateful_memes.app.guard import Guard, refusal
from hateful_memes.app.page import build_page
from hateful_memes.inference.loading import pipeline
from hateful_memes.memory.edits import editable_checkpoint
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import MAX_BYTES
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.rendering import render
from hateful_memes.systems.settings import public_name

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"


def serve(
    model: str | os.PathLike[str], *, host: str = LOOPBACK, port: int = 7860, allow_edits: bool = False, **options: Any
) -> None:
    """Run the app until it is interrupted. `options` are those of `pipeline`, and port 0 is any free one.

    With `allow_edits`, every visitor can add memes to the memory in the checkpoint's folder.
    """
    if allow_edits:
        editable_checkpoint(model)
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        local = ipaddress.ip_address(address).is_loopback
        shown = f"[{host}]" if ":" in host else host
        # Another site's name can be made to point at loopback, and its pages would then count as this app's own.
        app = build_app(pipeline(model, **options), allow_edits, ["localhost", LOOPBACK, shown] if local else None)
        if not local:
            can = "use the model and edit its memory" if allow_edits else "use the model"
            log.warning("The app has no login: anyone who can reach this machine can %s.", can)
        print(f"http://{shown}:{port}", flush=True)
        log.info("Open that address in a browser. Ctrl+C stops the app.")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])


def build_app(classify: MemeClassificationPipeline, allow_edits: bool, hosts: list[str] | None = None) -> FastAPI:
    """The ASGI application. With `hosts`, it answers only requests that call it by one of those names."""
    desk, app = Desk(classify), FastAPI(openapi_url=None)

    @app.post("/score")
    async def score(request: Request) -> JSONResponse:
        try:
            row = await run_in_threadpool(desk.row, await _posted_meme(request))
        except UserError as error:
            return refusal(422, str(error))
        return JSONResponse(row, 422 if "error" in row else 200)

    app.add_middleware(Guard)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    theme = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    theme.set(block_info_text_color="*neutral_500", button_primary_background_fill="*primary_600")
    return gr.mount_gradio_app(
        app,
        build_page(desk, public_name(classify.model.name_or_path), allow_edits),
        "/",
        theme=theme,
        css=render("app.css"),
        max_file_size=MAX_BYTES,
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
    )


async def _posted_meme(request: Request) -> Meme:
    async with request.form(max_files=3) as form:
        image, text, caption = (form.get(name) for name in ("image", "text", "caption"))
        if isinstance(image, str):
            raise UserError("Expected image to be an uploaded file, but found text. With curl: -F image=@meme.png")
        if isinstance(text, UploadFile) or isinstance(caption, UploadFile):
            raise UserError("Expected text and caption as plain fields, but found a file. With curl: --form-string")
        if image is None and text is None:
            raise UserError(
                "Expected a form with image, text or both, but found neither. With curl: -F image=@meme.png"
            )
        if image is None:
            return Meme(text, caption=caption, id=1)
        return Meme(text, await image.read(), caption, id=image.filename)


def _listen(host: str, port: int) -> socket.socket:
    """The port is taken first, so that a mistake shows before the model has loaded."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port.") from error
