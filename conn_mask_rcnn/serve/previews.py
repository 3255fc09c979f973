"""A small copy of a photo with what the network found in it, for the client to hold.

With it a click needs no second pass of the network, though the server keeps nothing.
"""

import base64
import hmac
import io
import secrets
from typing import NamedTuple

import cv2
import numpy as np
import safetensors.numpy

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Prediction
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.media.encoding import encode_picture

MEDIA_TYPE = "application/vnd.connnet.preview"
# This keeps a preview under 0.5 MP, where its masks need no matte.
_LONGEST_SIDE = 700


class Preview(NamedTuple):
    webp: bytes
    maps: Maps

    @classmethod
    def of(cls, found: Prediction) -> "Preview":
        photo, file = found.subject.photo, io.BytesIO()
        pixels = _shrunk(photo.pixels)
        if photo.alpha is not None:
            pixels = np.dstack([pixels, _shrunk(photo.alpha)])
        encode_picture(file, pixels, ".webp", photo.profile)
        maps = Maps(found.saliency) if found.origin is None else found.origin.maps
        maps = maps._replace(saliency=_shrunk(maps.saliency))
        if maps.owners is not None:
            maps = maps._replace(owners=_shrunk(maps.owners, cv2.INTER_NEAREST_EXACT))
        return cls(file.getvalue(), maps)


class Seal:
    """Signs previews with a key of its own, so that it reads only those that it made."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes()

    def close(self, preview: Preview) -> str:
        arrays = {
            name: np.ascontiguousarray(array)
            for name, array in preview.maps._asdict().items()
            if array is not None
        }
        arrays["saliency"] = arrays["saliency"].astype(np.float16)  # less to send with each click
        arrays["webp"] = np.frombuffer(preview.webp, np.uint8)
        content = base64.b64encode(safetensors.numpy.save(arrays))
        return (self._signature(content) + b"." + content).decode()

    def open(self, sealed: bytes) -> Preview:
        signature, _, content = sealed.strip().partition(b".")
        if not hmac.compare_digest(signature, self._signature(content)):
            raise UserError(
                "the preview was changed, or the server has restarted: send the photo again"
            )
        arrays = safetensors.numpy.load(base64.b64decode(content))
        arrays["saliency"] = arrays["saliency"].astype(np.float32)
        return Preview(arrays.pop("webp").tobytes(), Maps(**arrays))

    def _signature(self, content: bytes) -> bytes:
        return base64.b64encode(hmac.digest(self._key, content, "sha256"))


def inner_points(found: Prediction) -> list[tuple[float, float]]:
    """For each instance, the (x, y) deepest inside it. As a point, that chooses it at any size."""
    if found.origin is None or (owners := found.origin.maps.owners) is None:
        return []
    (height, width), (rows, columns) = found.mask.shape, owners.shape
    points = []
    for label in found.subject.labels or ():
        # The photo's edge counts as an outline too.
        depth = cv2.distanceTransform(np.pad(owners == label, 1).view(np.uint8), cv2.DIST_L2, 3)
        row, column = divmod(int(depth[1:-1, 1:-1].argmax()), columns)
        points.append(((column + 0.5) * width / columns, (row + 0.5) * height / rows))
    return points


def _shrunk(image: np.ndarray, method: int = cv2.INTER_AREA) -> np.ndarray:
    height, width = image.shape[:2]
    scale = min(1, _LONGEST_SIDE / max(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(image, size, interpolation=method)
