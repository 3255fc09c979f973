"""Generated outlines with known alpha: fur, hair, struts and holes on an object's mask."""

import cv2
import numpy as np
from numpy.random import Generator

# Shapes are drawn at this multiple of their size, so that a strand can be thinner than a pixel.
OVERSAMPLING = 2
_STRAND_POINTS = 9
_FRACTION_BITS = 3


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma) if sigma > 0.25 else values


def smooth_noise(rng: Generator, side: int, cells: int) -> np.ndarray:
    """float32 (side, side) of about unit variance, with `cells` bumps along a side."""
    coarse = rng.standard_normal((cells + 1, cells + 1), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def body(rng: Generator, mask: np.ndarray) -> np.ndarray:
    """A float32 (S, S) mask with a sharp edge, and at times bumps, holes, leaves or struts."""
    side = len(mask) * OVERSAMPLING
    level = cv2.resize(blur(mask, rng.uniform(0.5, 2)), (side, side))
    if rng.random() < 0.3:
        bumps = smooth_noise(rng, side, int(rng.integers(10, 60)))
        level = level + bumps * rng.uniform(0.3, 1.5) * level * (1 - level)
    shape = (level > 0.5).astype(np.uint8) * 255
    edge = np.argwhere(np.abs(level[::4, ::4] - 0.5) < 0.35)[:, ::-1] * 4
    for value, chance in ((0, 0.25), (255, 0.15)):
        for _ in range(_count(rng, chance, edge)):
            center = rng.choice(edge) + rng.normal(0, 20, 2)
            corners = rng.normal(0, 1, (rng.integers(3, 9), 2)) * rng.uniform(3, 20, 2) + center
            cv2.fillConvexPoly(shape, cv2.convexHull(corners.astype(np.int32)), value, cv2.LINE_AA)
    for _ in range(_count(rng, 0.22, edge)):
        start = rng.choice(edge)
        ends = np.array([start, start + rng.normal(0, 70, 2)], np.int32)
        cv2.polylines(shape, [ends], False, 255, round(log_uniform(rng, 1, 12)), cv2.LINE_AA)
    return _shrink(shape)


def strand_layers(rng: Generator, shape: np.ndarray) -> list[np.ndarray]:
    """The float32 (S, S) opacity of a few layers of one kind of hair, growing out of `shape`."""
    side = len(shape)
    ramp = blur(shape, 4)
    has_hair = smooth_noise(rng, side, 2) > rng.uniform(-2.5, 0.3)
    y, x = np.nonzero((ramp > 0.45) & (ramp < 0.98) & has_hair)
    if not len(y):
        return []
    rise_y, rise_x = np.gradient(ramp)
    combing = rng.normal(0, 0.7) + smooth_noise(rng, side, 4) * rng.uniform(0, 0.6)
    heading = np.arctan2(-rise_y, -rise_x) + combing.clip(-1.5, 1.5)
    length, curl = log_uniform(rng, 6, 90), log_uniform(rng, 0.02, 0.3)
    tufts = 1 + int(len(y) * log_uniform(rng, 0.05, 2.5) / length**0.5 / 4)
    per_tuft, spread = rng.integers(1, 7), log_uniform(rng, 0.03, 0.5)
    layers = []
    for _ in range(4):
        roots = rng.integers(len(y), size=tufts)
        bends = rng.normal(0, curl, (tufts, 1, 1)) + rng.normal(0, curl, (tufts, 1, _STRAND_POINTS))
        angles = heading[y[roots], x[roots], None, None] + bends.cumsum(-1)
        angles = angles + rng.normal(0, spread, (tufts, per_tuft, 1))
        steps = length / _STRAND_POINTS * rng.lognormal(-0.1, 0.35, (tufts, per_tuft, 1))
        starts = (x[roots] + 1j * y[roots])[:, None, None] + rng.normal(0, 1, steps.shape)
        paths = starts + (steps * np.exp(1j * angles)).cumsum(-1) - steps * np.exp(1j * angles)
        points = np.stack([paths.real, paths.imag], -1).reshape(-1, _STRAND_POINTS, 2)
        points = (points * OVERSAMPLING * 2**_FRACTION_BITS).astype(np.int32)
        canvas = np.zeros((side * OVERSAMPLING,) * 2, np.uint8)
        width = rng.choice([1, 1, 1, 2, 2, 3])
        # The tips are fainter and thinner than the rest.
        for part, value, thickness in ((points, 130, 1), (points[:, :-3], 255, width)):
            lines = list(np.ascontiguousarray(part))
            cv2.polylines(canvas, lines, False, value, thickness, cv2.LINE_8, _FRACTION_BITS)
        layers.append(_shrink(canvas) * np.float32(rng.uniform(0.35, 1)))
    return layers


def _count(rng: np.random.Generator, chance: float, edge: np.ndarray) -> int:
    """How many parts to add along the edge: up to 11 by this chance, and else none."""
    count = int(rng.integers(1, 12))
    return count if rng.random() < chance and len(edge) else 0


def _shrink(drawing: np.ndarray) -> np.ndarray:
    size = (len(drawing) // OVERSAMPLING,) * 2
    return cv2.resize(drawing, size, interpolation=cv2.INTER_AREA) / np.float32(255)
