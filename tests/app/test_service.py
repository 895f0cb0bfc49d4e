"""The routes for programs."""

import base64
import json
import re
import shlex
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hateful_memes.app.store import memes
from hateful_memes.app.web import limits
from hateful_memes.models import pipeline
from hateful_memes.models.ocr import Reading
from tests.app.running import picture, running, wait_until

DOCS = (Path(__file__).parents[2] / "docs" / "service.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def moderate(served, given, key="unused"):
    with openai.OpenAI(base_url=f"{served.url}/v1", api_key=key, max_retries=0) as client:
        return client.moderations.create(model="omni-moderation-latest", input=given).results


def image_part(meme):
    url = f"data:image/png;base64,{base64.b64encode(picture(meme)).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def reads(monkeypatch, text, unread=False):
    monkeypatch.setattr(pipeline, "read_picture", lambda *_: Reading(text, unread))


def metric(served, name, **labels):
    samples = [
        each for family in text_string_to_metric_families(served.client.get("/metrics").text) for each in family.samples
    ]
    return sum(
        each.value for each in samples if each.name == f"hateful_memes_{name}" and labels.items() <= each.labels.items()
    )


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_documented_curl_line_gives_the_row_of_predict(app, model, test_memes, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(test_memes[0]["image"], "meme.png")
    line = re.search(r"^curl .*", DOCS, re.MULTILINE)[0].replace("http://127.0.0.1:7860", app.url)
    row = json.loads(subprocess.run(shlex.split(line), capture_output=True, check=True).stdout)
    (expected,) = command("predict", model, "meme.png", "--text", "we love cake", "--precision", "fp32").rows
    assert row == {key: pytest.approx(value, abs=1e-5) if "pred_" in key else value for key, value in expected.items()}


def test_the_documented_client_runs(app, test_memes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(test_memes[0]["image"], "meme.png")
    exec(re.search(r"```python\n(.*?)```", DOCS, re.DOTALL)[1].replace("http://127.0.0.1:7860", app.url), names := {})
    assert names["result"].prediction["text"] == test_memes[0]["text"]


@pytest.mark.parametrize("fields", [{}, {"text": ""}, {"text": " \n"}])
def test_missing_or_blank_text_is_read(app, test_memes, fields, monkeypatch):
    reads(monkeypatch, "we love cake")
    assert (
        app.client.post("/score", files={"image": picture(test_memes[0])}, data=fields).json()["text"] == "we love cake"
    )


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({}, "found neither"),
        ({"json": {"text": "cake"}}, "found neither"),
        ({"data": {"image": "meme.png"}}, "uploaded file"),
        ({"data": {"text": "cake"}}, "needs an image"),
        ({"data": {"text": ["cake", "soup"]}}, "one text, but found 2"),
        ({"files": {"image": b"<html>"}}, "a web page"),
        ({"files": {"text": b"cake"}}, "plain fields"),
        ({"files": [("image", b"one"), ("image", b"two")]}, "one image, but found 2"),
        ({"files": {"image": b"one", "image2": b"two"}}, "one in 'image2'"),
    ],
)
def test_a_bad_request_is_told_why(app, request_, message):
    response = app.client.post("/score", **request_)
    assert (response.status_code, message in response.json()["error"]) == (422, True)


@pytest.mark.parametrize("body", [bytes(2000), iter([b"text=", b"a" * 2000])], ids=["declared", "chunked"])
def test_a_large_request_is_refused(app, body, monkeypatch):
    monkeypatch.setitem(limits.BODY_LIMITS, "/score", 1000)
    response = app.client.post("/score", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert (response.status_code, "error" in response.json()) == (413, True)


def test_waiting_requests_share_a_batch_and_too_many_are_refused(app, test_memes, monkeypatch):
    monkeypatch.setattr(limits, "MOST_REQUESTS", 6)
    runner, batches = app.queue.runner, metric(app, "batches_total")
    with ThreadPoolExecutor(6) as pool:
        with runner.changing():
            together = pool.map(app.client.score, test_memes[:6])
            wait_until(lambda: len(runner._waiting) == 6)
            refused = app.client.score(test_memes[0])
            assert app.client.get("/health").json()["status"] == "ok"
        scores = [response.json()["pred_theme"] for response in together]
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert (metric(app, "batches_total") - batches, metric(app, "requests_total", status="429")) == (1, 1)
    assert scores == [pytest.approx(app.client.score(meme).json()["pred_theme"], abs=1e-5) for meme in test_memes[:6]]


def test_a_fault_costs_one_meme_and_its_text_is_not_logged(app, test_memes, monkeypatch, caplog):
    windows, secret = app.classify.processor.windows, test_memes[0]["text"]

    def failing(text, *rest):
        if text == secret:
            raise RuntimeError(text)
        return windows(text, *rest)

    monkeypatch.setattr(app.classify.processor, "windows", failing)
    with ThreadPoolExecutor(3) as pool, app.queue.runner.changing():
        responses = pool.map(app.client.score, test_memes[:3])
        wait_until(lambda: len(app.queue.runner._waiting) == 3)
    assert [response.status_code for response in responses] == [500, 200, 200]
    assert ("RuntimeError" in caplog.text, secret in caplog.text) == (True, False)


def test_a_stalled_upload_loses_its_place(app, monkeypatch):
    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", app.port), timeout=60) as connection:
        headers = "Host: localhost\r\nContent-Length: 99\r\nContent-Type: application/x-www-form-urlencoded"
        connection.sendall(f"POST /score HTTP/1.1\r\n{headers}\r\n\r\ntext=".encode())
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize(
    ("route", "kind"), [("/score", "multipart/form-data; boundary=x"), ("/v1/moderations", "application/json")]
)
def test_a_garbled_body_is_a_bad_request(app, route, kind, caplog):
    response = app.client.post(route, content=b"--x\r\ncake\xff\r\n\r\n", headers={"Content-Type": kind})
    assert (response.status_code, "error" in response.json(), "cake" in caplog.text) == (400, True, False)


def test_health_and_the_schema(app):
    health = app.client.get("/health").json()
    assert (health["model"], health["system"], health["labels"][0]) == ("moderator", "fusion", "hateful")
    assert app.client.get("/openapi.json").json()["paths"].keys() == {
        "/score",
        "/v1/moderations",
        "/health",
        "/metrics",
    }


def test_a_post_is_scored_with_and_without_the_sent_text(app, test_memes, monkeypatch):
    reads(monkeypatch, "we love cake")
    meme = test_memes[0]
    (result,) = moderate(
        app, [{"type": "text", "text": "time for"}, image_part(meme), {"type": "text", "text": "jazz"}]
    )
    views = app.classify([{**meme, "text": text} for text in ("we love cake", "we love cake time for jazz")])
    highest = {each[0]["label"]: max(entry["score"] for entry in each) for each in zip(*views, strict=True)}
    assert result.category_scores.hate == pytest.approx(highest["hateful"], abs=1e-5)
    assert result.prediction["pred_theme"] == pytest.approx(
        {name: highest[name] for name in result.prediction["pred_theme"]}, abs=1e-5
    )
    assert (result.flagged, result.categories.hate, result.prediction["text"]) == (True, True, "we love cake")
    assert (result.categories.violence, result.category_scores.self_harm) == (None, None)


def test_every_picture_of_a_post_counts(app, test_memes, monkeypatch):
    reads(monkeypatch, "we love cake")
    alone = [moderate(app, [image_part(meme)])[0].category_scores.hate for meme in test_memes[:3]]
    (together,) = moderate(app, [image_part(meme) for meme in test_memes[:3]])
    assert together.category_scores.hate == pytest.approx(max(alone), abs=1e-5)


def test_no_address_is_opened(app):
    with socket.create_server(("127.0.0.1", 0)) as other:
        for url in f"http://127.0.0.1:{other.getsockname()[1]}/meme.png", "meme.png", "data:image/png;base64,?":
            with pytest.raises(openai.BadRequestError, match="data:"):
                moderate(app, [{"type": "image_url", "image_url": {"url": url}}])
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.mark.parametrize(
    "given", [[], ["cake"] * 65, 7, [{"type": "audio"}], "a text, for a model that needs a picture"]
)
def test_input_that_cannot_be_scored_is_a_bad_request(app, given):
    with pytest.raises(openai.BadRequestError):
        moderate(app, given)


def test_texts_get_a_result_each_and_a_decision_reaches_a_model_without_memory(checkpoint, tmp_path):
    texts = ["we love cake", "time for jazz"]
    with running(checkpoint("txtbert"), store=tmp_path / "store", token="secret") as served:
        with pytest.raises(openai.AuthenticationError):
            moderate(served, texts)
        served.client.headers["Authorization"] = "Bearer secret"
        results = moderate(served, texts, "secret")
        expected = [served.classify({"text": text})[0]["score"] for text in texts]
        assert [each.prediction["pred_picnic"]["picnic"] for each in results] == pytest.approx(expected, abs=1e-5)
        assert results[0].category_scores.hate is None
        half_an_emoji = {"content": rb'{"input": "cake \ud83d"}', "headers": {"Content-Type": "application/json"}}
        assert served.client.post("/v1/moderations", **half_an_emoji).status_code == 200

        id_ = served.client.post("/memes", data={"text": texts[0]}).url.path.rpartition("/")[2]
        served.client.act(id_, "yes")
        decided, other = moderate(served, texts, "secret")
        assert (decided.flagged, decided.prediction["pred_picnic"]["picnic"]) == (True, 1)
        assert ("match" in decided.prediction, "match" in other.prediction) == (True, False)


def test_what_is_flagged_is_queued_and_decisions_come_back(stocked, test_memes, monkeypatch):
    meme = test_memes[5]
    reads(monkeypatch, meme["text"])
    assert moderate(stocked, [image_part(meme)])[0].flagged
    assert (stocked.meme(5).text, stocked.meme(6)) == (meme["text"], None)
    stocked.client.act(5, "no")
    (cleared,) = moderate(stocked, [image_part(meme)])
    assert (cleared.flagged, "match" in cleared.prediction, stocked.meme(6)) == (False, True, None)
    assert moderate(stocked, [image_part(meme), {"type": "text", "text": "and a little opera"}])[0].flagged
    assert stocked.meme(6).text == f"{meme['text']}\nand a little opera"
    stocked.client.act(6, "no")
    assert not moderate(stocked, [image_part(meme), {"type": "text", "text": "and a little opera"}])[0].flagged
    stocked.client.act(6, "yes")
    assert not moderate(stocked, [image_part(meme)])[0].flagged


def test_an_unread_meme_is_flagged_and_shown_to_a_person(stocked, test_memes, monkeypatch):
    reads(monkeypatch, "", unread=True)
    monkeypatch.setattr(stocked.queue.runner.model, "thresholds", [1.0] * 7)
    (result,) = moderate(stocked, [image_part(test_memes[5])])
    assert (result.flagged, result.categories.hate, result.prediction["unread"]) == (True, False, True)
    stocked.settle()
    assert stocked.client.listed(view="unread") == [5]
    stocked.client.act(5, "correct", text="we love cake")
    assert (stocked.client.listed(view="unread"), 5 in stocked.client.listed()) == ([], True)


def test_a_decision_on_an_unread_meme_counts_for_that_very_file(stocked, test_memes, monkeypatch):
    reads(monkeypatch, "", unread=True)
    decided, other = ([image_part(meme)] for meme in test_memes[5:7])
    assert moderate(stocked, decided)[0].flagged
    stocked.client.act(5, "no")
    assert [moderate(stocked, post)[0].flagged for post in (decided, other)] == [False, True]
    stocked.client.undo(5)
    assert moderate(stocked, decided)[0].prediction["unread"]


def test_a_full_disk_is_not_blamed_on_a_flagged_meme(stocked, test_memes, monkeypatch):
    monkeypatch.setattr(memes, "RESERVED_BYTES", 2**80)
    assert stocked.client.score(test_memes[5]).status_code == 507


def test_the_documented_space_asks_for_the_port_that_spaces_use(checkpoint, monkeypatch):
    from hateful_memes.app import server

    asked = []
    monkeypatch.setattr(server, "_listen", lambda *where: asked.append(where) or socket.create_server(("127.0.0.1", 0)))
    monkeypatch.setattr(server.Server, "run", lambda *_: None)
    code = re.search(r"```python\n(# app\.py.*?)```", DOCS, re.DOTALL)[1]
    exec(code.replace('"you/your-model"', repr(str(checkpoint("txtbert")))), {})
    assert asked == [("0.0.0.0", 7860)]
