"""How the pictures of a run look."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from conn_mask_rcnn.drawing.framing import Size
from conn_mask_rcnn.inference.subject import Backdrop

_OPAQUE_SUFFIXES = (".jpg", ".mp4")


@dataclass(frozen=True, eq=False)
class Style:
    """Each field is None where its option was not given. Without a canvas, a `margin` crops."""

    background: Backdrop | None = None
    margin: float | None = None
    canvas: Size | None = None
    quality: int | None = None

    def for_format(self, suffix: str) -> "Style":
        """On white, where the format has no transparency and no background was chosen."""
        if self.background is None and suffix in _OPAQUE_SUFFIXES:
            return replace(self, background=(255, 255, 255))
        return self

    def given(self, names: Iterable[str]) -> dict[str, str]:
        """Those of these fields that are set, as text that changes when they do."""
        values = dict(vars(self))
        if isinstance(picture := self.background, np.ndarray):
            values["background"] = f"{picture.shape} {hashlib.sha256(picture.data).hexdigest():.16}"
        return {name: str(values[name]) for name in names if values[name] is not None}
