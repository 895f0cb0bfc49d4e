"""The app and the page of explanations, as a person uses them."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import hateful_memes

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect

PATIENCE = 120_000  # Milliseconds, for a busy machine.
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
    """A tab that must ask for nothing outside, be refused nothing and open no dialog."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE)
    own = ("http://127.0.0.1:", "data:", "blob:", "file:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("response", lambda response: response.status < 400 or faults.append(response.url))
    page.on("console", lambda message: "Content Security Policy" not in message.text or faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert faults == []


def blurred(picture):
    return "blur" in picture.locator("img").evaluate("image => getComputedStyle(image).filter")


def choose(page, menu, label):
    page.get_by_label(menu).click()
    page.get_by_role("option", name=label).click()


def test_upload_correct_and_teach(editable_app, page, test_memes):
    meme, label, result = test_memes[0], editable_app.label, page.locator("#result")
    page.goto(editable_app.url)
    page.locator("#meme-file input[type=file]").set_input_files(meme["image"])
    expect(page.get_by_role("textbox", name="Text")).to_have_value(meme["text"])
    expect(result.locator(".words mark")).to_contain_text(meme["text"].split())
    expect(result.locator(".neighbours tbody tr")).to_have_count(5)

    page.get_by_role("textbox", name="Text").fill(MARKUP)
    page.get_by_role("button", name="Score").click()
    expect(result.locator(".words mark")).to_contain_text(MARKUP.split())
    scores = [f"{entry['score']:.2f}" for entry in editable_app.classify({**meme, "text": MARKUP})]
    expect(result.locator(".scores .value")).to_have_text(scores)

    page.get_by_role("checkbox", name=label).check()
    page.get_by_role("button", name="Add to memory").click()
    expect(result.locator(".neighbours tbody tr").first).to_contain_text(MARKUP)
    expect(result.locator(".badge")).to_have_text(f"Flagged: {label}")
    expect(page.locator("#status")).to_contain_text(f"labelled {label}")
    (added,) = hateful_memes.list_memory(editable_app.folder)
    assert (added["text"], added["labels"]) == (MARKUP, [label])
    assert page.locator("u").count() == 0

    assert blurred(result)
    result.locator(".veiled").click()
    assert not blurred(result)

    choose(page, "Label to explain", "leafy")
    expect(result).to_contain_text("Why “leafy” scores 0.00")

    page.get_by_role("button", name="Remove it again").click()
    expect(result.locator(".scores .value")).to_have_text(scores)
    assert hateful_memes.list_memory(editable_app.folder) == []


def test_queue_and_its_download(app, page, test_memes, monkeypatch):
    monkeypatch.setattr(app.classify.model.config, "thresholds", [0.0] * 7)
    names = ["-1+1.png", "<u>b.png", "c.png"]
    contents = {name: Path(meme["image"]).read_bytes() for name, meme in zip(names, test_memes, strict=False)}
    files = [{"name": name, "mimeType": "image/png", "buffer": data} for name, data in contents.items()]
    page.goto(app.url)
    page.get_by_role("tab", name="Many memes").click()
    expect(page.get_by_text("Add to memory")).to_have_count(0)
    page.locator("#meme-files input[type=file]").set_input_files([{**files[0], "name": "x", "buffer": b"<p>"}, *files])
    rows = page.locator(".queue tbody tr")
    expect(rows).to_have_count(4)
    expect(rows.last).to_contain_text("not an image")
    assert page.locator("u").count() == 0

    rows.first.locator(".veiled").click()
    assert [blurred(rows.nth(index)) for index in range(3)] == [False, True, True]
    shown, results = rows.first.locator(".file").inner_text(), app.classify(list(contents.values()))
    by_label = {entries[0]["label"]: [entry["score"] for entry in entries] for entries in zip(*results, strict=True)}
    label = next(name for name, scores in by_label.items() if names[scores.index(max(scores))][-5:] != shown[-5:])
    choose(page, "Sort by", label)
    expect(rows.locator("td:nth-child(2) .aside")).to_have_text([label] * 3)
    assert all(blurred(rows.nth(index)) for index in range(3))  # Another meme is now where the shown one was.

    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    *scored, failed = csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert [float(row["score"]) for row in scored] == pytest.approx(sorted(by_label[label], reverse=True), abs=1e-5)
    assert [row["file"].lstrip("'") for row in [*scored, failed]] == rows.locator(".file").all_inner_texts()
    assert [row["file"][0] for row in scored].count("'") == 1
    assert (failed["score"], "not an image" in failed["error"]) == ("", True)


def test_the_page_of_explanations_needs_no_script(app, browser, test_memes, tmp_path):
    found = hateful_memes.explain(app.classify, test_memes[0])
    flagged = replace(found, thresholds=dict.fromkeys(found.scores, 0))
    (tmp_path / "report.html").write_text(hateful_memes.explanation_page(flagged), encoding="utf-8")
    page = browser.new_page(java_script_enabled=False)
    page.goto((tmp_path / "report.html").as_uri())
    assert (blurred(page), page.locator(".regions").is_visible()) == (True, False)
    page.locator(".veiled").click()
    assert (blurred(page), page.locator(".regions").is_visible()) == (False, True)
