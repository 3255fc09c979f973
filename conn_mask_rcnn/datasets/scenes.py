"""Generated pictures with exact instance labels, for the demo, tests and benchmarks."""

import colorsys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import atomic_path

_MAX_SHAPES = 3
_TOUCHING_SHARE = 0.35
_PLACEMENT_TRIES = 20
# Textures are drawn no larger than this and then enlarged, which keeps a 12 MP scene cheap.
_TEXTURE_SIDE = 512
_MASK_PALETTE = [0, 0, 0, 230, 75, 60, 60, 180, 90, 60, 120, 230]


def generate_scene(seed: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw one to three vivid shapes on a muted background.

    Some shapes have a hole or thin arms, and some touch a neighbour.

    Returns:
        The RGB image, uint8 (H, W, 3), and its labels, uint8 (H, W): 0 for the background and
        1..N for the shapes, each of which has at least one pixel.
    """
    rng = np.random.default_rng(seed)
    image = _texture(rng, (height, width), hue=rng.random(), saturation=0.15, value=0.5)
    labels = np.zeros((height, width), np.uint8)
    first_hue = rng.random()
    for label, (centre, radius) in enumerate(_place_discs(rng, height, width), start=1):
        left, top = np.maximum(centre - radius, 0).astype(int)
        right, bottom = (centre + radius).astype(int) + 1
        window = np.s_[top:bottom, left:right]
        inside = _shape(rng, labels[window].shape, centre - (left, top), radius)
        inside &= labels[window] == 0
        if not inside.any():  # Only on a canvas of a few pixels.
            break
        # Hues far apart, so that touching shapes can be told from each other.
        hue = (first_hue + label / _MAX_SHAPES) % 1
        paint = _texture(rng, inside.shape, hue=hue, saturation=0.85, value=0.9)
        np.copyto(image[window], paint, where=inside[..., None])
        labels[window][inside] = label
    return image, labels


def write_scenes(folder: Path, count: int, *, size: int = 96, seed: int = 0) -> None:
    """Write `count` scenes as `folder/images/*.png` and palette masks as `folder/masks/*.png`.

    Each side is within an eighth of `size`.
    """
    if size < 1:
        raise UserError(f"{folder}: the scenes' size must be at least 1 pixel, not {size}")
    rng = np.random.default_rng(seed)
    for index in range(count):
        height, width = rng.integers(size - size // 8, size + size // 8, 2, endpoint=True)
        image, labels = generate_scene(int(rng.integers(2**32)), int(height), int(width))
        mask = Image.fromarray(labels)
        mask.putpalette(_MASK_PALETTE)
        for kind, picture in (("images", Image.fromarray(image)), ("masks", mask)):
            with atomic_path(folder / kind / f"{index:05d}.png", durable=False) as scratch:
                picture.save(scratch, "PNG", compress_level=1)


def _place_discs(
    rng: np.random.Generator, height: int, width: int
) -> list[tuple[np.ndarray, float]]:
    """The (x, y) centre and the radius of the disc that bounds each shape."""
    count = int(rng.integers(1, _MAX_SHAPES, endpoint=True))
    last_pixel = np.array([width - 1, height - 1])
    discs: list[tuple[np.ndarray, float]] = []
    for _ in range(count):
        radius = min(height, width) * rng.uniform(0.25, 0.36) / count**0.3
        margin = np.minimum(0.9 * radius, last_pixel / 2)
        touching = bool(discs) and rng.random() < _TOUCHING_SHARE
        for _ in range(_PLACEMENT_TRIES):
            if touching:
                neighbour, reach = discs[-1]
                direction = _unit_vectors(rng.uniform(0, 2 * np.pi))
                centre = neighbour + 0.72 * (radius + reach) * direction
            else:
                centre = rng.uniform(margin, last_pixel - margin)
            others = discs[:-1] if touching else discs
            on_canvas = np.all((margin <= centre) & (centre <= last_pixel - margin))
            if on_canvas and all(np.hypot(*(centre - c)) > radius + r for c, r in others):
                discs.append((centre, radius))
                break
    return discs


def _shape(
    rng: np.random.Generator, canvas: tuple[int, ...], centre: np.ndarray, radius: float
) -> np.ndarray:
    """A blob, polygon, ring or sun within `radius` of `centre`, as bool (H, W)."""
    kind = rng.choice(["blob", "polygon", "ring", "sun"])
    corners = int(rng.integers(4, 7)) if kind == "polygon" else 360
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = np.full(corners, radius)
    if kind != "polygon":
        radii *= 0.88 + 0.12 * np.sin(rng.integers(2, 6) * angles)
    outline = _unit_vectors(angles) * radii[:, None]

    def pixels(offsets: np.ndarray) -> np.ndarray:
        return np.rint(centre + offsets).astype(np.int32)

    mask = np.zeros(canvas, np.uint8)
    cv2.fillPoly(mask, [pixels(outline * (0.65 if kind == "sun" else 1))], 1)
    if kind == "ring" and radius >= 4:  # A smaller ring would be all hole.
        cv2.fillPoly(mask, [pixels(outline * 0.4)], 0)
    if kind == "sun":
        arms = [pixels(np.stack([0 * tip, tip])) for tip in outline[:: corners // 5]]
        cv2.polylines(mask, arms, False, 1, max(1, round(radius / 12)))
    return mask.astype(bool)


def _unit_vectors(angles: float | np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def _texture(
    rng: np.random.Generator, size: tuple[int, ...], hue: float, saturation: float, value: float
) -> np.ndarray:
    """Clouds, stripes and grain around one colour, as uint8 (H, W, 3)."""
    height, width = size
    rows, columns = min(height, _TEXTURE_SIDE), min(width, _TEXTURE_SIDE)
    colour = 255 * np.array(colorsys.hsv_to_rgb(hue, saturation, value * rng.uniform(0.8, 1.1)))
    patches = rng.normal(0, 14, (4, 4, 1)) + rng.normal(0, 4, (4, 4, 3))
    clouds = cv2.resize(patches, (columns, rows), interpolation=cv2.INTER_CUBIC)
    y, x = np.ogrid[:rows, :columns]
    across, down = _unit_vectors(rng.uniform(0, np.pi)) * rng.uniform(20, 60) / max(rows, columns)
    shading = 8 * np.sin(across * x + down * y) + rng.normal(0, 4, (rows, columns))
    texture = np.clip(colour + clouds + shading[..., None], 0, 255).astype(np.uint8)
    return cv2.resize(texture, (width, height), interpolation=cv2.INTER_LINEAR)
