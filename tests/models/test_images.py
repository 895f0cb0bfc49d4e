import io
import os
import socket
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageDraw

from hateful_memes.models import image_pixels, images
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import MAX_BYTES, image_bytes, image_digest, read_frames

FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIC"]


def picture():
    """Wider than tall, with a mark in one corner, so that any turn or flip shows."""
    image = Image.new("RGB", (96, 64), (30, 90, 200))
    image.paste((240, 200, 40), (0, 0, 32, 32))
    return image


def encode(image, format="PNG", **options):
    buffer = io.BytesIO()
    if format == "HEIC":
        pillow_heif.from_pillow(image).save(buffer, **options)
    else:
        image.save(buffer, format, **options)
    return buffer.getvalue()


def animation(length, format="GIF", **options):
    first, *rest = (Image.new("RGB", (16, 16), (20 * step,) * 3) for step in range(length))
    return encode(first, format, save_all=True, append_images=rest, lossless=True, **options)


def steps(frames):
    return [round(frame.getpixel((0, 0))[0] / 20) for frame in frames]


def distance(one, other):
    assert one.size == other.size
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_is_read_whatever_the_extension(format, tmp_path):
    path = tmp_path / "日本 one.jpg"
    path.write_bytes(encode(picture(), format))
    [frame] = read_frames(path)
    assert frame.mode == "RGB"
    assert distance(frame, picture()) < 4
    assert [frame] == read_frames(str(path)) == read_frames(path.read_bytes())


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIC"])
def test_exif_rotation_is_applied_once(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(picture().transpose(Image.Transpose.ROTATE_90), format, exif=exif.tobytes())
    [frame] = read_frames(data)
    assert distance(frame, picture()) < 4
    assert read_frames(frame) == [frame]


@pytest.mark.parametrize(("mode", "format"), [("P", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG")])
def test_colour_modes(mode, format):
    image = picture().convert(mode, palette=Image.Palette.ADAPTIVE)
    assert distance(read_frames(encode(image, format))[0], picture()) < 4


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    red = Image.new("RGB", (4, 4), "red")
    assert distance(read_frames(encode(red, icc_profile=swapped))[0], Image.new("RGB", (4, 4), "blue")) < 1
    assert read_frames(encode(red, icc_profile=b"broken")) == [red]


@pytest.mark.parametrize(
    ("values", "dtype", "format"),
    [
        ([0, 32896, 65535], "<u2", "PNG"),
        ([0, 32896, 65535], ">u2", "TIFF"),
        ([0, 32896, 65535], "int32", "TIFF"),
        ([0, 0.502, 1], "float32", "TIFF"),
    ],
)
def test_deep_grey_is_scaled(values, dtype, format):
    image = Image.fromarray(np.array([values], dtype))
    for source in (image, encode(image, format)):
        assert np.asarray(read_frames(source)[0])[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "WEBP")])
@pytest.mark.parametrize(("inks", "ground"), [(["black"], 255), (["white"], 0), (["black", "white"], 128)])
def test_marks_on_a_transparent_ground_stay_visible(inks, ground, mode, format):
    image = Image.new("RGBA", (64, 64))
    for row, ink in enumerate(inks):
        ImageDraw.Draw(image).rectangle((8, 8 + 30 * row, 56, 20 + 30 * row), ink)
    [frame] = read_frames(encode(image.convert(mode), format, lossless=True))
    assert frame.getpixel((0, 0)) == (ground,) * 3
    assert frame.getpixel((30, 14)) == image.getpixel((30, 14))[:3]


def test_a_single_transparent_pixel_is_white():
    assert read_frames(Image.new("RGBA", (1, 1))) == [Image.new("RGB", (1, 1), "white")]


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "AVIF"])
def test_frames_that_differ_are_kept_in_order(format):
    assert steps(read_frames(animation(5, format))) == [0, 1, 2, 3, 4]
    assert steps(read_frames(animation(5, format, duration=[20, 9000, 20, 20, 20]), frames=1)) == [1]


def test_slides_get_more_frames_than_motion():
    slides, motion = (read_frames(animation(12, duration=milliseconds)) for milliseconds in (500, 40))
    assert (len(slides), slides.sampled, len(motion), motion.sampled) == (12, False, 8, True)


@pytest.mark.parametrize(("limit", "value"), [("MAX_ANIMATION_FRAMES", 7), ("MAX_ANIMATION_PIXELS", 7 * 16 * 16)])
def test_a_very_long_animation_is_sampled_from_its_start(limit, value, monkeypatch):
    monkeypatch.setattr(images, limit, value)
    frames = read_frames(animation(12))
    assert (steps(frames), frames.cut_short) == ([*range(7)], True)


def test_a_photos_embedded_preview_is_not_a_frame():
    assert steps(read_frames(animation(2, "MPO"))) == [0]


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_opened_animation_keeps_its_frames_and_its_position(format):
    image = Image.open(io.BytesIO(animation(6, format)))
    image.seek(5)
    with ThreadPoolExecutor(4) as pool:
        assert [steps(frames) for frames in pool.map(read_frames, [image] * 8)] == [[*range(6)]] * 8
    assert read_frames(image_bytes(image)) == read_frames(animation(6, format))
    assert (image.tell(), steps([image.convert("RGB")])) == (5, [5])


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "JPEG"])
def test_an_image_loaded_before_its_file_was_closed(format, tmp_path):
    picture().save(tmp_path / "meme", format)
    with Image.open(tmp_path / "meme") as image:
        image.load()
    assert read_frames(image) == read_frames(tmp_path / "meme")


def test_the_callers_image_is_neither_changed_nor_shared():
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.open(io.BytesIO(encode(picture(), exif=exif)))
    assert read_frames(image)[0].size == (64, 96)
    assert (image.tobytes(), image.getexif()[0x0112]) == (picture().tobytes(), 6)
    plain = picture()
    read_frames(plain)[0].paste("black", (0, 0, 9, 9))
    assert plain == picture()


def test_the_digest_follows_the_content(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(picture()))
    assert image_digest(tmp_path / "a.png") == image_digest(encode(picture()))
    assert image_digest(picture()) == image_digest(picture()) != image_digest(picture().rotate(180))


@pytest.mark.parametrize("format", FORMATS)
def test_half_a_file_is_refused(format, tmp_path):
    data = encode(Image.effect_noise((96, 64), 60).convert("RGB"), format)
    (tmp_path / "half.img").write_bytes(data[: len(data) // 2])
    with pytest.raises(UserError, match=r"half\.img is damaged or cut short"):
        read_frames(tmp_path / "half.img")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.mkdir(), "is a folder"),
        (lambda path: os.mkfifo(path), "is a device or pipe"),
        (lambda path: path.write_text("\n<!DOCTYPE html><p>Not found</p>"), "found a web page"),
        (lambda path: picture().save(path, "EPS"), "expected JPEG, PNG"),
        (lambda path: picture().save(path, "PPM"), "expected JPEG, PNG"),
    ],
)
def test_an_error_names_the_file_and_the_cause(make, message, tmp_path):
    make(tmp_path / "meme.jpg")
    with pytest.raises(UserError, match=rf"meme\.jpg.*{message}"):
        read_frames(tmp_path / "meme.jpg")


@pytest.mark.parametrize(("source", "message"), [(7, "found int"), (Image.new("RGB", (0, 5)), "no pixels")])
def test_other_things_are_refused(source, message):
    with pytest.raises(UserError, match=message):
        read_frames(source)


def test_a_url_is_refused_without_a_request():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(UserError, match="found the URL"):
            read_frames(f"http://127.0.0.1:{server.getsockname()[1]}/meme.png")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_heic_without_its_library_says_what_to_install(monkeypatch):
    data = encode(picture(), "HEIC")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UserError, match="pip install pillow-heif"):
        read_frames(data)


def claiming(format, side):
    """A small file whose header claims `side` x `side` pixels."""
    data = bytearray(encode(picture(), format, lossless=True, disposal=2 if format == "GIF" else 0))
    if format == "PNG":
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    elif format == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    elif format == "GIF":
        data = data.replace(struct.pack("<HH", *picture().size), struct.pack("<HH", side, side))
    elif format == "WEBP":
        data[21:25] = struct.pack("<I", (side - 1) << 14 | (side - 1))
    return data


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    for format, side in [("PNG", 10_001), ("PNG", 60_000), ("JPEG", 30_000), ("GIF", 13_000), ("WEBP", 16_000)]:
        (tmp_path / f"{side}.{format}").write_bytes(claiming(format, side))
    with (tmp_path / "heavy.png").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    script = """
import os, pathlib, resource, sys
from PIL import Image
settings = Image.MAX_IMAGE_PIXELS
from hateful_memes.models import images, ocr
Image.init()
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 32 * 2**20,) * 2)
for name in sorted(os.listdir()):
    try:
        images.read_frames(name)
    except images.UserError as error:
        print(error)
assert Image.MAX_IMAGE_PIXELS == settings and "torch" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-W", "error", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    *too_wide, too_heavy = run.stdout.splitlines()
    # Pillow 11 sets a WebP's canvas aside as it reads the header, which fails under the cap.
    assert ["100,000,000" in message or ".WEBP" in message for message in too_wide] == [True] * 5, run.stdout
    assert "the limit is 64 MiB" in too_heavy


def test_real_files_decode_alike_from_every_kind_of_source(real_data):
    paths = sorted((real_data / "image_forms").glob("*/*.*"))
    assert paths
    for path in paths:
        with Image.open(path) as image:
            assert read_frames(path) == read_frames(path.read_bytes()) == read_frames(image), path.name


def test_real_files_show_what_a_viewer_shows(real_data):
    def first(name):
        return read_frames(real_data / "image_forms" / name)[0]

    for name in ("hopper.jpg", "hopper.gif", "hopper.avif", "hopper.tif", "hopper.bmp", "hopper_orientation_6.webp"):
        assert distance(first(f"pillow/{name}"), first("pillow/hopper.png")) < 12, name
    for name in ("Landscape_3.jpg", "Landscape_6.jpg"):
        assert distance(first(f"exif/{name}"), first("exif/Landscape_1.jpg")) < 5, name
    assert 100 < np.mean(first("pngsuite/basn0g16.png")) < 180
    assert first("pillow/transparent.webp").getpixel((0, 0)) == (255, 255, 255)
    assert len(read_frames(real_data / "image_forms/pillow/iss634.webp")) >= 4


def test_pictures_and_videos_are_known_by_their_first_bytes(tmp_path):
    wanted = [encode(picture(), format) for format in ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "ICO")]
    wanted += [b"\0\0\0\x20ftypisom", b"\0\0\0\x18ftypheic", b"\x1a\x45\xdf\xa3", b'<?xml version="1.0"?>\n<svg>']
    others = [b"", b"BMW,model,year,colour\n", b"<!DOCTYPE html><html><svg>", b"\0\0\0\x20ftypM4A ", b"P1 is first"]
    for data in wanted + others:
        (tmp_path / "file").write_bytes(data)
        assert images.is_picture_or_video(tmp_path / "file") == (data in wanted), data[:16]
    assert not images.is_picture_or_video(tmp_path) and not images.is_picture_or_video(tmp_path / "absent.png")


@pytest.mark.parametrize("size", [(70_000, 1), (1, 70_000)])
def test_a_thin_picture_is_refused(size):
    with pytest.raises(UserError, match="limit for a side is 65,535"):
        read_frames(encode(Image.new("1", size)))


def test_a_costly_format_has_a_lower_limit():
    with pytest.raises(UserError, match="the WEBP limit is 65,000,000"):
        read_frames(bytes(claiming("WEBP", 8100)))


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        *((mode, "PNG") for mode in ("RGB", "RGBA", "P", "LA", "I;16")),
        ("CMYK", "JPEG"),
        ("RGB", "JPEG"),
        ("RGB", "TIFF"),
    ],
)
def test_a_large_picture_is_reduced_and_looks_the_same(mode, format, monkeypatch):
    image = (
        Image.fromarray(np.asarray(picture().convert("L"), "<u2") * 257) if mode == "I;16" else picture().convert(mode)
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(image, format, exif=exif)
    [whole] = read_frames(data)
    monkeypatch.setattr(images, "KEPT_PIXELS", 24 * 16)
    monkeypatch.setattr(image_pixels, "BAND_PIXELS", 500)
    assert distance(read_frames(data)[0], whole.reduce(4)) < 2


@pytest.mark.skipif(sys.platform != "linux", reason="the units are Linux's")
def test_the_largest_picture_takes_well_under_a_gigabyte(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    packer = zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes(40_001)) for _ in range(10_000)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 10_000, 10_000, 8, 6, 0, 0, 0))
    (tmp_path / "clear.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b""))
    script = """
import pathlib, re
from hateful_memes.models.images import read_frames
width = read_frames("clear.png")[0].width
print(width, re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
    width, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split())
    assert width == 2500 and kilobytes < 700_000
