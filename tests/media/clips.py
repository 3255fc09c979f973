"""Clips with the quirks that cameras and editors give them, and a plain reading of results."""

import av
import numpy as np

from conn_mask_rcnn.media.video import read_frames
from conn_mask_rcnn.media.video_clock import seconds
from conn_mask_rcnn.media.video_writer import write_clip

RATE, SOUND_RATE = 10, 48_000


def steps(count, shape=(48, 64, 3)):
    """Frames whose grey tells their number."""
    return [np.full(shape, 8 * number, np.uint8) for number in range(count)]


def numbers(frames):
    return [round(frame.pixels.mean() / 8) for frame in frames]


def times(frames):
    return [float(frame.time) for frame in frames]


def film(path, frames, *, codec="libx264", form="yuv420p", sounds=(), prepare=None, **options):
    """`sounds` are (codec, layout, language). A beep fills the half second from 1.5 s on."""
    with av.open(str(path), "w", options=options) as clip:
        video = clip.add_stream(codec, RATE)
        video.cctx.height, video.cctx.width, video.cctx.pix_fmt = *frames[0].shape[:2], form
        if prepare:
            prepare(video)
        tracks = [clip.add_stream(name, SOUND_RATE, layout=layout) for name, layout, _ in sounds]
        for track, (_, _, language) in zip(tracks, sounds, strict=True):
            track.metadata["language"] = language
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
            frame.pts = number
            clip.mux(video.encode(frame))
            for track in tracks:
                clip.mux(track.encode(_sound_of_frame(number, track.cctx.layout)))
        for stream in (video, *tracks):
            clip.mux(stream.encode(None))
    return path


def _sound_of_frame(number, layout):
    length = SOUND_RATE // RATE
    wave = np.zeros((len(layout.channels), length), np.float32)
    if 15 <= number < 20:
        wave[:] = np.sin(np.arange(length) * 2 * np.pi / 100) / 2
    samples = av.AudioFrame.from_ndarray(wave, "fltp", layout.name)
    samples.sample_rate, samples.pts = SOUND_RATE, number * length
    return samples


def remux(path, *sources, shift=0, retime=None):
    """The sources' packets in one file, `shift` seconds later, and changed by `retime`."""
    with av.open(str(path), "w") as clip:
        opened = [av.open(str(source)) for source in sources]
        copies = [[clip.add_stream_from_template(s) for s in each.streams] for each in opened]
        for source, streams in zip(opened, copies, strict=True):
            for original, copy in zip(source.streams, streams, strict=True):
                copy.metadata.update(original.metadata)
            with source:
                for packet in filter(lambda packet: packet.size, source.demux()):
                    ticks = round(shift / seconds(1, packet))
                    packet.pts += ticks
                    packet.dts = None if packet.dts is None else packet.dts + ticks
                    if retime:
                        retime(packet)
                    packet.stream = streams[packet.stream_index]
                    clip.mux(packet)
    return path


def rewrite(source, suffix, draw=lambda pixels: pixels):
    """The clip through the reader and the writer. Returns the result and the writer's notes."""
    path = source.with_name(f"result.{suffix}")
    with write_clip(path, source, 1) as writer:
        for frame in read_frames(source):
            writer.add(draw(frame.pixels), frame.time, frame.duration)
    return path, writer.notes


def heard(path, **options):
    """When the beep begins, counted from the first picture, and the seconds of sound."""
    with av.open(str(path), options=options) as clip:
        video = clip.streams.video[0]
        start = float(video.start_time * video.time_base)
        frames = list(clip.decode(audio=0))
    first = next(frame for frame in frames if np.abs(frame.to_ndarray()).max() > 0.2)
    offset = np.argmax(np.abs(first.to_ndarray()[0]) > 0.2) / first.sample_rate
    return first.time + offset - start, sum(frame.samples / frame.sample_rate for frame in frames)
