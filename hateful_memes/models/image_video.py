"""A video's frames, decoded by PyAV."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from PIL import Image

from .errors import UserError
from .image_frames import Shot
from .image_pixels import reduction

# No other container is opened, since a playlist could name further files or addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "none"}


def video_shots(data: bytes, name: str, check_size: Callable[[tuple[int, int]], None]) -> Iterator[Shot]:
    try:
        import av
    except ImportError as error:
        raise UserError(f"{name} is a video, which needs `pip install av`.") from error
    with av.open(io.BytesIO(data), container_options=_CONTAINERS) as container:
        stream: Any = container.streams.best("video")
        if stream is None:
            raise UserError(f"{name} has sound but no picture. Give an image or a video.")
        check_size((stream.codec_context.width, stream.codec_context.height))
        for frame, seconds in _timed(_decoded(container, stream), stream):
            check_size((frame.width, frame.height))  # a stream can change its size
            yield Shot(seconds, frame.width * frame.height, partial(_picture, frame))


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """FFmpeg takes the end of half a file for the end of the video, so the stated length is checked."""
    end = 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            yield from packet.decode()
    stated = (container.duration or 0) / 1e6
    if end < 0.9 * stated - 0.5:
        raise ValueError(f"it ends after {end:.1f} of {stated:.1f} seconds")


def _timed(frames: Iterator[Any], stream: Any) -> Iterator[tuple[Any, float]]:
    """Each frame with its time on screen, which only the next frame tells reliably."""
    frame = next(frames, None)
    if frame is None:
        raise ValueError("it has no frames")
    for following in frames:
        yield frame, max(0.001, (following.time or 0) - (frame.time or 0))
        frame = following
    yield frame, 1 / float(stream.guessed_rate or 25)


def _picture(frame: Any, pixels: int) -> Image.Image:
    factor = reduction((frame.width, frame.height), pixels)
    width, height = max(1, frame.width // factor), max(1, frame.height // factor)
    return frame.to_image(width=width, height=height, interpolation="AREA").rotate(frame.rotation, expand=True)
