"""Other scripts, with the real Tesseract. `.ci/run` installs it and the fonts."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, features

from hateful_memes.models import ocr, ocr_tesseract
from hateful_memes.models.ocr import Reading, read_picture
from hateful_memes.models.ocr_doubts import vietnamese_lines
from hateful_memes.models.ocr_lines import Line
from hateful_memes.models.ocr_stencils import stencils_of

SOUP = {
    "rus": ("DejaVuSans-Bold.ttf", "Я ЛЮБЛЮ ГОРЯЧИЙ СУП"),
    "ara": ("DejaVuSans-Bold.ttf", "أحب الحساء الدافئ"),
    "heb": ("DejaVuSans-Bold.ttf", "אני אוהב מרק חם"),
    "hin": ("NotoSansDevanagari-Bold.ttf", "मुझे गरम सूप पसंद है"),
    "kor": ("wqy-microhei.ttc", "오늘 날씨가 좋다"),
    "vie": ("DejaVuSans-Bold.ttf", "Tôi thích phở ấm buổi tối"),
}


def font(name):
    path = next(Path("/usr/share/fonts").rglob(name), None)
    if not path or not features.check("raqm"):
        pytest.skip(f"needs the font {name}, and FriBiDi to set it")
    return ImageFont.truetype(path, 40)


def meme(*lines, ink="white", outline=2, ground="steelblue"):
    image = Image.new("RGB", (720, 300), ground)
    for row, (name, text) in enumerate(lines):
        ImageDraw.Draw(image).text(
            (360, 50 + 100 * row), text, ink, font(name), "mm", stroke_width=outline, stroke_fill="black"
        )
    return image


def needs(*data):
    if missing := set(data) - set(ocr_tesseract.installed()):
        pytest.skip(f"needs Tesseract with the data {sorted(missing)}")


@pytest.fixture
def only(monkeypatch):
    def install(*data):
        needs(*data)
        names = {name: ocr_tesseract.installed()[name] for name in data}
        for module in (ocr, ocr_tesseract):
            monkeypatch.setattr(module, "installed", lambda: names)

    return install


@pytest.mark.parametrize("language", SOUP)
def test_other_scripts_are_read(language):
    needs(language)
    assert read_picture([meme(SOUP[language])]) == Reading(SOUP[language][1])


@pytest.mark.parametrize("language", SOUP)
def test_without_tesseract_they_are_unread_and_the_rest_is_kept(language, only):
    only()
    text, unread = read_picture([meme(("DejaVuSans-Bold.ttf", "good morning"), SOUP[language])])
    assert unread and text.startswith("good morning")
    assert language == "vie" or text == "good morning"


def test_the_script_is_chosen_line_by_line():
    needs("rus", "hin")
    lines = [SOUP["rus"], ("DejaVuSans-Bold.ttf", "good morning"), SOUP["hin"]]
    image = meme(*lines, ink="black", outline=0, ground="white")
    assert read_picture([image]) == Reading(" ".join(text for _font, text in lines))


def test_bits_of_the_background_are_not_taken_for_letters():
    image = Image.new("L", (300, 60))
    for left, shade in [(30, 255), (70, 255), (110, 215), (150, 255), (190, 255)]:
        image.paste(shade, (left, 15, left + 20, 45))
    line = Line(np.array([[10, 5], [290, 5], [290, 55], [10, 55]]), 1)
    alike, every = (np.count_nonzero(np.asarray(each) < 128) for each in stencils_of(image, line))
    assert alike / every == pytest.approx(4 / 5, abs=0.02)


def test_two_scripts_in_one_line(only):
    only("rus", "eng")
    assert read_picture([meme(("DejaVuSans-Bold.ttf", "WHEN YOU EAT БЛИНЫ"))]) == Reading("WHEN YOU EAT БЛИНЫ")


def test_a_scripts_data_serve_as_well_as_a_languages_also_in_a_mirror(only):
    only("Cyrillic")
    assert read_picture([meme(SOUP["rus"]).transpose(Image.Transpose.FLIP_LEFT_RIGHT)]) == Reading(SOUP["rus"][1])


def test_a_script_is_not_read_with_anothers_data(only):
    only("rus", "tha", "kor")
    assert read_picture([meme(SOUP["heb"])]) == Reading("", unread=True)


def test_damaged_data_leave_the_text_unread(only, tmp_path, monkeypatch):
    only("rus")
    (tmp_path / "rus.traineddata").write_text("half a download")
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    assert read_picture([meme(SOUP["rus"])]) == Reading("", unread=True)


def test_latin_text_never_starts_tesseract(monkeypatch):
    ocr_tesseract.installed()
    monkeypatch.setattr(ocr_tesseract, "_tesseract", None)
    lines = ["schöne Grüße aus Köln", "mañana será otro día"]
    assert read_picture([meme(*(("DejaVuSans-Bold.ttf", text) for text in lines))]) == Reading(" ".join(lines))


@pytest.mark.parametrize("text", ["tú no me lo da", "ça va à la mer", "the cat in the hat", "não há pão"])
def test_short_words_alone_are_not_vietnamese(text):
    assert not vietnamese_lines([Line(None, 1, text)])


def test_columns_are_read_from_right_to_left():
    image, columns = Image.new("RGB", (360, 460), "white"), ["今天天气很好", "我们去公园", "一起吃午饭"]
    for place, column in enumerate(columns):
        ImageDraw.Draw(image).text(
            (260 - 80 * place, 40), "\n".join(column), "black", font("wqy-microhei.ttc"), spacing=8
        )
    assert read_picture([image]) == Reading(" ".join(columns))
