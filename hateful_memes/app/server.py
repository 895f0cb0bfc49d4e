"""Starting and stopping the app."""

import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any

import uvicorn
from fastapi import FastAPI

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.review.queue import Queue
from hateful_memes.app.review.refit import Load, Refits, chosen_model
from hateful_memes.app.store.database import open_store
from hateful_memes.app.web.access import TOKEN_VARIABLE
from hateful_memes.app.web.application import build_app
from hateful_memes.app.web.metrics import Metrics
from hateful_memes.app.web.site import Site
from hateful_memes.inference.loading import pipeline
from hateful_memes.memory.edits import editable_checkpoint
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme
from hateful_memes.runtime.devices import chosen_device, on_device

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"

PathName = str | os.PathLike[str]


def serve(
    model: PathName,
    inputs: Iterable[Meme] | None = None,
    *,
    host: str = LOOPBACK,
    port: int = 7860,
    store: PathName | None = None,
    allow_edits: bool = False,
    **options: Any,
) -> None:
    """Run the app until it is interrupted. `options` are those of `pipeline`, and port 0 is any free one.

    `inputs` fill the queue in the background. `store` is the folder that keeps the queue and the decisions. Without
    it, `allow_edits` writes decisions to the memory in the checkpoint's folder.
    """
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    with on_device(options.get("device")), _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        local, shown = ipaddress.ip_address(address).is_loopback, f"[{host}]" if ":" in host else host
        if not local and not token:
            if store is not None or inputs is not None or allow_edits:
                raise UserError(
                    f"On {host}, other machines could see your memes or change the model. "
                    f"Set {TOKEN_VARIABLE} to a long secret, or leave out --store, --allow-edits and INPUT."
                )
            log.warning("Anyone who can reach this machine can use the model. Set %s to stop that.", TOKEN_VARIABLE)
        hosts = ["localhost", LOOPBACK, shown.lower()] if local else None
        with open_app(model, inputs, store=store, allow_edits=allow_edits, token=token, hosts=hosts, **options) as app:
            print(f"http://{shown}:{port}", flush=True)
            log.info("Open that address in a browser. Ctrl+C stops the app.")
            Server(app).run([listener])


@contextmanager
def open_app(
    model: PathName,
    inputs: Iterable[Meme] | None = None,
    *,
    store: PathName | None = None,
    allow_edits: bool = False,
    token: str | None = None,
    hosts: Collection[str] | None = None,
    **options: Any,
) -> Iterator[FastAPI]:
    """The ASGI application, with its store open and its threads running."""
    if allow_edits and store is not None:
        log.warning("With --store, decisions go to the store's own memory, so --allow-edits changes nothing.")
    if edits_checkpoint := allow_edits and store is None:
        editable_checkpoint(model)
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="hateful-memes-")) if store is None else store
        opened = stack.enter_context(open_store(Path(folder).expanduser()))
        options["device"] = chosen_device(options.get("device"))  # Other threads load models too.
        load: Load = partial(pipeline, **options)
        base, shared = ServedModel(load(os.fspath(model))), store is not None or inputs is not None
        served = chosen_model(opened, base, load)
        queue = Queue(opened, served, inputs or (), shared=shared, edits_checkpoint=edits_checkpoint)
        stack.enter_context(closing(queue))
        refits = None if store is None else stack.enter_context(closing(Refits(queue, base, load)))
        del base, served  # Else a model that is switched away from would stay in memory.
        yield build_app(Site(queue, refits, Metrics(queue), has_login=bool(token)), token, hosts)


class Server(uvicorn.Server):
    """It answers what it has accepted before it stops, however often it is told to."""

    def __init__(self, app: FastAPI) -> None:
        super().__init__(uvicorn.Config(app, log_level="error", lifespan="off", ws="none", proxy_headers=False))
        self._interrupted = False

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        super().run(sockets)
        if self._interrupted:
            raise KeyboardInterrupt

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn would raise the signal again, and SIGTERM would then leave the temporary store behind."""
        self.should_exit, self._interrupted = True, sig == signal.SIGINT


def _listen(host: str, port: int) -> socket.socket:
    """The port is taken first, so that a mistake shows before the model has loaded."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each answer's body waits 40 ms for an ACK.
    return listener
