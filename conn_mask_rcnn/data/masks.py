"""Label images, in whichever form a tool saved them, as binary masks or numbered instances."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.data.images import open_upright, read_image, to_array
from conn_mask_rcnn.errors import UserError

FOREGROUND_ABOVE = 128
MAX_INSTANCES = 100

# A grey mask that stays this dark holds numbers (0/1, or instance ids), not brightness.
_MAX_ID_LEVEL = 15
_VOID = 255
_WHITE = 0xFFFFFF
# Lossy formats leave the channels of a grey pixel this far apart.
_GREY_SPREAD = 16
_WINDOW = np.ones((3, 3), np.uint8)


def read_binary_mask(path: str | os.PathLike[str]) -> np.ndarray:
    """Return the foreground of a mask file: bool (H, W). datasets/README.md gives the rules."""
    with open_upright(path) as image:
        return _foreground(image, path)


def read_instance_labels(path: str | os.PathLike[str]) -> np.ndarray:
    """Return uint8 (H, W) with 0 for background and 1..N for the instances of a mask file.

    Instances are numbered by their first pixel in reading order, so the result does not depend on
    whether the file tells them apart by palette index, grey level or colour.
    """
    with open_upright(path) as image:
        codes = _instance_codes(image)
        values = _values_in_reading_order(codes)
        if _has_soft_edges(image, codes, values):
            if not _is_black_and_white(to_array(image, "RGB")):
                raise UserError(
                    f"{path}: anti-aliased or JPEG-compressed, so its colours would give "
                    f"{len(values)} instances. Save it as PNG with one flat colour for each"
                )
            return _foreground(image, path).astype(np.uint8)
    _refuse_white_background(codes, values, path)
    if len(values) > MAX_INSTANCES:
        raise UserError(f"{path}: {len(values)} instances, more than the limit of {MAX_INSTANCES}")
    labels = np.zeros(codes.shape, np.uint8)
    for number, value in enumerate(values, start=1):
        labels[codes == value] = number
    return labels


def read_painted_votes(paths: Sequence[Path], votes: int) -> np.ndarray:
    """Return bool (H, W): where at least `votes` annotators painted their copy of a photo.

    Paint is pure red, green or blue. With fewer annotators than `votes`, all must agree.
    """
    sums_and_peaks = ((p.sum(axis=2), _brightest_channel(p)) for p in map(read_image, paths))
    painted = [(total == 255) & (peak == 255) for total, peak in sums_and_peaks]
    if len({mask.shape for mask in painted}) > 1:
        raise UserError(f"{paths[0].parent}: the annotators' files differ in size")
    return np.sum(painted, axis=0) >= min(votes, len(paths))


def split_components(mask: np.ndarray, min_area_fraction: float) -> list[np.ndarray]:
    """Split bool (H, W) into its 8-connected parts that cover at least that share of the image."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(
        mask.astype(np.uint8), connectivity=8
    )
    shares = stats[:, cv2.CC_STAT_AREA] / mask.size
    return [labels == label for label in range(1, count) if shares[label] >= min_area_fraction]


def _foreground(image: Image.Image, path: object) -> np.ndarray:
    if image.mode == "1":
        return np.asarray(image) != 0
    if image.mode == "L" and not image.has_transparency_data:
        return _threshold(np.asarray(image))
    colours = to_array(image, "RGB")
    brightness = _brightest_channel(colours)
    visible = _visible(image)
    if visible is not None:
        # The shape is in the alpha channel, unless what shows is itself a black and white mask.
        shown = brightness[visible]
        dark, light = np.count_nonzero(shown == 0), np.count_nonzero(shown == 255)
        is_mask = min(dark, light) > 0 and dark + light > 0.9 * shown.size
        return visible & _threshold(brightness) if is_mask else visible
    # A palette that nobody filled in shows every index as black.
    if _is_grey(colours) and (image.mode != "P" or brightness.any()):
        # Where the channels differ a little, go by their mix, as the published tools do.
        return _threshold(to_array(image, "L") if brightness.max() > _MAX_ID_LEVEL else brightness)
    if image.mode == "P":
        return np.asarray(image) != _background_index(image)
    _refuse_photo(brightness, path)
    codes = _instance_codes(image)
    values = _values_in_reading_order(codes)
    _refuse_white_background(codes, values, path)
    return brightness > (brightness.max() // 2 if _has_soft_edges(image, codes, values) else 0)


def _refuse_photo(brightness: np.ndarray, path: object) -> None:
    """A colour mask has a black background and flat colours. A photo has neither."""
    roughness = cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, _WINDOW)
    if np.mean(brightness < 16) < 0.1 and np.mean(roughness > 4) > 0.25:
        raise UserError(f"{path}: this is a photo, not a mask. Are the two folders swapped?")


def _refuse_white_background(codes: np.ndarray, values: np.ndarray, path: object) -> None:
    if len(values) > 1 and _WHITE in values and codes.all():
        raise UserError(f"{path}: the background must be black or transparent, not white")


def _threshold(levels: np.ndarray) -> np.ndarray:
    return levels > (FOREGROUND_ABOVE if levels.max() > _MAX_ID_LEVEL else 0)


def _brightest_channel(colours: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(cv2.split(colours))


def _is_grey(colours: np.ndarray) -> bool:
    channels = cv2.split(colours)
    return bool((np.maximum.reduce(channels) - np.minimum.reduce(channels)).max() <= _GREY_SPREAD)


def _visible(image: Image.Image) -> np.ndarray | None:
    """Where the image is not transparent, bool (H, W), or None if that is everywhere."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    visible = alpha > (int(alpha.max()) + 1) // 2 if alpha.max() > 1 else alpha > 0
    return None if visible.all() else visible


def _background_index(image: Image.Image) -> int:
    """Index 0, unless an optimiser has reordered the palette and moved black elsewhere."""
    palette = np.zeros((256, 3), np.uint8)
    entries = np.reshape(image.getpalette() or [], (-1, 3))
    palette[: len(entries)] = entries
    black = np.flatnonzero((np.array(image.histogram()) > 0) & ~palette.any(axis=1))
    return int(black[0]) if len(black) == 1 and palette[0].any() else 0


def _instance_codes(image: Image.Image) -> np.ndarray:
    """One integer for each palette index, grey level or colour, and 0 for background: (H, W)."""
    visible = _visible(image)
    if image.mode == "P":
        indices = np.asarray(image).astype(np.int32)
        codes = np.where(indices == _background_index(image), 0, indices + 1)
        if np.any((codes != 0) & (indices != _VOID)):
            codes[indices == _VOID] = 0
    elif image.mode.startswith("I"):
        codes = np.asarray(image).astype(np.int32)
    else:
        red, green, blue = cv2.split(to_array(image, "RGB"))
        if np.array_equal(red, green) and np.array_equal(red, blue):
            codes = red.astype(np.int32)
        else:
            codes = cv2.merge([blue, green, red, np.zeros_like(red)]).view("<i4")[..., 0]
    if visible is not None:
        # On a transparent ground, a shape may be drawn in black.
        codes = np.where(visible, codes, 0) if codes[visible].any() else visible.astype(np.int32)
    is_void = codes == _VOID
    if image.mode != "P" and 0 < codes.max(where=~is_void, initial=0) <= _MAX_ID_LEVEL:
        codes[is_void] = 0
    return codes


def _values_in_reading_order(codes: np.ndarray) -> np.ndarray:
    flat = codes.ravel()
    runs = flat[np.r_[True, flat[1:] != flat[:-1]]]
    values, first_seen = np.unique(runs[runs != 0], return_index=True)
    return values[np.argsort(first_seen)]


def _has_soft_edges(image: Image.Image, codes: np.ndarray, values: np.ndarray) -> bool:
    """Whether some of `values` come from smoothing or compression, and are not instances."""
    if len(values) < 2:
        return False
    if image.format == "JPEG":
        return True
    if values.max() <= _MAX_ID_LEVEL or (image.mode == "P" and len(values) <= _MAX_ID_LEVEL):
        return False
    # A blend only occurs on slopes, between a darker and a lighter neighbour. An instance does
    # not: it has a flat inside or, if it is a thin line, stands out from both sides.
    on_slope = np.zeros(codes.shape, bool)
    for shade in cv2.split(to_array(image, "RGB")):
        on_slope |= (cv2.erode(shade, _WINDOW) < shade) & (shade < cv2.dilate(shade, _WINDOW))
    return len(_values_in_reading_order(np.where(on_slope, 0, codes))) < len(values)


def _is_black_and_white(colours: np.ndarray) -> bool:
    """Whether the image shows white on black, with greys on its edges only."""
    levels = _brightest_channel(colours)
    flat = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) <= _GREY_SPREAD
    grey_area = np.count_nonzero(flat & (levels > _GREY_SPREAD) & (levels < 255 - _GREY_SPREAD))
    has_white = bool(levels.max() > FOREGROUND_ABOVE)
    return _is_grey(colours) and has_white and int(grey_area) < _WINDOW.size
