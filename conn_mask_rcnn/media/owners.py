"""Maps of owners: uint8 (H, W), with 0 for nobody's pixels and k + 1 for those of instance k."""

import cv2
import numpy as np

# The rows and the columns of a part of a map.
Window = tuple[slice, slice]

_NEIGHBORS = np.ones((3, 3), np.uint8)
# A detached piece below either share of the area is a speck.
_SPECK_OF_PHOTO, _SPECK_OF_INSTANCE = 0.0003, 0.003


def nearest_owners(owners: np.ndarray) -> np.ndarray:
    """Give every pixel to the owner that is nearest in a straight line, if there is any."""
    if not owners.any():
        return owners
    nearest = cv2.distanceTransformWithLabels(
        (owners == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    return owners[owners > 0][nearest - 1]


def grow_owners(owners: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Give every pixel an owner. Inside a bool (H, W) mask, it is the nearest along the mask.

    So a hand goes with the arm that leads to it, and not with whoever stands closest.
    """
    owners = owners * mask
    while (reached := cv2.dilate(owners, _NEIGHBORS) * (mask & (owners == 0))).any():
        owners += reached
    return nearest_owners(owners)


def enlarge_owners(owners: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Share a bool (H, W) mask among (h, w) owners, with smooth borders between them."""
    numbers = owner_numbers(owners)
    if len(numbers) < 2:
        return mask_levels(mask, max(numbers, default=0))
    owners = nearest_owners(owners)
    large = cv2.resize(owners, mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if large.shape != owners.shape:
        # Only the borders that cross the mask will show.
        shown = cv2.dilate(cv2.resize(mask.view(np.uint8), owners.shape[::-1]), _NEIGHBORS)
        borders = cv2.morphologyEx(owners, cv2.MORPH_GRADIENT, _NEIGHBORS) & mask_levels(shown > 0)
        for number, window in owner_windows(np.where(borders, owners, 0)).items():
            _smooth_border(large, owners, number, window)
    np.multiply(large, mask.view(np.uint8), out=large)
    return large


def _smooth_border(large: np.ndarray, owners: np.ndarray, number: int, window: Window) -> None:
    """In place, give `number` what bilinear enlargement would, around a window of `owners`."""
    down, across = np.divide(owners.shape, large.shape)
    rows, columns = (
        slice(max(0, int((span.start - 1) / step)), int((span.stop + 1) / step) + 1)
        for span, step in zip(window, (down, across), strict=True)
    )
    part = large[rows, columns]
    left, top = (columns.start + 0.5) * across - 0.5, (rows.start + 0.5) * down - 0.5
    share = cv2.warpAffine(
        mask_levels(owners == number),
        np.array([[across, 0, left], [0, down, top]]),
        part.shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    part[share > 127] = number


def absorb_specks(owners: np.ndarray) -> None:
    """In place, give each speck of an instance to the one that it touches, or else to nobody."""
    windows = owner_windows(owners)
    for number in list(windows):
        rows, columns = windows[number]
        own = (owners[rows, columns] == number).view(np.uint8)
        outlines, nesting = cv2.findContours(
            own, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=(columns.start, rows.start)
        )
        areas = [cv2.contourArea(outline) for outline in outlines]
        limit = max(_SPECK_OF_PHOTO * owners.size, _SPECK_OF_INSTANCE * max(areas))
        for outline, area, (*_, parent) in zip(outlines, areas, nesting[0], strict=True):
            if parent < 0 and area < min(limit, max(areas)):
                heir, gained = _absorb(owners, outline, number)
                windows[heir] = _joined(windows.get(heir, gained), gained)


def _absorb(owners: np.ndarray, outline: np.ndarray, number: int) -> tuple[int, Window]:
    """The speck's new owner, and a window around it."""
    x, y, width, height = cv2.boundingRect(outline)
    left, top = max(x - 1, 0), max(y - 1, 0)
    window = np.s_[top : y + height + 1, left : x + width + 1]
    part = owners[window]
    speck = np.zeros(part.shape, np.uint8)
    cv2.drawContours(speck, [outline], 0, 1, cv2.FILLED, offset=(-left, -top))
    around = part[cv2.dilate(speck, _NEIGHBORS).view(bool)]
    heir = int(np.bincount(around[(around != number) & (around != 0)], minlength=1).argmax())
    part[speck.view(bool) & (part == number)] = heir
    return heir, window


def _joined(first: Window, second: Window) -> Window:
    rows, columns = (
        slice(min(one.start, other.start), max(one.stop, other.stop))
        for one, other in zip(first, second, strict=True)
    )
    return rows, columns


def owner_windows(owners: np.ndarray) -> dict[int, Window]:
    """The tight window of each instance that has pixels, in order."""
    if not (highest := int(owners.max())):
        return {}
    down, across = _span(owners.max(1)), _span(owners.max(0))
    if highest == 1:
        return {1: (down, across)}
    owned = owners[down, across]
    is_start = np.ones(owned.shape, bool)
    np.not_equal(owned[:, 1:], owned[:, :-1], out=is_start[:, 1:])
    # This is several times faster than NumPy's `nonzero`.
    x, y = cv2.findNonZero(is_start.view(np.uint8)).reshape(-1, 2).T.astype(np.int64)
    lengths = np.diff(y * owned.shape[1] + x, append=owned.size)
    rows, lefts, numbers = y + down.start, x + across.start, owned[y, x]
    rights = lefts + lengths
    windows = {}
    for number in np.unique(numbers[numbers > 0]).tolist():
        own = numbers == number
        windows[number] = np.s_[
            rows[own][0] : rows[own][-1] + 1, lefts[own].min() : rights[own].max()
        ]
    return windows


def _span(line: np.ndarray) -> slice:
    """From the first to the last value that is not 0."""
    places = np.flatnonzero(line)
    return slice(places[0], places[-1] + 1)


def square(reach: int) -> np.ndarray:
    """The kernel with which OpenCV erodes or dilates by `reach` pixels."""
    return np.ones((2 * reach + 1,) * 2, np.uint8)


def mask_levels(mask: np.ndarray, level: int = 255) -> np.ndarray:
    """uint8: `level` where a bool mask is true, and 0 elsewhere."""
    return np.multiply(mask, level, dtype=np.uint8)


def owner_numbers(owners: np.ndarray) -> list[int]:
    """Those of the instances that have pixels."""
    return list(owner_windows(owners))
