"""Writing pictures as a video, in step with the sound of the clip that they were made from."""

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
from conn_mask_rcnn.media.video import frame_rate, naming_errors, open_clip

_BT709 = 1
_SOUND_RATE = 48_000


class _Codec(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]


class _Format(NamedTuple):
    container: str
    opaque: _Codec
    transparent: _Codec | None
    sound: tuple[str, ...]  # the codecs that are copied. Any other becomes the first


_H264 = _Codec("libx264", "yuv420p", {"crf": "17", "preset": "veryfast"})
_VP9 = {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"}
# A fixed quantiser of 6, which FFmpeg counts in units of 118.
_PRORES = {"profile": "4444", "flags": "+qscale", "global_quality": str(6 * 118)}
_FORMATS = {
    ".mp4": _Format("mp4", _H264, None, ("aac", "mp3")),
    ".mov": _Format(
        "mov",
        _H264,
        _Codec("prores_ks", "yuva444p10le", _PRORES),
        ("aac", "alac", "pcm_s16le", "pcm_s24le"),
    ),
    ".webm": _Format(
        "webm",
        _Codec("libvpx-vp9", "yuv420p", _VP9),
        _Codec("libvpx-vp9", "yuva420p", _VP9),
        ("opus", "vorbis"),
    ),
    ".mkv": _Format(
        "matroska",
        _Codec("ffv1", "bgr0", {}),
        _Codec("ffv1", "bgra", {}),
        ("aac", "opus", "mp3", "flac"),
    ),
}
_SOUND_ENCODERS = {"opus": "libopus"}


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
    def __init__(
        self, output: OutputContainer, source: InputContainer, kind: _Format, threads: int
    ) -> None:
        self._output, self._source, self._kind, self._threads = output, source, kind, threads
        self._video: Any = None
        self._sounds: dict[int, Any] = {}
        self._packets: Iterator[Any] = (
            source.demux(source.streams.audio) if source.streams.audio else iter(())
        )
        self._durations: dict[int, int] = {}
        self.notes: list[str] = []

    def add(self, picture: np.ndarray, time: Fraction, duration: Fraction) -> None:
        """uint8 (H, W), RGB (H, W, 3) or RGBA (H, W, 4), to be shown from `time` in seconds."""
        if picture.ndim == 2:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
        if self._video is None:
            self._add_streams(*picture.shape)
        frame = av.VideoFrame.from_ndarray(picture, "rgba" if picture.shape[2] == 4 else "rgb24")
        context = self._video.codec_context
        if not context.format.is_rgb:
            colours: dict[str, Any] = {
                "dst_colorspace": Colorspace.ITU709,
                "dst_color_range": ColorRange.MPEG,
            }
            frame = frame.reformat(format=context.format, threads=1, **colours)
        frame.time_base, frame.pts = context.time_base, round(time / context.time_base)
        self._durations[frame.pts] = round(duration / context.time_base)
        self._encode(frame)
        self._copy_sound(until=time)

    def finish(self) -> None:
        self._encode(None)
        self._copy_sound(until=float("inf"))
        for index, sound in self._sounds.items():
            if not self._can_copy(self._source.streams[index]):
                self._output.mux(sound.encode(None))

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._output.mux(packet)

    def _add_streams(self, height: int, width: int, channels: int) -> None:
        codec = self._kind.transparent if channels == 4 else self._kind.opaque
        assert codec is not None
        original = self._source.streams.video[0]
        video: Any = self._output.add_stream(codec.name, frame_rate(self._source), codec.options)
        context = video.codec_context
        context.width, context.height = width, height
        # H.264 can halve the colours' resolution only in a picture of even sides.
        is_odd = codec is _H264 and (width % 2 or height % 2)
        context.pix_fmt = "yuv444p" if is_odd else codec.pixel_format
        video.time_base = context.time_base = original.time_base
        context.thread_count = self._threads
        if not context.format.is_rgb:
            context.colorspace, context.color_range = _BT709, ColorRange.MPEG
        context.color_primaries = original.codec_context.color_primaries
        context.color_trc = original.codec_context.color_trc
        self._video = video
        for sound in self._source.streams.audio:
            if sound.codec_context is not None:  # phones add tracks that FFmpeg cannot decode
                self._sounds[sound.index] = self._add_sound(sound)

    def _add_sound(self, sound: Any) -> Any:
        if self._can_copy(sound):
            return self._output.add_stream_from_template(sound)
        encoder = _SOUND_ENCODERS.get(self._kind.sound[0], self._kind.sound[0])
        layout = "mono" if sound.codec_context.channels == 1 else "stereo"
        return self._output.add_stream(encoder, _SOUND_RATE, layout=layout)

    def _can_copy(self, sound: Any) -> bool:
        return sound.codec_context.codec.canonical_name in self._kind.sound

    def _copy_sound(self, until: Fraction | float) -> None:
        """So that sound and pictures are interleaved, and neither piles up in memory."""
        for packet in self._packets:
            if (sound := self._sounds.get(packet.stream.index)) is None:
                continue
            time = (packet.pts or 0) * packet.time_base
            if not self._can_copy(packet.stream):
                for samples in packet.decode():
                    self._output.mux(sound.encode(samples))
            elif packet.size:
                packet.stream = sound
                self._output.mux(packet)
            if time > until:
                return
