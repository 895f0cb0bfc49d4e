"""The queue and its store, used without a browser."""

import csv
import io
import shutil
import subprocess
from threading import Thread
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import hateful_memes
from hateful_memes.app.review import queue, refit_job
from hateful_memes.app.review.model_runner import Unwanted
from hateful_memes.data.columns import gold_of, memes_of
from hateful_memes.models.labels import HATE
from hateful_memes.models.meme import Meme
from tests.app.conftest import edited_copy
from tests.app.running import Moderator, as_inputs, picture, running, wait_until

AWKWARD = ["007", "9/11", "=1+1", "-1", "@SUM(A1)", "1e3", "TRUE", "12:30", 'a;=1+1,"b"', "caf\xe9"]


def recompressed(meme):
    Image.open(meme["image"]).resize((240, 240)).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def hateful(served, meme):
    return served.client.score(meme).json()["pred_hate"]["hateful"]


def table(served):
    return list(csv.DictReader(io.StringIO(served.client.get("/queue.csv").content.decode("utf-8-sig"), newline="")))


def decisions_in(store):
    splits = hateful_memes.load_memes(store).values()
    pairs = [pair for split in splits for pair in zip(memes_of(split), gold_of(split, [HATE]), strict=True)]
    return {meme.text: gold[0] for meme, gold in pairs}


def test_each_order_is_followed_by_the_list_and_by_skipping(stocked):
    scores = {id_: stocked.meme(id_).scores for id_ in range(1, 5)}
    keys = {"score": lambda id_: -scores[id_][0], "label:tasty": lambda id_: -scores[id_][2]}
    keys["random"] = lambda id_: -stocked.meme(id_).lot
    for sort, key in keys.items():
        first, *rest = expected = sorted(scores, key=key)
        assert stocked.client.listed(sort=sort) == expected
        skips = [stocked.client.get(f"/memes/{id_}/next", params={"sort": sort}).url.path for id_ in expected]
        assert skips == [f"/memes/{id_}" for id_ in [*rest, first]]
        assert stocked.client.get(f"/memes/{rest[0]}/previous", params={"sort": sort}).url.path == f"/memes/{first}"


def test_copies_are_grouped_and_share_a_decision(model, test_memes, tmp_path):
    meme = test_memes[0]
    others = [(meme["text"], recompressed(meme)), (meme["text"], picture(meme)), ("time for opera", picture(meme))]
    inputs = [
        *as_inputs([meme]),
        *(Meme(*each, id=f"other {number}") for number, each in enumerate(others)),
        Meme(image=b"<p>", id="page"),
    ]
    with running(model, inputs, store=tmp_path / "store") as served:
        assert (sorted(served.client.listed()), served.client.listed(view="broken")) == ([1, 4], [5])
        assert served.client.get("/memes/2").url.path == "/memes/1"
        served.client.act(1, "yes")
        rows = {row["file"]: (row["decision"], row["copy_of"]) for row in table(served)}
        copy = ("hateful", inputs[0].id)
        assert rows == {
            inputs[0].id: ("hateful", ""),
            "other 0": copy,
            "other 1": copy,
            "other 2": ("", ""),
            "page": ("", ""),
        }
        assert "not an image" in table(served)[-1]["error"]


def test_undo_brings_back_the_earlier_decision(stocked, test_memes, model):
    client, meme, files = stocked.client, test_memes[0], {file: file.stat().st_mtime_ns for file in model.iterdir()}
    before = hateful(stocked, meme)
    client.act(1, "yes", labels=["leafy"])
    client.act(1, "no")
    assert hateful(stocked, meme) < 1e-4
    client.undo(1)
    assert hateful(stocked, meme) > 0.9999
    assert stocked.meme(1).labels == {"hate": ["hateful"], "theme": ["leafy"]}
    client.undo(1)
    assert (hateful(stocked, meme), stocked.meme(1).score) == pytest.approx((before, before), abs=1e-5)
    assert (1 in client.listed(), hateful_memes.list_memory(stocked.classify)) == (True, [])
    assert files == {file: file.stat().st_mtime_ns for file in model.iterdir()}


def test_a_corrected_meme_is_recognised_under_both_texts(stocked, test_memes):
    stocked.client.act(1, "no", text="quite other words about opera")
    for text in test_memes[0]["text"], "quite other words about opera":
        assert hateful(stocked, {**test_memes[0], "text": text}) < 1e-4


def test_edits_go_to_the_checkpoint_and_undo_keeps_what_was_there(model, test_memes, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    hateful_memes.add_to_memory(folder, [{**test_memes[0], "labels": ["hateful", "leafy"]}])
    earlier = hateful_memes.list_memory(folder)
    with running(folder, as_inputs(test_memes[:1]), allow_edits=True) as served:
        assert "copy of the added meme" in served.client.get("/memes/1").text
        served.client.act(1, "no")
        assert [entry["labels"] for entry in hateful_memes.list_memory(folder)] == [[]]
        served.client.undo(1)
    assert hateful_memes.list_memory(folder) == earlier


def test_two_people_get_different_memes_and_cannot_overwrite_each_other(stocked):
    with Moderator(stocked.url) as other:
        assert stocked.client.get("/next").url != other.get("/next").url
        stale = other.form(1)
        stocked.client.act(1, "yes")
        assert other.post("/memes/1", data={**stale, "action": "no"}).status_code == 409
        assert other.post("/memes/1", data={**stale, "action": "yes"}).status_code == 200
        assert other.post("/memes/1/remove").status_code == 409
    assert (stocked.meme(1).labels, len(stocked.store.run("SELECT * FROM decisions"))) == ({"hate": ["hateful"]}, 1)


def test_the_store_is_data_at_every_moment(stocked, test_memes):
    texts = [meme["text"] for meme in test_memes]
    for id_, action in (1, "yes"), (2, "no"), (3, "yes"):
        stocked.client.act(id_, action)
    assert decisions_in(stocked.store.folder) == {texts[0]: 1, texts[1]: 0, texts[2]: 1}
    stocked.client.undo(3)
    stocked.client.act(2, "correct", text="time for soup")
    assert decisions_in(stocked.store.folder) == {texts[0]: 1, "time for soup": 0}


def test_a_restart_adds_nothing_twice_and_finishes_a_cut_off_decision(model, test_memes, tmp_path, monkeypatch):
    inputs, store = as_inputs(test_memes[:2]), tmp_path / "store"
    with running(model, inputs, store=store) as served, monkeypatch.context() as patch:
        patch.setattr(queue, "teach", lambda *_: None)
        served.client.act(1, "no")
        assert hateful(served, test_memes[0]) > 1e-4
    own = [Meme("", str(file), id=file.name) for file in store.glob("memes/*/*")]
    with running(model, inputs + own, store=store) as served:
        assert (served.client.listed(), served.client.listed(view="decided")) == ([2], [1])
        assert hateful(served, test_memes[0]) < 1e-4


def test_a_store_opens_under_a_model_with_other_labels(model, checkpoint, test_memes, tmp_path):
    with running(model, as_inputs(test_memes[:2]), store=tmp_path / "store") as served:
        served.client.act(1, "yes")
    with running(checkpoint("txtbert"), store=tmp_path / "store") as served:
        assert served.meme(2).scores[0] == pytest.approx(served.classify(test_memes[1])[0]["score"], abs=1e-5)
        assert "Decided: hateful" in served.client.get("/memes/1").text


def test_a_model_without_a_main_label_takes_ticked_labels(checkpoint, test_memes, tmp_path):
    def without_picnic(config):
        config["tasks"][:2] = [{"name": "theme", "labels": ["picnic", *config["tasks"][1]["labels"]]}]

    with running(
        edited_copy(checkpoint("txtbert"), tmp_path / "model", without_picnic), as_inputs(test_memes[:2])
    ) as served:
        assert served.client.post("/memes/1", data={**served.client.form(1), "action": "labels"}).status_code == 422
        served.client.act(1, "labels", labels=["leafy"])
        served.client.act(2, "no")
        assert [served.meme(id_).labels for id_ in (1, 2)] == [{"theme": ["leafy"]}, {"theme": [], "sticker": []}]


def test_a_caption_can_be_corrected(checkpoint, test_memes):
    with running(checkpoint("captionbert"), as_inputs(test_memes[:1])) as served:
        served.client.act(1, "correct", caption="a little jazz")
        assert served.meme(1).scores[0] == pytest.approx(served.classify(test_memes[0])[0]["score"], abs=1e-5)
        assert "from the caption" in served.client.get("/memes/1/reasons").text


def test_a_removed_meme_leaves_no_picture(stocked):
    stocked.client.get("/memes/1/picture").raise_for_status()
    digest = stocked.meme(1).digest
    stocked.client.post("/memes/1/remove").raise_for_status()
    assert (stocked.client.get("/memes/1").status_code, list(stocked.store.folder.rglob(f"{digest}*"))) == (404, [])


def test_an_animation_opens_on_its_highest_frame(model, test_memes):
    classify, frames = hateful_memes.pipeline(model), [Image.open(meme["image"]) for meme in test_memes[:3]]
    frames.sort(key=lambda frame: classify({"image": frame, "text": "we love cake"})[0]["score"])
    frames[0].save(file := io.BytesIO(), "PNG", save_all=True, append_images=[frames[2], frames[1]])
    with running(model, [Meme("we love cake", file.getvalue(), id="moving.png")]) as served:
        assert (served.meme(1).frames, served.meme(1).frame) == (3, 1)


def test_reasons_give_way_to_a_score_and_stop_when_unwanted(stocked, test_memes):
    runner, meme, outcome = stocked.queue.runner, as_inputs(test_memes)[0], []
    asker = Thread(target=lambda: outcome.append(stocked.client.score(test_memes[1]).status_code))
    scored, calls = runner.scored, []

    def wanted():
        calls.append(runner.scored - scored)
        if len(calls) == 3:
            asker.start()
            wait_until(lambda: len(runner._turns._line) == 2)
        return len(calls) < 4

    with pytest.raises(Unwanted):
        runner.explain(meme, None, wanted)
    asker.join()
    assert (calls, outcome) == ([0, 0, 0, 1], [200])


@pytest.fixture(scope="module")
def awkward_table(checkpoint):
    with running(checkpoint("txtbert"), [Meme(text, id=text) for text in AWKWARD]) as served:
        return served.client.get("/queue.csv").content


def test_the_csv_has_the_documented_columns_in_the_queues_order(awkward_table):
    rows = list(csv.DictReader(io.StringIO(awkward_table.decode("utf-8-sig"))))
    assert list(rows[0])[:7] == ["file", "score", "score_of", "flagged", "text", "error", "score_picnic"]
    assert (scores := [float(row["score"]) for row in rows]) == sorted(scores, reverse=True)
    assert {"'007", "'=1+1", "caf\xe9"} <= {row["text"] for row in rows}


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_text_stays_text_in_libreoffice(awkward_table, tmp_path):

    (tmp_path / "queue.csv").write_bytes(awkward_table)
    # Commas and semicolons separate, quoted cells are not taken as text, and dates and formulas are detected.
    reading = "--infilter=CSV:44/59,34,76,1,,1033,false,true,false,false,false,0,true"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", reading, "--convert-to", "fods", "queue.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=300)
    _, *rows = ElementTree.parse(tmp_path / "queue.fods").iterfind(".//{*}table-row")
    kind = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
    cells = [[(cell.get(kind), cell.findtext("{*}p")) for cell in row] for row in rows]
    assert {row[1][0] for row in cells} == {"float"}
    assert {(row[0][0], row[0][1].removeprefix("'")) for row in cells} == {("string", text) for text in AWKWARD}
    assert all(row[0] in row[1:] for row in cells)


def test_a_refit_is_measured_on_labelled_memes_alone():
    figures = refit_job._figures(np.array([1, 1, 0, 0, np.nan]), np.array([0.9, 0.3, 0.6, 0.1, 0.99]), 0.5)
    assert figures == {"positives": 2, "negatives": 2, "found": 1, "false_alarms": 1, "roc_auc": 0.75}
    assert refit_job._figures(np.ones(2), np.array([0.9, 0.3]), 0.5)["roc_auc"] is None


def test_a_store_without_decisions_has_no_labels(stocked):
    with pytest.raises(hateful_memes.UserError, match="no rows"):
        hateful_memes.load_memes(stocked.store.folder)


def test_a_copy_that_came_before_its_leader_has_its_decision_in_the_csv(stocked, test_memes):
    meme = test_memes[5]
    with stocked.store.transaction():  # Both wait together, and the newer is scored first.
        for name in "copy", "leader":
            stocked.queue.add(Meme(meme["text"], picture(meme), id=name), "")
    stocked.settle()
    stocked.client.act(6, "yes")
    stocked.settle()
    rows = {row["file"]: (row["decision"], row["copy_of"]) for row in table(stocked)}
    assert (rows["leader"], rows["copy"]) == (("hateful", ""), ("hateful", "leader"))


def test_a_group_stays_as_urgent_as_its_worst_copy_when_scored_again(stocked, test_memes):
    stocked.queue.add(Meme(test_memes[0]["text"], picture(test_memes[0]), id="copy"), "")
    stocked.settle()
    stocked.store.run("UPDATE memes SET score = 1 WHERE leader = 1")
    stocked.client.act(1, "correct", text="time for soup")
    assert stocked.meme(1).score == 1
