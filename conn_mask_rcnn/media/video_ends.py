"""Noticing that a video file breaks off. FFmpeg takes such a file as finished."""

import os
import struct
from pathlib import Path

import av
from av.container import InputContainer

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.video_clock import frame_rate, picture_stream, seconds

# A whole clip's last packet may end this long, and two frames, before its stated length.
_SLACK_SECONDS = 0.2
# An AVI that was written to a pipe states this many frames.
_UNKNOWN_COUNT = 2**30
_FIRST_BOXES = b"ftyp", b"moov", b"mdat", b"wide"
# Phones append data of their own, so only these boxes must be whole.
_NEEDED_BOXES = b"moov", b"moof", b"mdat"


def check_boxes(path: Path) -> None:
    """An MP4 or MOV is a row of boxes, and each begins with its size."""
    kinds = set()
    with path.open("rb") as file:
        start, length = 0, file.seek(0, os.SEEK_END)
        while start < length:
            file.seek(start)
            size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            if start == 0 and kind not in _FIRST_BOXES:
                return
            kinds.add(kind)
            size = long_size if size == 1 else size
            start = start + size if size >= 8 else length  # 0 stands for all the rest
            if kind in _NEEDED_BOXES:
                _check_size(path, start, length)
    if b"mdat" in kinds and b"moov" not in kinds:
        raise UserError(f"{path}: it is cut short, before the index that a recording ends with")


def check_index(clip: InputContainer, path: Path) -> None:
    """An MP4 or MOV that ends between two boxes still lists the packets that it lacks."""
    if "mp4" in clip.format.name:
        ends = (entry.pos + entry.size for stream in clip.streams for entry in stream.index_entries)
        _check_size(path, max(ends, default=0), path.stat().st_size)


def check_length(clip: InputContainer, path: Path, reached: float) -> None:
    """Matroska and AVI state their length, which the last packet must have `reached`."""
    if clip.format.name == "avi":  # FFmpeg shortens its duration to fit what is left
        video = picture_stream(clip)
        stated = 0 if video.frames >= _UNKNOWN_COUNT else float(seconds(video.frames, video))
    elif clip.format.name.startswith("matroska"):
        stated = (clip.duration or 0) / av.time_base
    else:
        return
    if stated - reached > _SLACK_SECONDS + 2 / frame_rate(clip):
        raise UserError(f"{path}: it is cut short, at {reached:.1f} of {stated:.1f} seconds")


def _check_size(path: Path, needed: int, length: int) -> None:
    if needed > length:
        raise UserError(f"{path}: it is cut short, at {length:,} of {needed:,} bytes or more")
