import pytest

from hateful_memes import UserError
from hateful_memes.data.columns import memes_of
from hateful_memes.data.held_out import choose_splits, memes_to_predict
from hateful_memes.data.inputs import read_inputs
from hateful_memes.models.meme import Meme
from tests.data.samples import picture, write, write_release


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.png", "a/2.JPG", "a/1.webp", "__MACOSX/b.png"):
        write(tmp_path / "memes" / name, picture(0))
    for name in ("notes.txt", "._b.png"):
        write(tmp_path / "memes" / name, "no picture")
    (tmp_path / "memes" / "a" / "loop").symlink_to(tmp_path / "memes")


def test_images_and_folders_come_in_order_with_paths_as_ids():
    memes = list(read_inputs(["./memes/b.png", "memes", "gone.png"], text="hello"))
    assert [meme.id for meme in memes] == [
        "./memes/b.png",
        "memes/a/1.webp",
        "memes/a/2.JPG",
        "memes/b.png",
        "gone.png",
    ]
    assert memes[1] == Meme(id="memes/a/1.webp", image="memes/a/1.webp", text="hello")


def test_a_picture_or_a_video_counts_whatever_its_name_and_the_rest_are_counted(tmp_path, caplog):
    caplog.set_level("INFO")
    files = dict.fromkeys([".hidden", "b.jpg_large", "c", "d.csv"], picture(0))
    files |= {"e.dat": b"\0\0\0\x18ftypmp42" + bytes(40), "f.jpg": "<html>Not found</html>"}
    for name, content in (files | {"g.doc": "words"}).items():
        write(tmp_path / "odd" / name, content)
    assert [meme.id for meme in read_inputs(["odd", "odd/d.csv"])] == [f"odd/{name}" for name in [*files, "d.csv"]]
    assert "passed over 1 " in caplog.text


def test_links_that_lead_in_a_circle_end(tmp_path):
    for one, other in ("ab", "ba"):
        write(tmp_path / "ring" / one / "x.png", picture(0))
        (tmp_path / "ring" / one / "next").symlink_to(tmp_path / "ring" / other)
    assert len(list(read_inputs(["ring"]))) == 4


@pytest.mark.parametrize("split", ["official", "paper"])
def test_a_bad_row_costs_only_that_row_with_on(tmp_path, split):
    rows = ["id,text,label", "1,tea,0", "2,jam,maybe", "3,a,b,c", "1,bun,1", "5,,0", "6,pie,1"]
    for name in ("train", "test"):
        write(tmp_path / "data" / f"{name}.csv", "\n".join(rows))
    memes = memes_to_predict("data", {}, "test", {"split": split})
    assert [meme.id for meme in memes] == ["1", "2", "3", "1", "5", "6"]
    assert [meme.text for meme in memes if not meme.error] == ["tea", "jam", "bun", "pie"]
    parts = ["train", "validation", *["dev"] * (split == "paper")]
    assert sum(len(memes_to_predict("data", {}, on, {"split": split})) for on in parts) == 6


def test_on_takes_the_memes_that_training_had_in_that_split(tmp_path):
    run = {"data": {"split": "grouped", "split_seed": 3}}
    data = write_release(tmp_path / "release")
    assert memes_to_predict(data, run, "dev", {}) == memes_of(choose_splits(data, run, "dev", {})["dev"])


def test_text_alone_is_one_meme():
    assert list(read_inputs([], text="")) == [Meme(text="", id=1)]


def test_a_bad_row_costs_only_that_row(tmp_path):
    lines = [
        '{"id": 1, "text": "a", "label": "anything", "set_name": "dev"}',
        '{"id": 1, "img": "memes/b.png"}',
        '{"id": 3, "text": ',
        '{"id": "x"}',
        '{"id": "y", "text": ["a"]}',
        f'{{"id": "z", "text": "{"a" * 20_001}"}}',
        '{"text": "b", "img": "https://memes.invalid/a.png"}',
    ]
    memes = list(read_inputs([str(write(tmp_path / "t.jsonl", "\n".join(lines)))]))
    assert memes[:2] == [Meme("a", id=1, set_name="dev"), Meme(image=str(tmp_path / "memes" / "b.png"), id=1)]
    assert [meme.id for meme in memes if meme.error] == [3, "x", "y", "z"]
    assert "t.jsonl, line 3" in memes[2].error
    assert memes[-1] == Meme("b", "https://memes.invalid/a.png", id=7)


def test_columns_images_and_captions_from_elsewhere(tmp_path):
    write(tmp_path / "t.csv", "Words;Picture\nhello;b.png\n")
    write(tmp_path / "c.csv", "image,caption\nb.png,a teapot\n2,a cup\n")
    options = {"text_column": "words", "image_column": "picture", "image_dir": "memes", "captions": "c.csv"}
    table, *images = read_inputs(["t.csv", "memes"], **options)
    assert table == Meme("hello", str(tmp_path / "memes" / "b.png"), "a teapot", id=1)
    assert [meme.caption for meme in images] == [None, "a cup", "a teapot"]


@pytest.mark.parametrize(
    ("inputs", "text", "message"),
    [
        ([], None, "none was given"),
        (["memes", "some words"], None, "does not exist. Text goes in --text"),
        (["memes", "empty"], None, "found none"),
        (["memes", "t.csv"], None, "--text-column"),
        (["t.csv"], "hello", "--text is for images"),
        (["https://memes.invalid/a.png"], None, "is a URL"),
        (["a.zip"], None, "is an archive"),
        (["a.tar.gz"], None, "is an archive"),
    ],
)
def test_a_useless_input_is_refused_before_any_work(tmp_path, inputs, text, message):
    (tmp_path / "empty").mkdir()
    for name in ("a.zip", "a.tar.gz"):
        write(tmp_path / name, "packed")
    write(tmp_path / "t.csv", "id,words\n1,a\n")
    with pytest.raises(UserError, match=message):
        read_inputs(inputs, text=text)
