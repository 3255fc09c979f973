"""What the matte networks learn from: crops with a known alpha, and a saliency map's faults."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from conn_mask_rcnn.matting.shapes import blur, body, log_uniform, smooth_noise, strand_layers
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.map_files import read_map

SIDE = 128
_REAL_SHARE, _HAIRY_SHARE = 0.2, 0.6


class Sample(NamedTuple):
    image: np.ndarray  # float32 (S, S, 3) from 0 to 1
    prior: np.ndarray  # float32 (S, S), as a saliency model would give it
    alpha: np.ndarray  # float32 (S, S)
    weight: np.ndarray  # float32 (S, S): 0 where alpha is not known


def draw_sample(rng: Generator, pairs: Sequence[tuple[Path, Path]]) -> Sample:
    """`pairs` are photos and their binary masks."""
    photo, mask = _read(rng, pairs)
    if rng.random() < _REAL_SHARE:
        # Real shading and real look-alike colours. The mask cannot be trusted at its very edge.
        image, alpha = _crop(rng, photo, mask, log_uniform(rng, 0.6, 1.3), _on_outline(rng, mask))
        weight = (np.abs(blur(alpha, 1.3) - 0.5) > 0.44).astype(np.float32)
    else:
        image, alpha = _composite(rng, photo, mask, pairs)
        weight = np.ones_like(alpha)
    return Sample(_photograph(rng, image), _saliency_of(rng, alpha), alpha, weight)


def _composite(
    rng: Generator, photo: np.ndarray, mask: np.ndarray, pairs: Sequence[tuple[Path, Path]]
) -> tuple[np.ndarray, np.ndarray]:
    front, outline = _crop(rng, photo, mask, log_uniform(rng, 0.8, 3.5), _on_outline(rng, mask))
    shape = body(rng, outline)
    if rng.random() < 0.6:  # the object's own colours, without those that its mask lets in
        front = _extended(front, blur(outline, 2.5) > 0.95)
    else:
        front = _crop(rng, photo, mask, log_uniform(rng, 0.7, 2), _anywhere(rng, mask > 0.5))[0]
    other, taken = (photo, mask) if rng.random() < 0.35 else _read(rng, pairs)
    anywhere = _anywhere(rng, taken < (0.5 if other is photo else 2))
    back = _crop(rng, other, taken, log_uniform(rng, 0.6, 2.5), anywhere)[0]
    sigma = log_uniform(rng, 0.5, 5)
    back = _tinted(rng, blur(back, sigma if rng.random() < 0.4 else 0))
    front = _tinted(rng, front)
    if rng.random() < 0.4:  # a shaded or a lit rim
        front = front * (1 + rng.normal(0, 0.6) * (1 - blur(shape, rng.uniform(1, 5))))[..., None]

    alpha, colors = shape, front * shape[..., None]
    if rng.random() < _HAIRY_SHARE:
        hair = _extended(blur(front, 1.5), shape > 0.9)
        sheen = rng.uniform(0.03, 0.3)
        for layer in strand_layers(rng, shape):
            shade = hair * np.float32(rng.lognormal(0, sheen)) + np.float32(
                rng.normal(0, sheen / 5)
            )
            colors += layer[..., None] * (shade - colors)
            alpha = alpha + layer * (1 - alpha)
    defocus = log_uniform(rng, 0.3, 0.9) if rng.random() < 0.75 else log_uniform(rng, 0.9, 3)
    alpha, colors = blur(alpha, defocus), blur(colors, defocus)
    gamma = np.float32(rng.choice([1, 1, 2.2]))  # a lens mixes light, and an editor mixes levels
    front = (colors / np.maximum(alpha, 1e-4)[..., None]).clip(1e-3, 1) ** gamma
    back = back.clip(1e-3, 1) ** gamma
    return (back + alpha[..., None] * (front - back)) ** (1 / gamma), alpha


def _saliency_of(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    """It drops thin parts, fills gaps, lies a little off, and is sure where it should not be."""
    error = log_uniform(rng, 1, 5)
    rough = alpha
    if rng.random() < 0.2:  # a whisker comes out as wide as a finger
        rough = cv2.dilate((2 * rough).clip(0, 1), _disc(0.6 * error))
    if rng.random() < 0.35:
        rough = cv2.morphologyEx(rough, cv2.MORPH_CLOSE, _disc(1.7 * error))
    if rng.random() < 0.2:  # the space between spokes comes out partly filled
        filled = cv2.morphologyEx(rough, cv2.MORPH_CLOSE, _disc(rng.uniform(6, 16)))
        rough = np.maximum(rough, filled * (0.5 + 0.25 * smooth_noise(rng, SIDE, 4)).clip(0, 1))
    rough = blur(rough, error)
    y, x = np.indices(alpha.shape, np.float32)
    x, y = (
        axis + smooth_noise(rng, SIDE, int(rng.integers(2, 9))) * (0.4 * error) for axis in (x, y)
    )
    rough = cv2.remap(rough, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    middle = (rng.normal(0.42, 0.1) + 0.08 * smooth_noise(rng, SIDE, 4)).clip(0.15, 0.75)
    steepness = np.float32(log_uniform(rng, 6, 25))
    prior, lowest, highest = (np.tanh(steepness / 2 * (v - middle)) for v in (rough, 0, 1))
    return np.float32((prior - lowest) / (highest - lowest)).clip(0, 1)


def _disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)


def _photograph(rng: Generator, image: np.ndarray) -> np.ndarray:
    """With a camera's sharpening, noise and compression."""
    if rng.random() < 0.25:
        image = image + np.float32(rng.uniform(0.2, 1)) * (image - blur(image, 1.2))
    noise = rng.standard_normal((SIDE, SIDE, 1), np.float32) * log_uniform(rng, 0.001, 0.02)
    levels = cv2.convertScaleAbs((image + noise).clip(0, 1), alpha=255)
    if rng.random() < 0.45:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 99))
        levels = cv2.imdecode(cv2.imencode(".jpg", levels, quality)[1], cv2.IMREAD_COLOR)
    return levels / np.float32(255)


def _read(rng: Generator, pairs: Sequence[tuple[Path, Path]]) -> tuple[np.ndarray, np.ndarray]:
    photo, mask = pairs[int(rng.integers(len(pairs)))]
    return read_image(photo), read_map(mask) / np.float32(255)


def _crop(
    rng: Generator, photo: np.ndarray, mask: np.ndarray, zoom: float, center: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both, turned at random about the (x, y) `center`."""
    matrix: np.ndarray = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(0, 360), zoom)
    matrix[:, 2] += SIDE / 2 - center + rng.normal(0, SIDE / 7, 2)
    image, outline = (
        cv2.warpAffine(each, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
        for each in (photo, mask)
    )
    return image / np.float32(255), outline


def _on_outline(rng: Generator, mask: np.ndarray) -> np.ndarray:
    return _anywhere(rng, (mask[:-1, :-1] > 0.5) != (mask[1:, 1:] > 0.5))


def _anywhere(rng: Generator, allowed: np.ndarray) -> np.ndarray:
    """The (x, y) of a pixel that is allowed, if there is one."""
    places = np.flatnonzero(allowed)
    place = rng.choice(places) if len(places) else allowed.size // 2
    return np.array(divmod(place, allowed.shape[1])[::-1], float)


def _extended(image: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Outside `keep`, each pixel takes the colour of its mirror image in the edge of `keep`."""
    if not keep.any():
        return image
    nearest = cv2.distanceTransformWithLabels(
        (~keep).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    edge = np.flatnonzero(keep)[nearest.astype(np.intp) - 1]
    y, x = (2 * np.array(np.divmod(edge, SIDE)) - np.indices(keep.shape)).clip(0, SIDE - 1)
    return image.reshape(-1, 3)[np.where(keep[y, x], y * SIDE + x, edge)]


def _tinted(rng: Generator, image: np.ndarray) -> np.ndarray:
    if rng.random() < 0.25:
        image = image[..., rng.permutation(3)]
    return np.ascontiguousarray(image) * np.float32(rng.lognormal(0, 0.15) * rng.normal(1, 0.07, 3))
