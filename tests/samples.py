"""Small photos, masks and COCO files that the data tests write to disk."""

import json
import struct

import av
import numpy as np
from PIL import ExifTags, Image

HEIGHT, WIDTH = 60, 80
COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 64, 0), (30, 90, 250)], np.uint8)
# How a camera stores an upright (H, W) picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, 1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, 3),
}


def photo():
    """Smooth, and different under every flip and turn."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    return np.stack([3 * x, 4 * y, x + y], axis=2).astype(np.uint8)


def labels():
    """A ring, a block that touches it, and a line one pixel wide."""
    array = np.zeros((HEIGHT, WIDTH), np.uint8)
    array[5:35, 5:35] = 1
    array[15:25, 15:25] = 0
    array[10:40, 35:60] = 2
    array[50, 10:70] = 3
    return array


def box(top, left, bottom, right, shape=(HEIGHT, WIDTH)):
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def grey(mask):
    return mask.astype(np.uint8) * 255


def paletted(indices, colours=COLOURS):
    image = Image.fromarray(indices)
    palette = np.full((256, 3), 200, np.uint8)
    palette[: len(colours)] = colours
    image.putpalette(palette.tobytes())
    return image


def grey_cyan_profile():
    """A CMYK ICC profile in which cyan is a grey of lightness 50, which is sRGB 119."""
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).flat)
    table = (
        b"mft1"
        + bytes(4)
        + bytes([4, 3, 2, 0])
        + identity
        + 4 * ramp
        + bytes([255, 128, 128] + [128] * 42 + [0, 128, 128])
        + 3 * ramp
    )
    header = struct.pack(
        ">I4xI4s4s4s12x4s", 144 + len(table), 0x02100000, b"prtr", b"CMYK", b"Lab ", b"acsp"
    )
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def save(path, pixels, orientation=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    image.save(path, **options)
    return path


def save_pairs(images, masks, names="abc", mask=None):
    for name in names:
        save(images / f"{name}.jpg", photo())
        save(masks / f"{name}.png", paletted(labels()) if mask is None else mask)


def save_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def coco_file():
    """Two classes with odd ids, a polygon, a crowd as plain RLE, and an image with no object."""
    size = {"height": HEIGHT, "width": WIDTH}
    crowd = {"size": [HEIGHT, WIDTH], "counts": [0, 2 * HEIGHT, (WIDTH - 2) * HEIGHT]}
    return {
        "categories": [{"id": 90, "name": "dog"}, {"id": 7, "name": "cat"}],
        "images": [{"id": 11, "file_name": "a.jpg"} | size, {"id": 5, "file_name": "b.jpg"} | size],
        "annotations": [
            {"image_id": 11, "category_id": 90, "segmentation": [[10, 5, 30, 5, 30, 25, 10, 25]]},
            {"image_id": 11, "category_id": 7, "segmentation": crowd, "iscrowd": 1},
        ],
    }


def save_clip(path, frames, rate=25, *, rotation=0, sound=False, ticks=None):
    """`ticks` are the frames' times, in periods of `rate`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as clip:
        video = clip.add_stream("libx264", rate, {"crf": "8"})
        context = video.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape[:2], "yuv444p"
        if rotation:
            video.set_display_rotation(rotation)
        audio = clip.add_stream("aac", 44_100, layout="mono") if sound else None
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = tick
            clip.mux(video.encode(frame))
        clip.mux(video.encode(None))
        if audio:
            wave = np.sin(np.arange(int(44_100 * len(frames) / rate), dtype=np.float32) / 16)
            samples = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            samples.sample_rate, samples.pts = 44_100, 0
            clip.mux([*audio.encode(samples), *audio.encode(None)])
    return path
