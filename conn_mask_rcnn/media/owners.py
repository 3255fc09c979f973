"""Maps of owners: uint8 (H, W), with 0 for nobody's pixels and k + 1 for those of instance k."""

import cv2
import numpy as np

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
        return mask * np.uint8(max(numbers, default=0))
    owners, size = nearest_owners(owners), mask.shape[::-1]
    large = cv2.resize(owners, size, interpolation=cv2.INTER_NEAREST_EXACT)
    if large.shape != owners.shape:
        for number in numbers:
            large[cv2.resize((owners == number) * np.uint8(255), size) > 127] = number
    return large * mask


def absorb_specks(owners: np.ndarray) -> None:
    """In place, give each speck of an instance to the one that it touches, or else to nobody."""
    for number in owner_numbers(owners):
        own = (owners == number).view(np.uint8)
        outlines, nesting = cv2.findContours(own, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        areas = [cv2.contourArea(outline) for outline in outlines]
        limit = max(_SPECK_OF_PHOTO * owners.size, _SPECK_OF_INSTANCE * max(areas))
        for outline, area, (*_, parent) in zip(outlines, areas, nesting[0], strict=True):
            if parent < 0 and area < min(limit, max(areas)):
                _absorb(owners, outline, number)


def _absorb(owners: np.ndarray, outline: np.ndarray, number: int) -> None:
    x, y, width, height = cv2.boundingRect(outline)
    left, top = max(x - 1, 0), max(y - 1, 0)
    window = owners[top : y + height + 1, left : x + width + 1]
    speck = np.zeros(window.shape, np.uint8)
    cv2.drawContours(speck, [outline], 0, 1, cv2.FILLED, offset=(-left, -top))
    around = window[cv2.dilate(speck, _NEIGHBORS).view(bool)]
    others = around[(around != number) & (around != 0)]
    window[speck.view(bool) & (window == number)] = np.bincount(others, minlength=1).argmax()


def owner_numbers(owners: np.ndarray) -> list[int]:
    """Those of the instances that have pixels."""
    counts = cv2.calcHist([owners], [0], None, [256], [0, 256]).ravel()
    return (np.flatnonzero(counts[1:]) + 1).tolist()
