import html
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import hateful_memes
from hateful_memes import UserError, explain, explanation_page
from hateful_memes.explanations.attribution import Variant, phrases, weigh_words
from hateful_memes.explanations.explainer import Explainer
from hateful_memes.features import reuse as encodings
from hateful_memes.models.meme import Meme
from hateful_memes.systems.registry import BUILT_IN
from tests.passes import count_passes

SEARCHES = {"mnn-base": ["picture", "text"], "mnn-bert": ["picture", "text"], "txtrac": ["text"], "txtimgrac": ["text"]}
MARKUP = '"><img/src=x><script>alert(1)</script>'


@pytest.fixture(scope="module")
def imgbert(checkpoint):
    return hateful_memes.pipeline(checkpoint("imgbert"), precision="fp32")


def score_of(classify, meme, label):
    return next(entry["score"] for entry in classify(meme) if entry["label"] == label)


def assert_adds_up(found, classify, meme):
    assert found.score == pytest.approx(score_of(classify, meme, found.label), abs=1e-6)
    assert found.baseline + sum(found.sources.values()) == pytest.approx(found.score, abs=1e-4)


@pytest.mark.parametrize("system", BUILT_IN)
def test_every_system_explains_the_score_that_it_predicts(system, checkpoint, test_memes):
    classify, meme = hateful_memes.pipeline(checkpoint(system), precision="fp32"), test_memes[0]
    found = explain(classify, meme)
    assert_adds_up(found, classify, meme)
    assert list(found.sources) == ["text"] + ["caption"] * (system == "captionbert") + ["picture"] * (
        "picture" in BUILT_IN[system].reads
    )
    assert [word.text for word in found.words] == meme["text"].split()
    assert [word.text for word in found.caption_words] == meme["caption"].split() * (system == "captionbert")
    assert np.shape(found.regions) == ((5, 5) if ("picture" in BUILT_IN[system].reads) else (0,))
    assert [each.by for each in found.neighbours] == (["both"] * 5 if system == "fusion" else SEARCHES.get(system, []))
    assert ("Nearest labelled memes" in explanation_page(found)) == bool(found.neighbours)


def test_a_training_meme_is_its_own_nearest_picture(checkpoint, demo_folder):
    folder = checkpoint("mnn-bert")
    first = next(meme for meme in hateful_memes.list_memory(folder, training=True) if meme["labels"])
    image = demo_folder / f"img/{int(first['id']):05}.png"
    nearest = explain(folder, {"image": image, "text": first["text"]}).neighbours[0]
    assert (nearest.id, nearest.text, nearest.labels) == (first["id"], first["text"], first["labels"])
    assert nearest.similarity == pytest.approx(1, abs=1e-2)


def test_an_ensemble_shows_the_neighbours_of_its_member(checkpoint, test_memes, command, tmp_path):
    assert command("ensemble", checkpoint("txtbert"), checkpoint("mnn-bert"), "--output-dir", tmp_path).status == 0
    joined, alone = (explain(model, test_memes[0]).neighbours for model in (tmp_path, checkpoint("mnn-bert")))
    assert [(each.id, each.labels, each.by) for each in joined] == [(each.id, each.labels, each.by) for each in alone]


@pytest.mark.parametrize("rule", [any, all])
def test_two_words_share_a_score_that_needs_either_or_both(rule):
    def score(variants):
        return torch.tensor([float(rule(word in each.text for word in ("cake", "soup"))) for each in variants])

    assert weigh_words(score, Variant("cake and soup"), "text") == [("cake ", 0.5), ("and ", 0), ("soup", 0.5)]


def test_phrases_are_few_and_hold_the_whole_text():
    assert phrases("cake\n蛋糕 ok") == ["cake\n", "蛋", "糕 ", "ok"]
    for words, expected in (64, 64), (128, 32), (4000, 8):
        text = "cake " * words
        assert (len(phrases(text)), "".join(phrases(text))) == (expected, text)


def test_a_text_of_several_windows_is_explained_whole(imgbert, test_memes):
    meme = {**test_memes[0], "text": "time for chess " * 50 + "jazz"}
    found = explain(imgbert, meme)
    assert_adds_up(found, imgbert, meme)
    assert " ".join(word.text for word in found.words) == meme["text"]


def test_a_meme_without_words_owes_nothing_to_its_text(imgbert, test_memes):
    found = explain(imgbert, {**test_memes[0], "text": ""})
    assert (found.words, found.sources["text"]) == ([], pytest.approx(0, abs=1e-6))


def test_an_animation_is_explained_on_the_frame_that_gave_its_score(imgbert, test_memes, tmp_path):
    stills = [{"image": Image.open(meme["image"]), "text": "we love cake"} for meme in test_memes[:3]]
    low, middle, high = sorted(stills, key=lambda still: score_of(imgbert, still, "leafy"))
    low["image"].save(tmp_path / "moving.png", save_all=True, append_images=[high["image"], middle["image"]])
    meme = {**low, "image": tmp_path / "moving.png"}
    found, still = explain(imgbert, [meme, high], label="leafy")
    assert_adds_up(found, imgbert, meme)
    assert (found.frame, found.frames, found.preview) == (1, 3, still.preview)
    np.testing.assert_allclose(found.regions, still.regions, atol=1e-6)


def test_text_that_was_read_is_explained(imgbert, test_memes):
    found = explain(imgbert, test_memes[0]["image"])
    assert found.text_was_read
    assert [word.text for word in found.words] == test_memes[0]["text"].split()


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("txtbert", [12]),
        ("imgbert", [12, 20]),
        ("mnn-bert", [12, 20]),
        ("txtimgrac", [12, 12, 20]),
        ("ensemble", [12, 12, 20]),
        ("fusion", [12, 20]),
    ],
)
def test_nothing_is_encoded_twice(system, expected, checkpoint):
    classify = hateful_memes.pipeline(checkpoint(system), precision="fp32")
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    passes, explainer = count_passes(classify.model), Explainer(classify)
    meme = Meme("time for cake and jazz", Image.fromarray(noise))
    list(explainer.explain_all([meme]))
    assert sorted(passes.values()) == expected
    list(explainer.explain_all([meme], "leafy"))
    assert sorted(passes.values()) == expected
    passes.clear()
    list(explainer.explain_all([replace(meme, text="chess")]))
    assert list(passes.values()) == [1] * expected.count(12)
    passes.clear()
    classify(meme)
    assert list(passes.values()) == [1] * len(expected)  # The pipeline is left as it was.


@pytest.mark.parametrize("system", BUILT_IN)
def test_reusing_encodings_changes_no_weight(system, checkpoint, test_memes, monkeypatch):
    classify = hateful_memes.pipeline(checkpoint(system), precision="fp32")

    def weights():
        found = explain(classify, test_memes[0])
        words = [word.weight for word in found.words + found.caption_words]
        return [found.score, found.baseline, *found.sources.values(), *words, *np.ravel(found.regions)]

    reused = weights()
    monkeypatch.setattr(encodings, "ROWS_KEPT", 1)
    forgetful = weights()
    monkeypatch.setattr(encodings.Encodings, "reused", nullcontext)
    np.testing.assert_allclose([reused, forgetful], [weights()] * 2, atol=1e-5)


def test_a_pause_changes_no_weight_and_can_cancel(imgbert, test_memes):
    explainer, patched = Explainer(imgbert), []
    prediction = explainer.predict(Meme(**test_memes[0]))

    def look():
        patched.append(any("forward" in vars(module) for module in imgbert.model.modules()))

    def cancel():
        raise InterruptedError

    paused, whole = explainer.explain(prediction, pause=look), explainer.explain(prediction)
    np.testing.assert_allclose(paused.regions, whole.regions, atol=1e-6)  # Other batches round differently.
    assert dict(paused.words) == pytest.approx(dict(whole.words), abs=1e-6)
    assert len(patched) > 4
    assert not any(patched)
    with pytest.raises(InterruptedError):
        explainer.explain(prediction, pause=cancel)


def test_explanations_in_threads_leave_the_model_as_it_was(checkpoint, test_memes):
    classify = hateful_memes.pipeline(checkpoint("imgbert"), precision="fp32")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda meme: explain(classify, meme), test_memes[:6]))
    assert not any("forward" in vars(module) for module in classify.model.modules())


def test_a_text_model_needs_no_readable_picture(checkpoint):
    found = explain(checkpoint("txtbert"), {"id": 7, "image": b"not a picture", "text": "we love cake"})
    assert (found.id, found.error, found.preview, len(found.words)) == (7, None, None, 3)


def test_mistakes_are_named(imgbert, test_memes):
    with pytest.raises(UserError, match=r"one of picnic, .*found 'spicy'"):
        explain(imgbert, test_memes[0], label="spicy")
    with pytest.raises(UserError, match="needs an image"):
        explain(imgbert, {"text": "cake"})


def test_only_flagged_pictures_are_veiled(imgbert, test_memes):
    found = explain(imgbert, test_memes[0])
    for threshold, veiled in (0, True), (1, False):
        page = explanation_page(replace(found, thresholds=dict.fromkeys(found.scores, threshold)))
        assert ('class="frame veiled"' in page) == veiled


def test_markup_stays_text_and_the_page_loads_nothing(checkpoint, test_memes):
    found = explain(checkpoint("mnn-bert"), {**test_memes[0], "id": MARKUP, "text": MARKUP})
    found.label, found.scores, found.thresholds = MARKUP, {MARKUP: 1.0}, {MARKUP: 0.5}
    found.neighbours = [replace(found.neighbours[0], id=MARKUP, text=MARKUP, labels=[MARKUP])]
    page = explanation_page([found, replace(found, error=MARKUP)])
    assert "<script" not in page
    assert html.unescape(page).count(MARKUP) == 10
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"]


def test_a_bad_image_costs_only_its_row(checkpoint, test_memes, command, tmp_path):
    (tmp_path / "a.png").write_bytes(b"")
    shutil.copy(test_memes[0]["image"], tmp_path / "b.png")
    arguments = (checkpoint("imgbert"), tmp_path, "--text", "we love cake", "--precision", "fp32")
    outcome = command("explain", *arguments, "--label", "tasty")
    bad, good = outcome.rows
    assert (outcome.status, list(bad)) == (1, ["id", "error"])
    assert good["score"] == pytest.approx(command("predict", *arguments).rows[1]["pred_theme"]["tasty"], abs=1e-6)
    assert [word for word, _ in good["words"]] == ["we", "love", "cake"]

    assert command("explain", *arguments, "--output", tmp_path / "report.html").status == 1
    assert re.search(r"2 memes, \d flagged, 1 not scored", (tmp_path / "report.html").read_text(encoding="utf-8"))


def test_the_page_replaces_a_file_only_when_asked(checkpoint, command, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("mine")
    arguments = ("explain", checkpoint("txtbert"), "--text", "we love cake", "--output")
    refused = command(*arguments, page)
    assert (refused.status, page.read_text()) == (2, "mine")
    assert "--overwrite" in refused.err
    assert command(*arguments, tmp_path, "--overwrite").status == 2
    assert command(*arguments, page, "--overwrite").status == 0
    assert page.read_text(encoding="utf-8").startswith("<!doctype html>")


def test_a_text_that_is_not_unicode_still_gets_its_page(checkpoint, command, tmp_path):
    page = tmp_path / "report.html"
    assert command("explain", checkpoint("txtbert"), "--text", "caf\udce9", "--output", page).status == 0
    assert "caf\ufffd" in page.read_text(encoding="utf-8")
