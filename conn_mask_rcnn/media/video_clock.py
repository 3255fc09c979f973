"""A clip's times as a player counts them: from 0, and always forwards."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from conn_mask_rcnn.errors import UserError

# In seconds. An encoder puts up to this much of its own before the sound.
_PRIMING = Fraction(1, 10)
# In seconds, and as in the ffmpeg program: a step further back or ahead is a new clock.
_STEP_BACK, _STEP_AHEAD = Fraction(1, 10), 10
_SHORTEST_FRAME = Fraction(1, 1000)
# How many frames away a misplaced time may be.
_REORDERED_FRAMES = 8


def picture_stream(clip: InputContainer) -> av.VideoStream:
    """The first video that is no cover picture."""
    for stream in clip.streams.video:
        if not stream.disposition & Disposition.attached_pic and stream.cctx is not None:
            return stream
    raise UserError(f"{clip.name}: it holds no video that can be read")


def frame_rate(clip: InputContainer) -> Fraction:
    stream = picture_stream(clip)
    return _exact(stream.guessed_rate or stream.average_rate or Fraction(25))


def seconds(ticks: int, timed: Any) -> Fraction:
    """`ticks` in the time base of a stream, packet or frame."""
    return ticks * _exact(timed.time_base)


def start_of(clip: InputContainer) -> Fraction:
    """The time in the file at which playing begins."""
    video = picture_stream(clip)
    start = seconds(video.start_time or 0, video)
    sounds = [seconds(s.start_time, s) for s in clip.streams.audio if s.start_time is not None]
    earliest = min(sounds, default=start)
    return earliest if earliest < start - _PRIMING else start


def has_jumping_clock(clip: InputContainer) -> bool:
    """Whether the format lets recordings be joined end to end, as MPEG streams do."""
    return bool(clip.format.flags & av.format.Flags.ts_discont.value)


def timed_packets(clip: InputContainer) -> Iterator[Any]:
    """All packets, with times that count from the start and run on where the clock jumps."""
    start = start_of(clip)
    joins = _Joins(-start) if has_jumping_clock(clip) else None
    for packet in clip.demux():
        shift = -start if joins is None else joins.shift_for(packet)
        if packet.pts is not None:
            packet.pts += round(shift / seconds(1, packet))
        if packet.dts is not None:
            packet.dts += round(shift / seconds(1, packet))
        yield packet


class _Joins:
    """Closes the jumps of the clock. The first stream to meet one decides for all, to keep sync."""

    def __init__(self, shift: Fraction) -> None:
        self._latest = shift
        self._shifts: dict[int, Fraction] = {}
        self._due: dict[int, Fraction] = {}  # by stream, when its next packet should come

    def shift_for(self, packet: Any) -> Fraction:
        """The seconds to add to its times."""
        stream = packet.stream_index
        shift = self._shifts.get(stream, self._latest)
        if packet.dts is None or packet.stream.type not in ("video", "audio"):
            return shift
        stated = seconds(packet.dts, packet)
        seamless = self._due.get(stream, stated + shift) - stated
        if not -_STEP_BACK <= shift - seamless <= _STEP_AHEAD:
            if shift == self._latest or abs(self._latest - seamless) > _STEP_AHEAD:
                self._latest = seamless
            shift = self._latest
        self._shifts[stream] = shift
        self._due[stream] = stated + shift + seconds(packet.duration or 0, packet)
        return shift


def in_order[Picture](
    timed: Iterable[tuple[Picture, Fraction]], period: Fraction
) -> Iterator[tuple[Picture, Fraction]]:
    """The pictures in the decoder's order, which is the right one, with times that rise.

    A picture whose time is taken comes half a `period` after the one before.
    """
    last: Fraction | None = None
    for picture, stated in _with_sorted_times(timed):
        if last is None:
            last = max(stated, Fraction(0))
        elif stated - last >= _SHORTEST_FRAME:
            last = stated
        else:
            last += max(period / 2, _SHORTEST_FRAME)
        yield picture, last


def _with_sorted_times[Picture](
    timed: Iterable[tuple[Picture, Fraction]],
) -> Iterator[tuple[Picture, Fraction]]:
    pictures: deque[Picture] = deque()
    times: list[Fraction] = []
    for picture, time in timed:
        pictures.append(picture)
        heapq.heappush(times, time)
        if len(pictures) > _REORDERED_FRAMES:
            yield pictures.popleft(), heapq.heappop(times)
    yield from zip(pictures, sorted(times), strict=True)


def _exact(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)
