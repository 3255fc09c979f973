"""From decoded frames to what a player shows, with FFmpeg's filters."""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import Any

import av
from av.filter import Graph
from av.video.reformatter import ColorPrimaries, ColorTrc

from conn_mask_rcnn.media.decoding import check_size

# A filter's name and its arguments.
Step = tuple[str, str]

_UNSPECIFIED_MATRIX = 2
_HD_HEIGHT = 720
_HDR = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_WIDE_GAMUTS = ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432
# By degrees clockwise.
_TURNS: dict[int, list[Step]] = {
    0: [],
    90: [("transpose", "clock")],
    180: [("hflip", ""), ("vflip", "")],
    270: [("transpose", "cclock")],
}


def shown_frames(
    frames: Iterable[av.VideoFrame], stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """In RGB or RGBA, upright, with square pixels, and all of the first one's size."""
    size, turns = None, []
    # A graph is built for one form of frame, which a recording may change on the way.
    for _, run in groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
        first = next(run)
        if size is None:
            size, turns = _shown_size(first, stream), _turns(first)
            check_size(stream.container.name, *size)
        graph = build_graph(first, stream.time_base, [*_conversion(first, stream, size), *turns])
        for frame in chain([first], run, [None]):
            yield from filtered(graph, frame)


def build_graph(first: av.VideoFrame | av.AudioFrame, time_base: Any, steps: list[Step]) -> Graph:
    """A chain of filters, for pictures or sound in the form of `first`."""
    graph = Graph()
    graph.threads = 1
    if isinstance(first, av.VideoFrame):
        source, sink = graph.add_buffer(first, time_base=time_base), graph.add("buffersink")
    else:
        source, sink = graph.add_abuffer(first, time_base=time_base), graph.add("abuffersink")
    filters = [graph.add(name, arguments or None) for name, arguments in steps]
    graph.link_nodes(source, *filters, sink).configure()
    return graph


def filtered(graph: Graph, frame: av.VideoFrame | av.AudioFrame | None) -> Iterator[Any]:
    """The frames that are ready once this one has gone in. None brings out the rest."""
    graph.push(frame)
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.pull()


def shown_colours(stream: av.VideoStream) -> tuple[int, int]:
    """The primaries and the transfer that `shown_frames` are in, as codes of ITU-T H.273."""
    if _needs_mapping(stream):
        return ColorPrimaries.BT709, ColorTrc.BT709
    return stream.cctx.color_primaries, stream.cctx.color_trc


def _needs_mapping(stream: av.VideoStream) -> bool:
    return stream.cctx.color_trc in _HDR or stream.cctx.color_primaries in _WIDE_GAMUTS


def _conversion(frame: av.VideoFrame, stream: av.VideoStream, size: tuple[int, int]) -> list[Step]:
    steps: list[Step] = []
    if frame.interlaced_frame:
        steps.append(("bwdif", "mode=send_frame:deint=interlaced"))
    top, bottom, left, right = _margins(stream)
    if top or bottom or left or right:
        steps.append(("crop", f"iw-{left + right}:ih-{top + bottom}:{left}:{top}:exact=1"))
    scale = f"w={size[0]}:h={size[1]}"
    if frame.colorspace == _UNSPECIFIED_MATRIX and frame.height >= _HD_HEIGHT:
        scale += ":in_color_matrix=bt709"  # as players assume
    if _needs_mapping(stream):
        intent = "perceptual" if stream.cctx.color_trc in _HDR else "relative_colorimetric"
        scale += f":out_primaries=bt709:out_transfer=bt709:intent={intent}"
    has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    return [*steps, ("scale", scale), ("format", "rgba" if has_alpha else "rgb24")]


def _margins(stream: av.VideoStream) -> tuple[int, ...]:
    """What the container hides at the top, bottom, left and right."""
    return struct.unpack("<4I", stream.cctx.coded_side_data.get("frame_cropping", bytes(16)))


def _shown_size(frame: av.VideoFrame, stream: av.VideoStream) -> tuple[int, int]:
    """Before it is turned. A width that changes becomes even, as H.264 needs."""
    top, bottom, left, right = _margins(stream)
    width, aspect = frame.width - left - right, float(stream.sample_aspect_ratio or 1)
    return width if aspect == 1 else 2 * round(width * aspect / 2), frame.height - top - bottom


def _turns(frame: av.VideoFrame) -> list[Step]:
    """The display matrix, as a mirror if it has one, and then a rotation."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    mirror = [("vflip", "")] if a * d < b * c else []
    angle = math.atan2(b, a)
    return mirror + _TURNS.get(round(math.degrees(angle)) % 360, [("rotate", str(angle))])
