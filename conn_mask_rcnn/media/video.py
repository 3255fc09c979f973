"""Reading the frames of a video file, with PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.video_clock import (
    frame_rate,
    in_order,
    picture_stream,
    seconds,
    start_of,
    timed_packets,
)
from conn_mask_rcnn.media.video_ends import check_boxes, check_index, check_length
from conn_mask_rcnn.media.video_filters import shown_frames

# FFmpeg's own decoders for these codecs drop the alpha.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


class Frame(NamedTuple):
    pixels: np.ndarray  # uint8 (H, W, 3) RGB or (H, W, 4) RGBA, upright and with square pixels
    time: Fraction  # in seconds from the clip's start
    duration: Fraction

    @property
    def picture(self) -> np.ndarray | Image.Image:
        """The frame in a form that `Predictor` takes, with its transparency."""
        return self.pixels if self.pixels.shape[2] == 3 else Image.fromarray(self.pixels)


@contextmanager
def open_clip(path: Path) -> Iterator[InputContainer]:
    with naming_errors(path), path.open("rb") as file:
        check_boxes(path)
        # As an open file, so that neither its name nor a playlist in it can point FFmpeg elsewhere.
        with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as clip:
            check_index(clip, path)
            yield clip


def read_frames(path: Path) -> Iterator[Frame]:
    """As a player on an ordinary display shows them."""
    with open_clip(path) as clip:
        period, is_empty = 1 / frame_rate(clip), True
        frames = shown_frames(_decode_whole(clip, path), picture_stream(clip))
        for frame, time in in_order(_stated_times(frames, clip), period):
            duration = seconds(frame.duration, frame) if frame.duration else period
            is_empty = False
            yield Frame(np.ascontiguousarray(frame.to_ndarray()), time, duration)
        if is_empty:
            raise UserError(f"{path}: it holds no frame that can be read")


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise UserError(f"{path}: {error.strerror}") from error


def _stated_times(
    frames: Iterable[av.VideoFrame], clip: InputContainer
) -> Iterator[tuple[av.VideoFrame, Fraction]]:
    period, following, delay = 1 / frame_rate(clip), Fraction(0), None
    for frame in frames:
        time = following if frame.pts is None else seconds(frame.pts, frame)
        if delay is None:
            # AVI stores no times. Those that FFmpeg makes up are late by the decoder's delay.
            delay = time if clip.format.name == "avi" else Fraction(0)
        following = time + period
        yield frame, time - delay


def _decode_whole(clip: InputContainer, path: Path) -> Iterator[av.VideoFrame]:
    video, reached = picture_stream(clip), Fraction(0)
    decoder, has_begun = _decoder_of(video), False
    for packet in timed_packets(clip):
        if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
            reached = max(reached, seconds(ticks + (packet.duration or 0), packet))
        if packet.stream_index != video.index:
            continue
        has_begun = has_begun or packet.is_keyframe
        try:
            yield from decoder.decode(packet)
        except av.InvalidDataError:
            if has_begun:  # a recording may start between two key frames
                raise
    check_length(clip, path, float(reached + max(start_of(clip), Fraction(0))))


def _decoder_of(video: av.VideoStream) -> av.VideoCodecContext:
    tags = {key.lower(): value for key, value in video.metadata.items()}
    name = _ALPHA_DECODERS.get(video.cctx.codec.canonical_name)
    if name is None or tags.get("alpha_mode") != "1":
        return video.cctx
    decoder = av.CodecContext.create(name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.color_primaries, decoder.color_trc = video.cctx.color_primaries, video.cctx.color_trc
    return decoder
