"""Who gets in, and what they see."""

import socket

import pytest

import hateful_memes
from tests.app.running import Moderator, as_inputs, picture, running

ROUTES = ["/", "/memes/1", "/memes/1/picture", "/memes/1/reasons", "/queue.csv", "/metrics", "/openapi.json", "/model"]


@pytest.fixture(scope="module")
def guarded(model, test_memes):
    with running(model, as_inputs(test_memes[:1]), token="open sesame") as served:
        yield served


@pytest.fixture(scope="module")
def training_texts(model):
    return [entry["text"] for entry in hateful_memes.list_memory(model, training=True)]


def test_everything_but_health_needs_the_token(guarded):
    with Moderator(guarded.url) as client:
        assert client.get("/health").status_code == 200
        for headers in {}, {"Authorization": "Bearer wrong"}, {"Accept": "text/html"}:
            assert {client.get(route, headers=headers).status_code for route in ROUTES} == {401}
            assert {client.post(route, headers=headers).status_code for route in ("/score", "/memes")} == {401}
        assert {client.get(route, headers={"Authorization": "Bearer open sesame"}).status_code for route in ROUTES} == {
            200
        }


def test_logging_in_leads_back_to_the_page_and_nowhere_else(guarded):
    with Moderator(guarded.url) as client:
        assert client.post("/login", data={"token": "wr\xf6ng"}).status_code == 401
        away = client.post("/login", data={"token": "open sesame", "then": "//localhost/"}, follow_redirects=False)
        assert away.next_request.url.netloc == client.base_url.netloc
        assert (
            client.post("/login", data={"token": "open sesame", "then": "memes/1"}).raise_for_status().url.path
            == "/memes/1"
        )
        assert client.post("/logout").status_code == 401


def test_other_sites_are_refused(app):
    assert app.client.post("/score", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert app.client.get("/", headers={"Host": "other.invalid"}).status_code == 400


def test_off_loopback_nobody_sees_a_training_text_or_anothers_meme(model, test_memes, training_texts):
    meme = test_memes[0]
    with running(model, hosts=None) as served, Moderator(served.url) as other:
        before = other.score(meme).json()
        served.client.upload(("mine.png", picture(meme)))
        reasons = served.client.get("/memes/1/reasons").text
        assert "from the picture" in reasons
        assert not any(text in reasons for text in training_texts)
        served.client.act(1, "no")
        assert other.score(meme).json() == before
        assert {other.get(route).status_code for route in ROUTES[1:4]} | {
            other.post("/decisions/1/undo").status_code
        } == {404}
        assert (
            "mine.png"
            not in other.get("/", params={"view": "decided", "decided": 1}).text + other.get("/queue.csv").text
        )
        assert other.upload(("theirs.png", picture(meme))).url.path == "/memes/2"


def test_on_loopback_training_texts_show_unless_a_proxy_asks(stocked, training_texts):
    direct, proxied = (stocked.client.get("/memes/1/reasons", headers=each).text for each in ({}, {"Via": "1.1 proxy"}))
    assert [any(text in page for text in training_texts) for page in (direct, proxied)] == [True, False]


def test_a_proxy_that_adds_no_header_is_known_by_its_protocol(stocked, training_texts):
    with socket.create_connection(("127.0.0.1", stocked.port), timeout=60) as connection:
        connection.sendall(b"GET /memes/1/reasons HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        with connection.makefile(encoding="utf-8") as reply:
            page = reply.read()
    assert (page.split()[1], any(text in page for text in training_texts)) == ("200", False)


def test_an_upload_is_never_served_back(stocked, test_memes):
    response = stocked.client.get("/memes/1/picture")
    assert (response.headers["Content-Type"], response.content[:2]) == ("image/jpeg", b"\xff\xd8")
    assert stocked.client.get(f"/{stocked.meme(1).picture}").status_code == 404
