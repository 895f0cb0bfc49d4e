import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from hateful_memes.models import ocr_networks
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames
from hateful_memes.models.ocr import Reading, read_lines, read_picture, read_text
from scripts.benchmarks.ocr_recall import measure, our_reader, read_table, recall


def page(size, texts, font_size=28, ink="black", ground="white", mode="RGB"):
    image = Image.new(mode, size, ground)
    for position, text in texts.items():
        ImageDraw.Draw(image).text(position, text, ink, ImageFont.load_default(font_size), spacing=8)
    return image


def test_columns_are_read_one_after_the_other():
    texts = {
        (60, 15): "two kinds of people at the breakfast table",
        (20, 60): "some want\ngreen tea\nand toast",
        (400, 56): "others need\nblack coffee\nand cake",
    }
    assert read_text([page((640, 300), texts)]) == " ".join(" ".join(texts.values()).split())


def test_panels_are_read_row_by_row():
    texts = {
        (20, 30): "first we\nplant",
        (400, 15): "then we\nwater",
        (20, 260): "next we\nwait",
        (400, 250): "and then\nwe eat",
    }
    assert read_text([page((600, 400), texts)]) == "first we plant then we water next we wait and then we eat"


def test_a_line_repeats_within_a_frame_but_not_across_frames():
    frames = [page((320, 240), {(20, 20): "knock\nknock", (20, 180): ending}) for ending in ("who is there", "a cat")]
    assert read_text(frames) == "knock knock who is there a cat"


@pytest.mark.parametrize(
    ("size", "position", "font_size"),
    [
        ((5000, 60), (3000, 12), 28),
        ((300, 5000), (20, 4000), 24),
        ((90, 20), (4, 2), 13),
        ((2000, 1500), (900, 700), 24),
        ((1400, 300), (30, 30), 190),
        ((2560, 1440), (512, 648), 16),
        ((2800, 2800), (100, 1500), 28),
        ((65_000, 32), (60_000, 2), 22),
    ],
)
def test_any_shape_of_image_and_size_of_type(size, position, font_size):
    assert read_text([page(size, {position: "good morning"}, font_size)]) == "good morning"


def test_a_screenshot_of_small_print():
    lines = [f"note {number} says the garden needs water" for number in range(10, 18)]
    image = page((1080, 1920), {(40, 300): "\n".join(lines)}, font_size=22)
    assert read_text([image]) == " ".join(lines)


def test_a_paragraph_on_a_whole_screen_is_not_taken_for_a_picture_without_words():
    text = "\n".join(["the garden needs water on every second day of summer"] * 3)
    assert recall([text], [read_text([page((1920, 1080), {(384, 486): text}, font_size=14)])]) > 0.5


@pytest.mark.parametrize("turn", [10, 90, 270])
def test_slanted_and_sideways_lines(turn):
    assert read_text([page((300, 300), {(50, 130): "good morning"}).rotate(turn, fillcolor="white")]) == "good morning"


def test_blurred_fine_print_is_not_unread():
    image = page(
        (300, 200), {(10, 20): "the garden needs water on every second day", (10, 150): "good morning"}, font_size=8
    )
    assert not read_picture([image.filter(ImageFilter.GaussianBlur(0.7))]).unread


def test_very_narrow_type():
    image = page((1500, 80), {(20, 10): "the garden needs water on every second day of summer"}, font_size=56)
    assert read_picture([image.resize((700, 80))]) == Reading("the garden needs water on every second day of summer")


@pytest.mark.parametrize("flip", ["FLIP_LEFT_RIGHT", "FLIP_TOP_BOTTOM", "ROTATE_180"])
def test_a_flipped_picture_reads_as_its_original(flip):
    image = page((400, 200), {(20, 20): "first we plant the seeds", (20, 150): "THEN WE EAT"}).transpose(
        Image.Transpose[flip]
    )
    assert read_picture([image]) == Reading("first we plant the seeds THEN WE EAT")
    for line in read_lines(image):
        image.paste("white", (*line.box[0].astype(int), *line.box[2].astype(int)))
    assert np.min(image) == 255, "the boxes cover the text where it lies"


def test_one_line_upside_down_among_upright_ones():
    image = page((400, 200), {(20, 20): "and then we eat the cake"}).rotate(180)
    image.paste(page((400, 80), {(20, 20): "first we plant the seeds"}))
    assert read_picture([image]) == Reading("first we plant the seeds and then we eat the cake")


@pytest.mark.parametrize("turn", [90, 270])
def test_a_picture_on_its_side_keeps_its_order(turn):
    image = page((400, 200), {(20, 20): "first we plant\nthen we water\nand then we eat"}).rotate(turn, expand=True)
    assert read_text([image]) == "first we plant then we water and then we eat"


@pytest.mark.parametrize("size", [(1, 1), (20_000, 1), (1, 20_000), (300, 300)])
def test_no_words(size):
    assert read_picture([Image.new("RGB", size, "teal")]) == Reading("", unread=False)


@pytest.mark.parametrize("ink", ["black", "white"])
def test_text_on_a_transparent_ground(ink):
    image = page((300, 100), {(20, 30): "good morning"}, ink=ink, ground=(0, 0, 0, 0), mode="RGBA")
    assert read_text(read_frames(image)) == "good morning"


def test_threads_get_their_own_words():
    texts = ["red apples", "green pears", "ripe plums", "sweet figs"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read_text, ([page((240, 80), {(20, 20): text})] for text in texts))) == texts


def test_the_first_use_is_quiet_offline_and_without_torch():
    script = """
import sys
from PIL import Image
from hateful_memes.models.ocr import read_text
def forbid_network(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(forbid_network)
assert read_text([Image.new("RGB", (64, 64))]) == "" and "torch" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_a_missing_library_is_named(monkeypatch):
    ocr_networks._load.cache_clear()
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(UserError, match="pip install rapidocr onnxruntime"):
        read_text([Image.new("RGB", (8, 8))])


def test_recall_counts_each_word_on_its_own_meme():
    assert recall(["Don't stop, don't!", "cats"], ["DONT stop cats", ""]) == 2 / 4


def test_recall_on_real_memes(real_data):
    result = measure(our_reader(), read_table(real_data / "propaganda/val.jsonl")[:24])
    assert result.recall >= 0.92 and result.unread < 0.05
