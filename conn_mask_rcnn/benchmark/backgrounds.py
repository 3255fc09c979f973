"""Images with nothing salient in them, of kinds that training does not generate."""

from collections.abc import Iterator

import cv2
import numpy as np

from conn_mask_rcnn.benchmark.workload import Labelled
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.listing import list_images
from conn_mask_rcnn.media.map_files import read_map

_HEIGHT, _WIDTH = 300, 400
_SMALLEST_CROP = 96


def texture_crops(count: int) -> Iterator[np.ndarray]:
    """Tinted windows of scikit-image's photos of brick, grass and gravel."""
    from skimage import data

    rng, textures = np.random.default_rng(0), (data.brick(), data.grass(), data.gravel())
    for index in range(count):
        texture = textures[index % len(textures)]
        height, width = rng.integers(160, len(texture), 2)
        top, left = rng.integers(0, len(texture) - np.array([height, width]))
        window = texture[top : top + height, left : left + width, None]
        yield _to_photo(window * rng.uniform(0.7, 1.1, 3))


def skies(count: int) -> Iterator[np.ndarray]:
    """Blue that pales towards the horizon, under haze with the 1/f spectrum of clouds."""
    rng = np.random.default_rng(0)
    frequencies = np.hypot(np.fft.fftfreq(_HEIGHT)[:, None], 3 * np.fft.rfftfreq(_WIDTH))
    for _ in range(count):
        zenith = rng.uniform((40, 100, 180), (120, 170, 250))
        spectrum = np.fft.rfft2(rng.normal(size=(_HEIGHT, _WIDTH))) / (frequencies + 0.01) ** 1.7
        haze = np.fft.irfft2(spectrum)
        whiteness = np.linspace(0, rng.uniform(0.2, 0.7), _HEIGHT)[:, None]
        whiteness = (whiteness + rng.uniform(0, 0.2) * haze / haze.std()).clip(0, 1)
        yield _to_photo(zenith + (245 - zenith) * whiteness[..., None])


def walls(count: int) -> Iterator[np.ndarray]:
    """Staggered bricks of uneven shade, or bare plaster, under a soft spot of light."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:_HEIGHT, :_WIDTH]
    for index in range(count):
        wall = rng.uniform((130, 70, 50), (230, 200, 180)) + rng.normal(0, 6, (_HEIGHT, _WIDTH, 1))
        if index % 2:
            course = rng.integers(12, 40)
            row, down = np.divmod(y, course)
            column, across = np.divmod(x + row % 2 * course, 2 * course)
            wall *= rng.uniform(0.85, 1.1, (row.max() + 1, column.max() + 1, 1))[row, column]
            wall[(down < 2) | (across < 2)] = 190
        distances = np.hypot(x - rng.uniform(0, _WIDTH), y - rng.uniform(0, _HEIGHT)) / _WIDTH
        yield _to_photo(wall * (1 - 0.3 * distances[..., None] ** 2))


def object_free_crops(files: Labelled) -> Iterator[np.ndarray]:
    """Of each photo with room for one, the largest square that keeps clear of its objects."""
    for path in list_images(files.images):
        is_free = np.pad(read_map(files.masks / f"{path.stem}.png") == 0, 1).view(np.uint8)
        room = cv2.distanceTransform(is_free, cv2.DIST_C, 3)[1:-1, 1:-1]
        y, x = np.unravel_index(room.argmax(), room.shape)
        reach = int(0.9 * room[y, x])
        if 2 * reach >= _SMALLEST_CROP:
            yield read_image(path)[y - reach : y + reach, x - reach : x + reach].copy()


def _to_photo(colors: np.ndarray) -> np.ndarray:
    return colors.clip(0, 255).astype(np.uint8)
