import io
import sys

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from hateful_memes.models import images
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames
from hateful_memes.models.ocr import Reading, read_picture

SCENERY = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 64, 3), np.uint8)).resize((1280, 160))


def scene(text="", moved=0, size=28):
    frame = SCENERY.crop((moved, 0, moved + 320, 160))
    ImageDraw.Draw(frame).text(
        (20, 60), text, "white", ImageFont.load_default(size), stroke_width=2, stroke_fill="black"
    )
    return frame


def animation(frames, duration=100):
    file = io.BytesIO()
    frames[0].save(file, "PNG", save_all=True, append_images=frames[1:], duration=duration, compress_level=1)
    return file.getvalue()


def video(frames, format="mp4"):
    file = io.BytesIO()
    with av.open(file, "w", format) as container:
        stream = container.add_stream(
            {"mp4": "h264", "webm": "libvpx"}[format], 10, width=frames[0].width, height=frames[0].height
        )
        for frame in [*map(av.VideoFrame.from_image, frames), None]:
            container.mux(stream.encode(frame))
    return file.getvalue()


def test_the_frame_that_stays_on_screen_is_chosen():
    frames = [scene("warm soup" * (step == 2), 100 * step) for step in range(5)]
    assert read_frames(animation(frames, [20, 20, 10_000, 20, 20]), frames=1) == [frames[2]]


@pytest.mark.parametrize("shown", [range(1, 19), range(41, 42)])
def test_text_in_a_moving_scene_is_chosen_however_brief(shown):
    frames = [scene("warm soup" * (step in shown), 15 * step) for step in range(60)]
    assert any(frames.index(frame) in shown for frame in read_frames(animation(frames)))


def test_one_small_word_makes_a_frame_differ():
    frames = [scene(f"I like {word}", size=14) for word in ("cats", "dogs", "cats")]
    assert read_frames(animation(frames)) == frames[:2]


@pytest.mark.parametrize("format", ["mp4", "webm"])
def test_a_video_is_an_animation(format):
    frames = read_frames(video([scene()] * 7 + [scene("warm soup")] * 3 + [scene()] * 5 + [scene("and bread")], format))
    assert len(frames) <= 4
    assert read_picture(frames) == Reading("warm soup and bread")


@pytest.mark.parametrize("format", ["mp4", "webm"])
def test_half_a_video_is_refused(format):
    data = video([scene(moved=15 * step) for step in range(40)], format)
    with pytest.raises(UserError, match="damaged or cut short"):
        read_frames(data[: len(data) // 2])


def test_a_video_without_its_library_says_what_to_install(monkeypatch):
    data = video([scene()])
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UserError, match="pip install av"):
        read_frames(data)


def test_words_in_frames_that_were_left_out_make_it_unread(monkeypatch):
    data = animation([scene(text) for text in ("warm soup", "fresh bread", "green tea")])
    assert [read_picture(read_frames(data, frames)).unread for frames in (2, 3)] == [True, False]
    monkeypatch.setattr(images, "MAX_ANIMATION_FRAMES", 1)
    assert read_picture(read_frames(data)) == Reading("warm soup", unread=True)
