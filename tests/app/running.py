"""The app on a free port of loopback, in a thread or as a command, and a moderator who uses it without a browser."""

import html
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from hateful_memes.app.server import Server, open_app
from hateful_memes.app.store import memes, scores
from hateful_memes.models.meme import Meme

PATIENCE = 180  # Seconds, for a busy machine.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def picture(meme):
    return Path(meme["image"]).read_bytes()


def as_inputs(given):
    """With their texts, so that no time goes on OCR."""
    return [Meme(meme["text"], meme["image"], id=Path(meme["image"]).name) for meme in given]


class Moderator(httpx.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=PATIENCE, trust_env=False, follow_redirects=True, **options)

    def form(self, id_):
        """The fields of a meme's page, as a browser would send them."""
        page = self.get(f"/memes/{id_}").raise_for_status().text
        text = re.search(r"<textarea[^>]*>\n(.*?)</textarea>", page, re.DOTALL)[1]
        return {"revision": re.search(r'name="revision" value="(\w+)"', page)[1], "text": html.unescape(text)}

    def act(self, id_, action, **fields):
        return self.post(f"/memes/{id_}", data={**self.form(id_), "action": action, **fields}).raise_for_status()

    def undo(self, id_):
        address = re.search(r"decisions/\d+/undo", self.get(f"/memes/{id_}").text)[0]
        return self.post(address).raise_for_status()

    def listed(self, **query):
        page = self.get("/", params=query).raise_for_status().text
        return [int(id_) for id_ in re.findall(r'<li><a href="memes/(\d+)', page)]

    def upload(self, *files):
        return self.post("/memes", files=[("files", file) for file in files]).raise_for_status()

    def score(self, meme, **fields):
        return self.post("/score", files={"image": picture(meme)}, data={"text": meme["text"], **fields})


class Running:
    def __init__(self, app, port):
        self.port, self.url, self.queue = port, f"http://127.0.0.1:{port}", app.state.site.queue
        self.store, self.client = self.queue.store, Moderator(self.url)

    @property
    def classify(self):
        return self.queue.runner.model.classify

    def settle(self):
        wait_until(lambda: not self.queue.background.reading and not scores.unscored(self.store, 1))

    def meme(self, id_):
        return memes.find(self.store, id_)


@contextmanager
def running(model, inputs=None, port=0, **options):
    options = {"hosts": ["127.0.0.1", "localhost"], "precision": "fp32", **options}
    with open_app(model, inputs, **options) as app, socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server, served = Server(app), Running(app, listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            served.settle()
            yield served
        finally:
            served.client.close()
            server.should_exit = True
            thread.join()


@contextmanager
def launched(*arguments, **options):
    """The command's process, and a client for the address that it printed."""
    command = [sys.executable, "-m", "hateful_memes", "app", *map(str, arguments), "--port", "0", "--precision", "fp32"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:"), process.stderr.read()
            with Moderator(url) as client:
                yield process, client
        finally:
            process.kill()
