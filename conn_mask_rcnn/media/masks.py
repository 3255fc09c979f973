"""Label images, in whichever form a tool saved them, as binary masks or numbered instances."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import open_upright
from conn_mask_rcnn.media.images import alpha_channel, read_image, to_array

FOREGROUND_ABOVE = 128
MAX_INSTANCES = 100

# A grey mask that stays this dark holds numbers (0/1, instance ids, VOC's classes), not brightness.
_MAX_ID_LEVEL = 20
_VOID = 255
# A mask whose levels are brightness reaches this.
_WHITE = 250
# PASCAL-S's levels are the share of up to this many people who chose an object.
_MAX_VOTERS = 12
# The values of a trimap, as in the Oxford-IIIT Pet dataset.
_OBJECT, _GROUND, _RIM = 1, 2, 3
# No channel of a background is brighter. Matplotlib's darkest colours reach 84.
_DARK = 96
# Lossy formats leave the channels of a grey pixel this far apart.
_GREY_SPREAD = 16
_WINDOW = np.ones((3, 3), np.uint8)


def read_binary_mask(path: str | os.PathLike[str], foreground: Collection[int] = ()) -> np.ndarray:
    """Return the foreground of a mask file: bool (H, W). datasets/README.md gives the rules.

    Args:
        path: the mask file.
        foreground: the grey levels or palette indices that are foreground, in place of the rules.
    """
    with open_upright(path) as image:
        if foreground:
            return np.isin(_stored_values(image, path), list(foreground))
        if (trimap := _as_trimap(image)) is None:
            return _foreground(image, path)
        if not _has_rim(trimap):
            raise UserError(
                f"{path}: it has no 0, so it does not show which of its values is background. "
                "Give the object's value to `connnet convert`, as in --foreground 1"
            )
        return trimap == _OBJECT


def read_instance_labels(
    path: str | os.PathLike[str], foreground: Collection[int] = ()
) -> np.ndarray:
    """Return uint8 (H, W) with 0 for background and 1..N for the instances of a mask file.

    Instances are numbered by their first pixel in reading order, so the result does not depend on
    whether the file tells them apart by palette index, grey level or colour. With `foreground`,
    each of those levels or indices is an instance, and all else is background.
    """
    with open_upright(path) as image:
        if foreground:
            stored = _stored_values(image, path).astype(np.int64)
            codes = np.where(np.isin(stored, list(foreground)), stored + 1, 0)
        elif (trimap := _as_trimap(image)) is not None and _has_rim(trimap):
            return (trimap == _OBJECT).view(np.uint8)
        else:
            codes = _instance_codes(image, path)
        values = _values_in_reading_order(codes)
        if not foreground and _has_soft_edges(image, codes, values):
            if not _is_black_and_white(to_array(image, "RGB")):
                raise UserError(
                    f"{path}: anti-aliased or JPEG-compressed, so its colours would give "
                    f"{len(values)} instances. Save it as PNG with one flat colour for each"
                )
            return _foreground(image, path).astype(np.uint8)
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


def is_grey(colours: np.ndarray) -> bool:
    """Whether uint8 (H, W, 3) has no colour but what lossy formats leave."""
    channels = cv2.split(colours)
    return bool((np.maximum.reduce(channels) - np.minimum.reduce(channels)).max() <= _GREY_SPREAD)


def _stored_values(image: Image.Image, path: object) -> np.ndarray:
    """The (H, W) grey levels or palette indices, as the file has them."""
    if len(image.getbands()) == 1 and image.mode != "1":
        return np.asarray(image)
    if not is_grey(to_array(image, "RGB")):
        raise UserError(f"{path}: it is in colour, and --foreground takes grey levels or indices")
    return to_array(image, "L")


def _as_trimap(image: Image.Image) -> np.ndarray | None:
    """Its (H, W) values, if they go from 1 to 3. Only 1 throughout is a full mask."""
    values = np.asarray(image)
    if not (values.min() >= _OBJECT and _OBJECT < values.max() <= _RIM):
        return None
    if image.has_transparency_data or (image.mode == "P" and _background_index(image) != 0):
        return None
    return values if values.ndim == 2 else values[..., 0]


def _has_rim(trimap: np.ndarray) -> bool:
    return _lies_between(trimap == _OBJECT, trimap == _RIM, trimap == _GROUND)


def _lies_between(objects: np.ndarray, rim: np.ndarray, ground: np.ndarray) -> bool:
    """Of three bool (H, W) areas, whether the objects touch the rim more than the ground."""
    around = cv2.dilate(objects.view(np.uint8), _WINDOW).view(bool)
    return bool(np.count_nonzero(around & rim) > np.count_nonzero(around & ground))


def _foreground(image: Image.Image, path: object) -> np.ndarray:
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return _threshold(to_array(image, "L"))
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
    if is_grey(colours) and (image.mode != "P" or brightness.any()):
        # Where the channels differ a little, go by their mix, as the published tools do.
        return _threshold(to_array(image, "L") if brightness.max() > _MAX_ID_LEVEL else brightness)
    if image.mode == "P":
        return _instance_codes(image, path) != 0
    _refuse_photo(brightness, path)
    codes = _instance_codes(image, path)
    is_soft = _has_soft_edges(image, codes, _values_in_reading_order(codes))
    return brightness > brightness.max() // 2 if is_soft else codes != 0


def _refuse_photo(brightness: np.ndarray, path: object) -> None:
    """A colour mask has a black background and flat colours. A photo has neither."""
    roughness = cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, _WINDOW)
    if np.mean(brightness < 16) < 0.1 and np.mean(roughness > 4) > 0.25:
        raise UserError(f"{path}: this is a photo, not a mask. Are the two folders swapped?")


def _threshold(levels: np.ndarray) -> np.ndarray:
    """The published rule for (H, W) grey levels, unless they are ids."""
    levels = _without_void(levels)
    return levels > 0 if _are_ids(levels) else levels > FOREGROUND_ABOVE


def _are_ids(levels: np.ndarray) -> bool:
    """Whether (H, W) grey levels are small, or are flat areas on black of which none is white."""
    if not _MAX_ID_LEVEL < (peak := levels.max()) < _WHITE:
        return bool(peak <= _MAX_ID_LEVEL)
    used = np.unique(levels)
    if used[0] != 0 or len(used) == 2:
        return bool(used[0] == 0)
    # The published scores of PASCAL-S count an object that few people chose as background.
    for voters in range(2, _MAX_VOTERS + 1):
        if np.abs(used - np.rint(used * (voters / 255)) * (255 / voters)).max() < 1:
            return False
    return np.array_equal(np.unique(levels[~_on_slope(levels)]), used)


def _on_slope(shade: np.ndarray) -> np.ndarray:
    """Where uint8 (H, W) lies between a darker and a lighter neighbour."""
    return (cv2.erode(shade, _WINDOW) < shade) & (shade < cv2.dilate(shade, _WINDOW))


def _raised(alpha: np.ndarray) -> np.ndarray:
    """Where uint8 (H, W) is above half of its faintest shape. Soft edges are no shapes."""
    is_flat = cv2.erode(alpha, _WINDOW) == cv2.dilate(alpha, _WINDOW)
    flat, every = (np.bincount(levels, minlength=256) for levels in (alpha[is_flat], alpha.ravel()))
    shapes = np.flatnonzero(2 * flat > every)
    faintest = shapes.min(where=shapes > _GREY_SPREAD, initial=alpha.max())
    return alpha > (int(alpha.min()) + int(faintest)) // 2


def _without_void(levels: np.ndarray) -> np.ndarray:
    """255 beside small ids, or as a rim around dark ones, is VOC's void. Specks are no ids."""
    ids = cv2.inRange(levels, 1, _VOID - 1)
    if levels.max() != _VOID or not cv2.erode(ids, _WINDOW).any():
        return levels
    highest = cv2.minMaxLoc(levels, ids)[1]
    is_void = highest <= _MAX_ID_LEVEL or (
        highest <= FOREGROUND_ABOVE
        and np.count_nonzero(ids) > np.count_nonzero(levels == _VOID)
        and _lies_between(ids > 0, levels == _VOID, levels == 0)
    )
    return np.where(ids, levels, 0) if is_void else levels


def _brightest_channel(colours: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(cv2.split(colours))


def _visible(image: Image.Image) -> np.ndarray | None:
    """Where the image is not transparent, bool (H, W), or None if that is everywhere."""
    alpha = alpha_channel(image)
    # Without a transparent ground, the alpha is only that of a layer as a whole.
    return None if alpha is None or alpha.min() > _GREY_SPREAD else _raised(alpha)


def _background_index(image: Image.Image) -> int:
    """Index 0, unless an optimiser has reordered the palette and moved black elsewhere."""
    palette = np.zeros((256, 3), np.uint8)
    entries = np.reshape(image.getpalette() or [], (-1, 3))
    palette[: len(entries)] = entries
    black = np.flatnonzero((np.array(image.histogram()) > 0) & ~palette.any(axis=1))
    return int(black[0]) if len(black) == 1 and palette[0].any() else 0


def _instance_codes(image: Image.Image, path: object) -> np.ndarray:
    """One integer for each palette index, grey level or colour, and 0 for background: (H, W)."""
    visible = _visible(image)
    if image.mode == "P":
        indices = np.asarray(image).astype(np.int32)
        codes = np.where(indices == _background_index(image), 0, indices + 1)
        if np.any((codes != 0) & (indices != _VOID)):
            codes[indices == _VOID] = 0
    elif image.mode.startswith("I"):
        codes = _without_void(np.asarray(image).astype(np.int32))
    else:
        colours = to_array(image, "RGB")
        red, green, blue = cv2.split(colours if visible is not None else _on_black(colours, path))
        if np.array_equal(red, green) and np.array_equal(red, blue):
            codes = _without_void(red).astype(np.int32)
        else:
            codes = cv2.merge([blue, green, red, np.zeros_like(red)]).view("<i4")[..., 0]
    if visible is not None:
        # On a transparent ground, a shape may be drawn in black.
        codes = np.where(visible, codes, 0) if codes[visible].any() else visible.astype(np.int32)
    return codes


def _on_black(colours: np.ndarray, path: object) -> np.ndarray:
    """uint8 (H, W, 3) with a black ground. Without black, the ground is most of the frame."""
    if colours.max() <= _MAX_ID_LEVEL or not _brightest_channel(colours).all():
        return colours
    frame = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    ground = np.median(frame, axis=0)
    is_ground = (colours == ground).all(2)
    if ground.max() <= _DARK:
        return np.where(is_ground[..., None], 0, colours)
    if not is_ground.all() and (frame == ground).all(1).mean() > 0.5:
        raise UserError(f"{path}: the background must be black, dark or transparent, not bright")
    return colours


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
        on_slope |= _on_slope(shade)
    return len(_values_in_reading_order(np.where(on_slope, 0, codes))) < len(values)


def _is_black_and_white(colours: np.ndarray) -> bool:
    """Whether the image shows white on black, with greys on its edges only."""
    levels = _brightest_channel(colours)
    flat = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) <= _GREY_SPREAD
    grey_area = np.count_nonzero(flat & (levels > _GREY_SPREAD) & (levels < 255 - _GREY_SPREAD))
    has_white = bool(levels.max() > FOREGROUND_ABOVE)
    return is_grey(colours) and has_white and int(grey_area) < _WINDOW.size
