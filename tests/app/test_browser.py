"""The app and the page of explanations, as a person uses them."""

import csv
import io
import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import hateful_memes
from hateful_memes.data.demo import draw_demo_set
from hateful_memes.models.meme import Meme
from tests.app.conftest import edited_copy
from tests.app.running import as_inputs, picture, running, wait_until

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect

PATIENCE = 120_000  # Milliseconds, for a busy machine.
EXPECTED = (200, 204, 303, 401, 409)
MARKUP = "=1+1 <u>cake</u> **soup** ${6*7} {{value}} <img/src=x/onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)):
        pytest.skip("no Chromium or Chrome is on PATH")
    expect.set_options(timeout=PATIENCE)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-background-networking", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A tab that must ask for nothing outside, meet no error and open no dialog."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE)
    own = ("http://127.0.0.1:", "data:", "blob:", "file:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("response", lambda response: response.status in EXPECTED or faults.append(response.url))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: "Content Security Policy" not in message.text or faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert faults == []


def blurred(picture):
    return "blur" in picture.locator("img").first.evaluate("image => getComputedStyle(image).filter")


def files(contents):
    return [{"name": name, "mimeType": "image/png", "buffer": data} for name, data in contents.items()]


def press(page, key):
    """Press a key that opens another page, and wait for it."""
    with page.expect_navigation():
        page.keyboard.press(key)


def shown_id(page):
    return int(re.search(r"/memes/(\d+)", page.url)[1])


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def tall_strip():
    Image.linear_gradient("L").resize((300, 3000)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_from_an_empty_store_by_keyboard_with_reloads_and_a_restart(model, page, test_memes, tmp_path):
    one, two = map(picture, test_memes[:2])
    rows, text = page.locator("#entries li"), page.locator("#text")
    page.on("filechooser", lambda _: None)  # Playwright needs a moment to start catching them, and a key is quicker.
    with running(model, store=tmp_path / "store") as served:
        page.goto(served.url)
        expect(page.get_by_text("The queue is empty")).to_be_visible()
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("a")
        chooser.value.set_files(files({"<u>a.png": one, "x.png": b"<p>", "again.png": one, "b.png": two}))
        expect(page.locator("#alert")).to_contain_text("Added 4 memes")
        page.reload()
        expect(page.locator("#tally")).to_have_text("4 memes, 1 grouped as a copy, 2 flagged and undecided")
        expect(rows).to_have_count(2)
        assert blurred(rows.first)

        press(page, "r")
        first = shown_id(page)
        expect(text).to_have_value(served.meme(first).text)
        assert served.meme(first).text in [meme["text"] for meme in test_memes[:2]]
        assert blurred(page.locator(".canvas"))
        page.keyboard.press("s")
        assert not blurred(page.locator(".canvas"))
        page.keyboard.press("e")
        text.fill(MARKUP)
        page.keyboard.type(" yn")
        press(page, "Control+Enter")
        expect(page.locator(".words mark")).to_contain_text([*MARKUP.split(), "yn"])
        page.keyboard.press("c")
        expect(page.locator(".regions small")).to_have_count(25)
        page.get_by_label("Label to explain").select_option("leafy")
        expect(page.locator("#reasons")).to_contain_text("Why “leafy” scores")
        page.keyboard.press("Escape")

        press(page, "y")
        page.reload()
        expect(page.get_by_role("status")).to_contain_text("is hateful")
        assert (shown_id(page) != first, blurred(page.locator(".canvas"))) == (True, True)
        press(page, "n")
        expect(page.get_by_text("Nothing is left to review")).to_be_visible()
        press(page, "u")
        second = shown_id(page)

    with running(model, store=tmp_path / "store", port=served.port) as served:
        press(page, "n")
        page.get_by_role("link", name="Decided").click()
        expect(rows.locator(".decided")).to_have_text(["Decided: not hateful", "Decided: hateful"])
        assert page.locator("u").count() == 0
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        assert len(list(csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines()))) == 4
        rows.last.click()
        expect(text).to_have_value(f"{MARKUP} yn")
        page.wait_for_load_state()
        press(page, "u")
        assert (served.client.listed(), served.client.listed(view="decided")) == ([first], [second])
        page.goto(f"{served.url}/?view=broken")
        expect(rows).to_contain_text(["not an image"])


def test_hurried_clicks_a_cut_and_a_second_moderator_lose_nothing(stocked, page):
    page.goto(f"{stocked.url}/memes/1")
    with page.expect_navigation():
        page.evaluate("for (const name of ['yes', 'yes', 'no']) document.querySelector(`.choices .${name}`).click()")
    assert [tuple(row) for row in stocked.store.run("SELECT meme, labels FROM decisions")] == [
        (1, json.dumps({"hate": ["hateful"]}))
    ]

    page.go_back()
    expect(page.locator(".verdict")).to_contain_text("Decided: hateful")

    page.goto(f"{stocked.url}/memes/2")
    page.locator("#text").fill("time for soup")
    page.context.set_offline(True)
    page.get_by_role("button", name="Not hateful").click()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.context.set_offline(False)
    with page.expect_navigation():
        page.get_by_role("button", name="Not hateful").click()
    assert (stocked.meme(2).text, stocked.meme(2).labels) == ("time for soup", {"hate": []})

    stocked.client.act(contested := shown_id(page), "yes")
    page.keyboard.press("n")
    expect(page.get_by_role("alert")).to_contain_text("nothing was saved")
    assert stocked.meme(contested).labels == {"hate": ["hateful"]}


def test_a_drop_while_reasons_run_and_every_change_of_order_count(stocked, page, test_memes):
    page.route("**/memes/1/reasons*", lambda _route: None)
    page.goto(f"{stocked.url}/memes/1")
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    page.evaluate(drop, list(picture(test_memes[5])))
    expect(page.locator("#text")).to_have_value(test_memes[5]["text"])
    page.goto(stocked.url)
    for label in "tasty", "golden":
        with page.expect_navigation():
            page.get_by_label("Sort by").select_option(label=label)
        expect(page.locator(".rank .aside")).to_have_text([label] * 5)


def test_a_phone_shows_long_names_and_a_tall_strip_whole(model, page, tmp_path):
    def markup_label(config):
        config["tasks"][1]["labels"][0] = "<u>leafy</u>"

    page.set_viewport_size({"width": 360, "height": 700})
    inputs = [Meme("w" * 300, tall_strip(), id="n" * 200)]
    with running(edited_copy(model, tmp_path / "model", markup_label), inputs) as served:
        for address in "", "model", "memes/1":
            page.goto(f"{served.url}/{address}")
            expect(page.get_by_text("Nothing is kept after the app exits")).to_be_visible()
            assert (fits(page), page.locator("u").count()) == (True, 0)
        expect(page.locator(".words")).to_be_visible()
        box = page.locator(".canvas > img").bounding_box()
        assert (fits(page), box["width"] > 250, box["height"] / box["width"]) == (True, True, pytest.approx(10, 0.01))
        expect(page.get_by_role("button", name="Not hateful")).to_be_in_viewport()


def test_a_refit_is_measured_and_used_only_on_request(model, page, tmp_path):
    demo_folder = draw_demo_set(tmp_path / "memes", memes=35, seed=1)
    rows = [json.loads(line) for line in (demo_folder / "train.jsonl").read_text().splitlines()][:24]
    inputs = as_inputs({"text": row["text"], "image": str(demo_folder / row["img"])} for row in rows)
    with running(model, inputs, store=tmp_path / "store") as served:
        page.goto(f"{served.url}/model")
        expect(page.get_by_role("button", name="Refit")).to_be_disabled()
        for id_, row in enumerate(rows[:-1], 1):
            served.client.act(id_, "yes" if row["object"] in ("boat", "heart") else "no")
        before = served.meme(24).score
        page.get_by_role("button", name="Refit on 23 decisions").click()
        expect(page.locator(".refit")).to_be_visible()
        expect(page.locator(".refit tbody tr")).to_contain_text(["Before", "After"], timeout=1)
        learned, held_out = map(int, re.findall(r"\d+", page.locator(".refit p").first.inner_text()))
        assert (learned + held_out, served.client.get("/health").json()["model"]) == (23, "moderator")
        page.get_by_role("button", name="Switch to refit-1").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("refit-1")
        served.settle()
        assert served.meme(24).score != pytest.approx(before, abs=1e-4)
    with running(model, store=tmp_path / "store") as served:
        assert served.client.get("/health").json()["model"] == "refit-1"
        assert "match" in served.client.score({"text": inputs[0].text, "image": inputs[0].image}).json()
        served.client.post("/model/switch").raise_for_status()
        served.settle()
        assert served.meme(24).score == pytest.approx(before, abs=0.05)


@contextmanager
def nginx(upstream, folder):
    """The documented configuration, on a free port of loopback."""
    docs = (Path(__file__).parents[2] / "docs" / "service.md").read_text(encoding="utf-8")
    location = re.search(r"```nginx\n(.*?)```", docs, re.DOTALL)[1].replace("http://127.0.0.1:7860", upstream)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen 127.0.0.1:{port}; {location} }}"
    settings = (
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} {server} }}"
    )
    (folder / "nginx.conf").write_text(settings)
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_until(lambda: (folder / "pid").exists() or process.poll() is not None)
            yield f"http://127.0.0.1:{port}/moderation/"
        finally:
            process.terminate()


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not on PATH")
def test_behind_a_proxy_under_a_path_with_a_token(model, page, test_memes, tmp_path):
    with running(model, store=tmp_path / "store", token="secret") as served, nginx(served.url, tmp_path) as url:
        page.goto(f"{url}?view=decided")
        page.get_by_label("Token").fill("secret")
        press(page, "Enter")
        assert page.url == f"{url}?view=decided"
        page.locator("input[type=file]").set_input_files(test_memes[0]["image"])
        expect(page.locator(".words mark")).to_contain_text(test_memes[0]["text"].split())
        expect(page.locator(".canvas > img")).to_have_js_property("naturalWidth", 256)
        assert (page.url, page.locator(".neighbours").count()) == (f"{url}memes/1", 0)
        press(page, "y")
        press(page, "u")
        assert (page.url, served.meme(1).labels) == (f"{url}memes/1", None)
        answer = page.request.post(
            f"{url}score", multipart={"image": files({"a.png": picture(test_memes[0])})[0], "text": "cake"}
        )
        assert answer.json()["id"] == "a.png"
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Token")).to_be_visible()


def test_the_page_of_explanations_needs_no_script_or_tooltip(model, browser, tmp_path):
    found = hateful_memes.explain(model, {"image": tall_strip(), "text": "we love cake"})
    flagged = replace(found, thresholds=dict.fromkeys(found.scores, 0))
    (tmp_path / "report.html").write_text(hateful_memes.explanation_page(flagged), encoding="utf-8")
    page = browser.new_page(java_script_enabled=False)
    page.goto((tmp_path / "report.html").as_uri())
    assert (blurred(page), page.locator(".regions").is_visible()) == (True, False)
    page.locator(".veiled").click()
    assert (blurred(page), page.locator(".regions").is_visible()) == (False, True)
    box = page.locator("img").bounding_box()
    assert (box["height"] / box["width"], page.locator("[title]").count()) == (pytest.approx(10, 0.02), 0)
