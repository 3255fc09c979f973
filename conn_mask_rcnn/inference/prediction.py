"""What a model finds in one photo."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from conn_mask_rcnn.inference.subject import DEFAULT_MARGIN, Background, Subject
from conn_mask_rcnn.media.encoding import tagged_image


@dataclass(frozen=True, eq=False)
class Prediction:
    """All at the size of the upright photo. Without an instance model, `masks` and on are None.

    Attributes:
        saliency: float32 (H, W) in [0, 1].
        mask: bool (H, W), where the saliency is above the mask threshold.
        masks: bool (N, H, W), best first. They do not overlap.
        scores: float32 (N,) in [0, 1].
        boxes: float32 (N, 4) as x0, y0, x1, y1 in pixels, tight around the masks.
        classes: int64 (N,), positions in `Predictor.class_names`.
        ids: int64 (N,) in a video, where an instance keeps its id from frame to frame.
    """

    saliency: np.ndarray
    mask: np.ndarray
    masks: np.ndarray | None = None
    scores: np.ndarray | None = None
    boxes: np.ndarray | None = None
    classes: np.ndarray | None = None
    ids: np.ndarray | None = None
    subject: Subject = field(kw_only=True, repr=False)

    @cached_property
    def alpha(self) -> np.ndarray:
        """The matte, float32 (H, W) in [0, 1]. With an instance model, that of all of `masks`."""
        return self.subject.opacity() / np.float32(255)

    def cutout(
        self,
        background: Background | None = None,
        instance: int | None = None,
        crop: bool = False,
        margin: float = DEFAULT_MARGIN,
    ) -> Image.Image:
        """The subject with soft edges in its own colours: RGBA, or RGB on a background.

        The image's `save` writes the photo's colour profile and dpi.

        Args:
            background: a colour, "blur" for the photo out of focus, or a picture, which is scaled
                and trimmed to cover the result.
            instance: a position in `masks`, for that one alone.
            crop: to the subject's box and a `margin`, a share of its longer side.
        """
        pixels = self.subject.cut_out(background, instance, margin if crop else None)
        photo = self.subject.photo
        return tagged_image(pixels, photo.profile, photo.dpi)
