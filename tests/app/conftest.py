import shutil
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import hateful_memes


@contextmanager
def running(folder, allow_edits):
    import uvicorn

    from hateful_memes.app.server import build_app

    classify = hateful_memes.pipeline(folder, precision="fp32")
    app = build_app(classify, allow_edits, ["127.0.0.1"])
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:  # Requests wait on it until the server is up.
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", folder=folder, classify=classify)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def uploads(tmp_path_factory):
    pytest.importorskip("gradio", reason="the app extra is not installed")
    folder = tmp_path_factory.mktemp("uploads")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(folder))
        yield folder


@pytest.fixture(scope="module")
def app(uploads, checkpoint):
    with running(checkpoint("fusion"), allow_edits=False) as served:
        yield served


@pytest.fixture(scope="module")
def editable_app(uploads, checkpoint, tmp_path_factory):
    """Its first label is renamed to markup."""
    folder = shutil.copytree(checkpoint("fusion"), tmp_path_factory.mktemp("editable") / "fusion")
    config, label = folder / "config.json", "<u>**picnic**</u>"
    config.write_text(config.read_text().replace('"picnic"', f'"{label}"'))
    with running(folder, allow_edits=True) as served:
        served.label = label
        yield served
