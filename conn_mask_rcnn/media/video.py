"""Reading the frames of a video file, with PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Colorspace
from PIL import Image

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import check_size

_UNSPECIFIED_COLORSPACE = 2
_HD_HEIGHT = 720
# A whole clip's last packet may end this long, and two frames, before its stated length.
_SLACK_SECONDS = 0.2


class Frame(NamedTuple):
    pixels: np.ndarray  # uint8 (H, W, 3) RGB, upright and with square pixels
    time: Fraction  # in seconds
    duration: Fraction

    @property
    def picture(self) -> np.ndarray | Image.Image:
        """The frame in a form that `Predictor` takes, with its transparency."""
        return self.pixels if self.pixels.shape[2] == 3 else Image.fromarray(self.pixels)


@contextmanager
def open_clip(path: Path) -> Iterator[InputContainer]:
    # As an open file, so that neither its name nor a playlist in it can point FFmpeg elsewhere.
    with (
        naming_errors(path),
        path.open("rb") as file,
        av.open(file, "r", container_options={"protocol_whitelist": "none"}) as clip,
    ):
        if not clip.streams.video:
            raise UserError(f"{path}: it holds no video")
        yield clip


def frame_rate(clip: InputContainer) -> Fraction:
    stream = clip.streams.video[0]
    rate = stream.guessed_rate or stream.average_rate or Fraction(25)
    return Fraction(rate.numerator, rate.denominator)


def read_frames(path: Path) -> Iterator[Frame]:
    """As a player shows them."""
    with open_clip(path) as clip:
        stream, period = clip.streams.video[0], 1 / frame_rate(clip)
        aspect = float(stream.sample_aspect_ratio or 1)
        size: tuple[int, int] | None = None
        end = Fraction(0)
        for frame in _decode_whole(clip, path):
            size = size or (_shown_width(frame.width, aspect), frame.height)
            check_size(path, *size)
            is_hd = frame.colorspace == _UNSPECIFIED_COLORSPACE and frame.height >= _HD_HEIGHT
            rgb = frame.reformat(*size, "rgb24", Colorspace.ITU709 if is_hd else None, threads=1)
            pixels = np.ascontiguousarray(np.rot90(rgb.to_ndarray(), round(frame.rotation / 90)))
            time = end if frame.pts is None else frame.pts * stream.time_base
            duration = frame.duration * stream.time_base if frame.duration else period
            end = time + duration
            yield Frame(pixels, time, duration)
        if size is None:
            raise UserError(f"{path}: it holds no frame that can be read")


def _decode_whole(clip: InputContainer, path: Path) -> Iterator[av.VideoFrame]:
    """The first video's frames. FFmpeg takes a Matroska or AVI file that breaks off as finished."""
    video, reached = clip.streams.video[0], 0.0
    for packet in clip.demux():
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            reached = max(reached, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == video.index:
            yield from video.decode(packet)
    stated = (clip.duration or 0) / av.time_base
    is_short = stated - reached > _SLACK_SECONDS + 2 / frame_rate(clip)
    if is_short and clip.format.name.startswith(("matroska", "avi")):
        raise UserError(f"{path}: it is cut short, at {reached:.1f} of {stated:.1f} seconds")


def _shown_width(width: int, aspect: float) -> int:
    """An even one where it changes, which H.264 needs to play everywhere."""
    return width if aspect == 1 else 2 * round(width * aspect / 2)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise UserError(f"{path}: {error.strerror}") from error
