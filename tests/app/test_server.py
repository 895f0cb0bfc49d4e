import csv
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

pytest.importorskip("gradio", reason="the app extra is not installed")

import hateful_memes
from hateful_memes.app import guard, ranking, server
from hateful_memes.app.desk import Desk
from hateful_memes.explanations.verdict import Verdict
from hateful_memes.models.meme import Meme
from tests.passes import count_passes

DOCS = (Path(__file__).parents[2] / "docs" / "app.md").read_text(encoding="utf-8")


@pytest.fixture
def client(app):
    with httpx.Client(base_url=app.url, timeout=120, trust_env=False) as client:
        yield client


def functions_of(url):
    config = httpx.get(f"{url}/config", timeout=120, trust_env=False).json()
    assert config["analytics_enabled"] is False
    return {each["api_name"]: each["id"] for each in config["dependencies"]}


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_documented_curl_line_gives_the_row_of_predict(app, test_memes, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copy(test_memes[0]["image"], "meme.png")
    line = re.search(r"^curl .*", DOCS, re.MULTILINE)[0].replace("http://127.0.0.1:7860", app.url)
    row = json.loads(subprocess.run(shlex.split(line), capture_output=True, check=True).stdout)
    (expected,) = command("predict", app.folder, "meme.png", "--text", "we love cake", "--precision", "fp32").rows
    assert row == {key: pytest.approx(value, abs=1e-5) if "pred_" in key else value for key, value in expected.items()}


def test_missing_text_is_read_and_empty_text_is_not(client, test_memes):
    files = {"image": Path(test_memes[0]["image"]).read_bytes()}
    assert client.post("/score", files=files).json()["text"] == test_memes[0]["text"]
    assert "text" not in client.post("/score", files=files, data={"text": ""}).json()


def test_requests_at_once_get_their_own_scores(client, test_memes):
    def post(meme):
        return client.post("/score", files={"image": Path(meme["image"]).read_bytes()}, data={"text": meme["text"]})

    with ThreadPoolExecutor(6) as pool:
        together = [response.json()["pred_theme"] for response in pool.map(post, test_memes)]
    assert together == [pytest.approx(post(meme).json()["pred_theme"], abs=1e-5) for meme in test_memes]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({}, "found neither"),
        ({"json": {"text": "cake"}}, "found neither"),
        ({"data": {"image": "meme.png"}}, "uploaded file"),
        ({"data": {"text": "cake"}}, "needs an image"),
        ({"files": {"image": b"<html>"}}, "a web page"),
        ({"files": {"text": b"cake"}}, "plain fields"),
    ],
)
def test_a_bad_request_is_told_why(client, request_, message):
    response = client.post("/score", **request_)
    assert response.status_code == 422
    assert message in response.json()["error"]


def test_no_path_or_address_that_a_visitor_names_is_opened(app, client, test_memes):
    def drop(path):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        event = {"data": [file, ""], "fn_index": functions_of(app.url)["read"], "session_hash": "visitor"}
        return client.post("/gradio_api/queue/join", json=event).status_code

    (uploaded,) = client.post("/gradio_api/upload", files={"files": b"a file"}).json()
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"http://127.0.0.1:{other.getsockname()[1]}/meme.png"
        for named in test_memes[0]["image"], f"{uploaded}/../../../meme.png", address:
            assert drop(named) == 400
            assert client.get(f"/gradio_api/file={named}").status_code == 404
        assert client.get(f"/gradio_api/proxy={address}").status_code == 404
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert drop(uploaded) == 200


@pytest.mark.parametrize("path", ["/score", "/gradio_api/upload"])
def test_large_uploads_are_refused(client, path, monkeypatch):
    monkeypatch.setitem(guard._UPLOADS, path, 1000)
    assert client.post(path, files={"files": bytes(2000)}).status_code == 413


def test_other_sites_are_refused(client):
    assert client.post("/score", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert client.get("/", headers={"Host": "other.invalid"}).status_code == 400


def test_edits_exist_only_when_allowed(app, editable_app):
    assert {"remember", "forget"} <= functions_of(editable_app.url).keys()
    assert not {"remember", "forget"} & functions_of(app.url).keys()


def test_an_edit_between_scores_and_reasons_shows_in_both(editable_app, test_memes):
    desk, meme = Desk(editable_app.classify), Meme("we love cake", test_memes[0]["image"])
    steps = desk.review(meme, "leafy")
    assert next(steps).score < 0.99
    added = desk.remember(meme, ["leafy"])
    found = next(steps)
    assert (found.score > 0.99, found.neighbours[0].id, found.neighbours[0].added) == (True, added, True)


def test_the_scores_come_after_one_pass_of_each_encoder(checkpoint, test_memes):
    classify = hateful_memes.pipeline(checkpoint("fusion"), precision="fp32")
    passes, steps = count_passes(classify.model), Desk(classify).review(Meme("cake", test_memes[0]["image"]), None)
    first = next(steps)
    assert list(passes.values()) == [1, 1, 1]
    assert next(steps).scores == first.scores
    assert sorted(passes.values())[:2] == [2, 2]
    assert max(passes.values()) <= 34


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1+1", '\r\n=1,"2"'])
def test_formulas_stay_text_in_csv(text):
    verdict = Verdict(text, text=text, label=text, scores={text: 0.75}, thresholds={text: 0.5})
    header, row = csv.reader(ranking.as_csv([verdict], [text]).splitlines(keepends=True))
    assert row == [f"'{text}", "0.75", f"'{text}", f"'{text}", f"'{text}", "", "0.75"]
    assert header[-1] == f"score_{text}"


def test_the_command_listens_on_loopback(uploads, checkpoint, command, monkeypatch):
    bound = []
    monkeypatch.setattr(server.uvicorn.Server, "run", lambda _, sockets: bound.extend(sockets[0].getsockname()))
    outcome = command("app", checkpoint("txtbert"), "--port", 0)
    assert (outcome.status, bound[0], outcome.out) == (0, "127.0.0.1", f"http://127.0.0.1:{bound[1]}\n")


def test_the_documented_space_asks_for_the_port_that_spaces_use(uploads, checkpoint, monkeypatch):
    asked = []
    monkeypatch.setattr(server, "_listen", lambda *where: asked.append(where) or socket.create_server(("127.0.0.1", 0)))
    monkeypatch.setattr(server.uvicorn.Server, "run", lambda *_: None)
    code = re.search(r"```python\n(# app\.py.*?)```", DOCS, re.DOTALL)[1]
    exec(code.replace('"you/your-model"', repr(str(checkpoint("txtbert")))), {})
    assert asked == [("0.0.0.0", 7860)]


def test_mistakes_stop_the_command(checkpoint, command):
    refused = command("app", checkpoint("txtbert"), "--allow-edits")
    assert (refused.status, "memory can be edited" in refused.err) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = command("app", checkpoint("txtbert"), "--port", taken.getsockname()[1])
    assert (refused.status, "--port" in refused.err) == (2, True)


def test_the_missing_extra_prints_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    for name in "hateful_memes.app", "hateful_memes.app.server":
        monkeypatch.delitem(sys.modules, name)
    outcome = command("app", "any-model")
    assert (outcome.status, 'pip install ".[app]"' in outcome.err) == (2, True)
