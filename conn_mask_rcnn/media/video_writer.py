"""Writing pictures as a video, in step with the sound of the clip that they were made from."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Colorspace

from conn_mask_rcnn.files import atomic_path
from conn_mask_rcnn.media.video import naming_errors, open_clip
from conn_mask_rcnn.media.video_clock import frame_rate, picture_stream, seconds
from conn_mask_rcnn.media.video_filters import shown_colours
from conn_mask_rcnn.media.video_tracks import Tracks

_BT709 = 1
_TICKS_PER_SECOND = 1000  # at least


class _Codec(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]


class _Format(NamedTuple):
    container: str
    opaque: _Codec
    transparent: _Codec | None
    sound: tuple[str, ...]  # the codecs that are copied. Any other becomes the first
    subtitles: tuple[str, ...]


_H264 = _Codec("libx264", "yuv420p", {"crf": "17", "preset": "veryfast"})
_VP9 = {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"}
# A fixed quantiser of 6, which FFmpeg counts in units of 118.
_PRORES = {"profile": "4444", "flags": "+qscale", "global_quality": str(6 * 118)}
_FORMATS = {
    ".mp4": _Format("mp4", _H264, None, ("aac", "mp3"), ("mov_text",)),
    ".mov": _Format(
        "mov",
        _H264,
        _Codec("prores_ks", "yuva444p10le", _PRORES),
        ("aac", "alac", "pcm_s16le", "pcm_s24le"),
        ("mov_text",),
    ),
    ".webm": _Format(
        "webm",
        _Codec("libvpx-vp9", "yuv420p", _VP9),
        _Codec("libvpx-vp9", "yuva420p", _VP9),
        ("opus", "vorbis"),
        ("webvtt",),
    ),
    ".mkv": _Format(
        "matroska",
        _Codec("ffv1", "bgr0", {}),
        _Codec("ffv1", "bgra", {}),
        ("aac", "opus", "mp3", "flac"),
        ("subrip", "ass", "webvtt", "dvd_subtitle"),
    ),
}


@contextmanager
def write_clip(path: Path, source: Path, threads: int) -> Iterator["ClipWriter"]:
    """The file appears once it is whole. It has none of the source's metadata, such as GPS."""
    kind = _FORMATS[path.suffix.lower()]
    with ExitStack() as stack:
        clip = stack.enter_context(open_clip(source))
        stack.enter_context(naming_errors(path))
        scratch = stack.enter_context(atomic_path(path))
        options = {"movflags": "+faststart"} if kind.container in ("mp4", "mov") else {}
        output = stack.enter_context(av.open(str(scratch.absolute()), "w", kind.container, options))
        writer = ClipWriter(output, clip, kind, threads)
        yield writer
        writer.finish()


class ClipWriter:
    """Takes a result's pictures. Its `notes` name the source's tracks that it does not hold."""

    def __init__(
        self, output: OutputContainer, source: InputContainer, kind: _Format, threads: int
    ) -> None:
        self._output, self._source, self._kind, self._threads = output, source, kind, threads
        self._video: Any = None
        self._tracks: Tracks
        self._durations: dict[int, int] = {}
        self.notes: list[str] = []

    def add(self, picture: np.ndarray, time: Fraction, duration: Fraction) -> None:
        """uint8 (H, W), RGB (H, W, 3) or RGBA (H, W, 4), to be shown from `time` in seconds."""
        if self._video is None:
            self._add_video(picture)
            self._add_tracks()
        frame = self._frame_of(picture)
        tick = seconds(1, self._video.cctx)
        frame.time_base, frame.pts = tick, round(time / tick)
        self._durations[frame.pts] = round(duration / tick)
        self._encode(frame)
        for packet in self._tracks.packets_until(time):
            self._output.mux(packet)

    def finish(self) -> None:
        self._encode(None)
        for packet in self._tracks.remaining_packets():
            self._output.mux(packet)

    def _frame_of(self, picture: np.ndarray) -> av.VideoFrame:
        context = self._video.cctx
        if picture.ndim == 2:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
        below, beside = context.height - picture.shape[0], context.width - picture.shape[1]
        if below or beside:
            picture = cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        frame = av.VideoFrame.from_ndarray(picture, "rgba" if picture.shape[2] == 4 else "rgb24")
        if context.format.is_rgb:
            return frame
        return frame.reformat(
            format=context.format,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._output.mux(packet)

    def _add_video(self, picture: np.ndarray) -> None:
        codec = self._kind.transparent if picture.shape[2:] == (4,) else self._kind.opaque
        assert codec is not None
        original = picture_stream(self._source)
        video: Any = self._output.add_stream(codec.name, frame_rate(self._source), codec.options)
        context = video.cctx
        height, width = picture.shape[:2]
        if codec is _H264:  # browsers play it only in 4:2:0, which needs even sides
            height, width = height + height % 2, width + width % 2
        context.width, context.height, context.pix_fmt = width, height, codec.pixel_format
        tick = seconds(1, original)
        video.time_base = context.time_base = tick / math.ceil(tick * _TICKS_PER_SECOND)
        context.thread_count = self._threads
        if not context.format.is_rgb:
            context.colorspace, context.color_range = _BT709, ColorRange.MPEG
        # A map's grey is no colour of the clip's.
        colours = (_BT709, _BT709) if picture.ndim == 2 else shown_colours(original)
        context.color_primaries, context.color_trc = colours
        self._video = video

    def _add_tracks(self) -> None:
        kind = self._kind
        self._tracks = Tracks(self._source, self._output, kind.sound, kind.subtitles)
        if dropped := ", ".join(self._tracks.dropped):
            self.notes.append(f"{self._source.name}: dropped from the result: {dropped}")
