"""Carrying a clip's sound and subtitles over to a result."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.filter import Graph
from av.stream import Disposition

from conn_mask_rcnn.media.video_clock import (
    has_jumping_clock,
    picture_stream,
    seconds,
    timed_packets,
)
from conn_mask_rcnn.media.video_filters import build_graph, filtered

_SOUND_RATE = 48_000
_BITS_PER_CHANNEL = 96_000
_SOUND_ENCODERS = {"opus": "libopus"}
# By their number of channels, the layouts that every encoder and player knows.
_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}
# An edit list hides up to this many packets of the encoder's own. Any more are a cut.
_PRIMING_PACKETS = 3
_KEPT_TAGS = "language", "title"
# FFmpeg writes these languages to a MOV only in this spelling.
_QUICKTIME_LANGUAGES = {"deu": "ger", "fre": "fra", "nld": "dut", "swe": "sve", "zho": "chi"}


class Tracks:
    """All of a clip's tracks but its picture. `dropped` describes those that are left out.

    Args:
        sound: the codecs that are copied. Any other becomes the first.
        subtitles: the codecs that the output can hold.
    """

    def __init__(
        self,
        source: InputContainer,
        output: OutputContainer,
        sound: tuple[str, ...],
        subtitles: tuple[str, ...],
    ) -> None:
        self.dropped: list[str] = []
        self._tracks: dict[int, _Copy | _Recoding] = {}
        for stream in source.streams:
            codec = stream.cctx.codec.canonical_name if stream.cctx else None
            if stream.type == "audio" and codec in sound and _plays_as_stored(stream):
                self._add(stream, _Copy(stream, output))
            elif stream.type == "audio" and (layout := _layout_for(stream)):
                self._add(stream, _Recoding(output, sound[0], layout))
            elif stream.type == "subtitle" and codec in subtitles:
                self._add(stream, _Copy(stream, output))
            elif _is_for_viewers(stream) and stream.index != picture_stream(source).index:
                about = ", ".join(filter(None, [stream.language, codec]))
                self.dropped.append(f"{stream.type} track {stream.index} ({about or 'unknown'})")
        self._packets = timed_packets(source) if self._tracks else iter(())

    def packets_until(self, time: Fraction | float) -> Iterator[Any]:
        """The output's next packets. Taken in step with the pictures, they never pile up."""
        for packet in self._packets:
            is_later = packet.dts is not None and seconds(packet.dts, packet) > time
            if track := self._tracks.get(packet.stream_index):
                yield from track.carry(packet)
            if is_later:
                return

    def remaining_packets(self) -> Iterator[Any]:
        yield from self.packets_until(float("inf"))
        for track in self._tracks.values():
            if isinstance(track, _Recoding):
                yield from track.finish()

    def _add(self, source: Any, track: "_Copy | _Recoding") -> None:
        track.stream.metadata.clear()
        track.stream.metadata.update(_tags_of(source, track.stream.container.format.name))
        track.stream.disposition = source.disposition
        self._tracks[source.index] = track


class _Copy:
    def __init__(self, source: Any, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(source)
        self._last = float("-inf")

    def carry(self, packet: Any) -> Iterator[Any]:
        if not packet.size or packet.pts is None:
            return
        if self.stream.type == "subtitle" and packet.pts < 0:
            packet.duration = max(0, packet.pts + (packet.duration or 0))
            packet.pts = 0
            if not packet.duration:
                return
        # Subtitles may begin together, but a muxer refuses sound whose time does not move on.
        if packet.pts > self._last or (packet.pts == self._last and self.stream.type != "audio"):
            self._last = packet.dts = packet.pts
            packet.stream = self.stream
            yield packet


class _Recoding:
    """Sound as it is heard: what is cut off or overlaps is left out, and gaps are silent."""

    def __init__(self, output: OutputContainer, codec: str, layout: str) -> None:
        encoder = _SOUND_ENCODERS.get(codec, codec)
        bit_rate = _BITS_PER_CHANNEL * av.AudioLayout(layout).nb_channels
        self.stream: Any = output.add_stream(encoder, _SOUND_RATE, layout=layout, bit_rate=bit_rate)
        self._resampler: Graph | None = None
        self._form: tuple[str, str, int] | None = None
        self._written = 0

    def carry(self, packet: Any) -> Iterator[Any]:
        try:
            frames = packet.decode()
        except av.InvalidDataError:  # a player goes on too
            return
        for frame in frames:
            form = frame.format.name, frame.layout.name, frame.sample_rate
            if form != self._form:  # broadcasts switch between stereo and surround
                yield from self._encode(None)
                self._form, self._resampler = form, self._new_resampler(frame)
            yield from self._encode(frame)

    def finish(self) -> Iterator[Any]:
        yield from self._encode(None)
        yield from self.stream.encode(None)

    def _new_resampler(self, first: av.AudioFrame) -> Graph:
        """PyAV's own resampler ignores times where the sound's form stays the same."""
        context, start = self.stream.cctx, self._written * first.sample_rate // _SOUND_RATE
        timing = f"{_SOUND_RATE}:async=1:min_hard_comp=0.02:first_pts={start}"
        form = f"sample_fmts={context.format.name}:channel_layouts={context.layout.name}"
        return build_graph(first, first.time_base, [("aresample", timing), ("aformat", form)])

    def _encode(self, frame: av.AudioFrame | None) -> Iterator[Any]:
        for samples in filtered(self._resampler, frame) if self._resampler else ():
            samples.time_base, samples.pts = Fraction(1, _SOUND_RATE), self._written
            self._written += samples.samples
            yield from self.stream.encode(samples)


def _tags_of(source: Any, container: str) -> dict[str, str]:
    tags = {key.lower(): text for key, text in source.metadata.items() if key.lower() in _KEPT_TAGS}
    if container == "mov" and (language := tags.get("language", "und")) != "und":
        tags["language"] = _QUICKTIME_LANGUAGES.get(language, language)
        tags.setdefault("title", language)  # for one that QuickTime has no code for
    return tags


def _plays_as_stored(sound: Any) -> bool:
    """Whether its packets can be copied. They must not hold sound that an edit list cut off."""
    is_cut = any(entry.is_discard for entry in islice(sound.index_entries, _PRIMING_PACKETS, None))
    return not is_cut and not has_jumping_clock(sound.container)


def _layout_for(sound: Any) -> str | None:
    """The smallest that has room for its channels. Phones add tracks that FFmpeg cannot decode."""
    channels = sound.cctx.channels if sound.cctx else 0
    return next((name for room, name in _LAYOUTS.items() if 0 < channels <= room), None)


def _is_for_viewers(stream: Any) -> bool:
    is_cover = stream.disposition & Disposition.attached_pic
    return stream.type in ("video", "audio", "subtitle") and not is_cover
