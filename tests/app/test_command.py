"""Starting the app, stopping it and killing it."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import hateful_memes
from hateful_memes.app import server
from tests.app.running import as_inputs, launched, running, wait_until
from tests.hub.conftest import hub  # noqa: F401

FORM = b"Host: localhost\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 17\r\n\r\n"


def test_a_confirmed_decision_survives_a_kill(model, test_memes, tmp_path):
    meme, store = test_memes[0], tmp_path / "store"
    with launched(model, meme["image"], "--text", meme["text"], "--store", store) as (process, client):
        wait_until(client.listed)
        client.act(1, "no")
        process.kill()
    with running(model, store=store) as served:
        assert served.client.listed(view="decided") == [1]
        assert served.client.score(meme).json()["labels"]["hate"] == []


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_stopping_finishes_what_was_accepted_and_leaves_nothing(checkpoint, tmp_path, stop, status):
    with launched(checkpoint("txtbert"), env=os.environ | {"TMPDIR": str(tmp_path)}) as (process, client):
        address = "127.0.0.1", client.base_url.port
        with socket.create_connection(address) as aborted, socket.create_connection(address, 60) as accepted:
            for connection in aborted, accepted:
                connection.sendall(b"POST /score HTTP/1.1\r\n" + FORM + b"text=we")
            wait_until(lambda: 'in_progress{route="/score"} 2' in client.get("/metrics").text)
            assert len(list(tmp_path.glob("hateful-memes-*"))) == 1
            aborted.close()
            process.send_signal(stop)
            wait_until(lambda: not is_listening(address))
            process.send_signal(stop)
            accepted.sendall(b"+love+cake")
            assert accepted.recv(12) == b"HTTP/1.1 200"
        out, log = process.communicate()
    assert (process.returncode, out, list(tmp_path.glob("hateful-memes-*"))) == (status, "", [])
    assert ("Traceback" in log, "Unexpected" in log, "cake" in log) == (False, False, False)


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def test_a_model_from_the_hub_learns_in_the_store_alone(model, hub, test_memes, tmp_path):  # noqa: F811
    hateful_memes.push(model, "your-name/memes")
    with running("your-name/memes", as_inputs(test_memes[:1]), store=tmp_path / "store") as served:
        cached = sorted((tmp_path / "hub-cache").rglob("*"))
        assert served.client.get("/health").json()["model"] == "your-name/memes"
        assert "from the picture" in served.client.get("/memes/1/reasons").text
        served.client.act(1, "no")
    with running("your-name/memes", store=tmp_path / "store") as served:
        assert "match" in served.client.score(test_memes[0]).json()
    assert sorted((tmp_path / "hub-cache").rglob("*")) == cached


@pytest.mark.parametrize("arguments", [["--store", "store"], ["--allow-edits"], ["--text", "cake"]])
def test_off_loopback_a_shared_queue_needs_a_token(model, command, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ipaddress.IPv4Address, "is_loopback", False)
    monkeypatch.setattr(server.Server, "run", lambda *_: None)
    refused = command("app", model, "--port", 0, *arguments)
    assert (refused.status, "HATEFUL_MEMES_TOKEN" in refused.err, list(tmp_path.iterdir())) == (2, True, [])
    monkeypatch.setenv("HATEFUL_MEMES_TOKEN", "secret")
    assert command("app", model, "--port", 0, *arguments).status == 0


def test_mistakes_stop_the_command(checkpoint, command, stocked, demo_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["--allow-edits"], "memory can be edited"),
            (["--port", taken.getsockname()[1]], "--port"),
            (["--store", demo_folder], "holds other files"),
            (["--store", stocked.store.folder], "Another run"),
            (["no-such-folder"], "does not exist"),
        ]:
            refused = command("app", checkpoint("txtbert"), "--port", 0, *arguments)
            assert (refused.status, message in refused.err) == (2, True), refused.err


def test_the_missing_extra_prints_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    for name in "hateful_memes.app", "hateful_memes.app.server":
        monkeypatch.delitem(sys.modules, name)
    outcome = command("app", "any-model")
    assert (outcome.status, 'pip install ".[app]"' in outcome.err) == (2, True)


@pytest.mark.parametrize(("store", "more"), [("", []), ("/data/my store", ["--store", "/data/my store"])])
def test_the_start_command_of_the_dockerfile(store, more, tmp_path):
    (tmp_path / "hateful-memes").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "hateful-memes").chmod(0o755)
    start = json.loads((Path(__file__).parents[2] / "Dockerfile").read_text().rpartition("\nCMD ")[2])
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "MODEL": "starter", "STORE": store}
    arguments = subprocess.run(start, env=variables, capture_output=True, text=True, check=True).stdout.splitlines()
    assert arguments == ["app", "starter", "--host", "0.0.0.0", *more]
