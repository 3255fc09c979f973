"""What a model finds in one photo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from conn_mask_rcnn.drawing import framing
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.inference.prompts import Box, Point, as_maps, choose
from conn_mask_rcnn.inference.subject import DEFAULT_MARGIN, NO_INSTANCES, Background, Subject
from conn_mask_rcnn.media.encoding import tagged_image


class Origin(NamedTuple):
    """The maps that a prediction was made of, and the way to make one of other maps."""

    maps: Maps
    assemble: Callable[[Maps], "Prediction"]


@dataclass(frozen=True, eq=False)
class Prediction:
    """All at the size of the upright photo. Without an instance model, `masks` and on are None.

    Attributes:
        mask: bool (H, W), where the saliency is above the mask threshold. It and `masks` are
            read-only: give an edited copy to `with_mask`.
        masks: bool (N, H, W), best first. They do not overlap. Those of `instances` and
            `instances-fast` divide `mask` among them.
        scores: float32 (N,) in [0, 1].
        boxes: float32 (N, 4) as x0, y0, x1, y1 in pixels, tight around the masks.
        classes: int64 (N,), positions in `Predictor.class_names`.
        ids: int64 (N,) in a video, where an instance keeps its id from frame to frame.
        confidence: from 0 to 1, how sure the model is of what is salient in the photo.
    """

    make_saliency: Callable[[], np.ndarray] = field(repr=False)
    mask: np.ndarray
    masks: np.ndarray | None = None
    scores: np.ndarray | None = None
    boxes: np.ndarray | None = None
    classes: np.ndarray | None = None
    ids: np.ndarray | None = None
    confidence: float = field(kw_only=True)
    subject: Subject = field(kw_only=True, repr=False)
    origin: Origin | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        # The matte would not follow an edit in place.
        for masks in (self.mask, self.masks):
            if masks is not None:
                masks.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @cached_property
    def saliency(self) -> np.ndarray:
        """float32 (H, W) in [0, 1]."""
        return self.make_saliency()

    @cached_property
    def alpha(self) -> np.ndarray:
        """The matte, float32 (H, W) in [0, 1]. With an instance model, that of all of `masks`."""
        return self.subject.opacity() / np.float32(255)

    def select(
        self,
        instances: Sequence[int] | None = None,
        *,
        points: Sequence[Point] = (),
        not_points: Sequence[Point] = (),
        box: Box | None = None,
    ) -> "Prediction":
        """A prediction of only the chosen objects. The network does not run again.

        >>> result.select(instances=[0, 2]).cutout()
        >>> result.select(points=[(420, 310)], not_points=[(90, 300)]).mask

        Args:
            instances: positions in `masks`.
            points: (x, y) pixels, each of which adds the object there, salient or not. An object
                that the model had not found has a score of 0.
            not_points: each takes away the object there, or its side of an object that also has
                a point. Given alone, they take from all the instances.
            box: x0, y0, x1, y1. It adds the instances in it, or else the object that fits it.
        """
        if self.origin is None:
            raise UserError(NO_INSTANCES)
        labels = None if instances is None else [self.subject.label_of(i) for i in instances]
        if not (len(points) or len(not_points)) and box is None:
            return self if labels is None else self._only(labels)
        if labels is None:
            labels = [] if len(points) or box is not None else list(self.subject.labels or ())
        maps, size = self.origin.maps, self.subject.photo.pixels.shape[1::-1]
        chosen = choose(maps, size, labels, points, not_points, box)
        if all(each.is_whole and each.label in (self.subject.labels or ()) for each in chosen):
            return self._only([each.label for each in chosen])
        return replace(self.origin.assemble(as_maps(chosen, maps)), confidence=self.confidence)

    def _only(self, labels: Sequence[int]) -> "Prediction":
        """The instances that the subject's owners call so, as they are and in their order."""
        assert self.masks is not None and self.subject.labels is not None
        positions = [n for n, label in enumerate(self.subject.labels) if label in labels]
        rows = [
            values if values is None else values[positions]
            for values in (self.masks, self.scores, self.boxes, self.classes, self.ids)
        ]
        subject = replace(self.subject, labels=[self.subject.labels[n] for n in positions])
        mask = np.logical_or.reduce(self.masks[positions])
        return Prediction(
            partial(_within, self.make_saliency, mask),
            mask,
            *rows,
            confidence=self.confidence,
            subject=subject,
            origin=self.origin,
        )

    def with_mask(self, mask: np.ndarray) -> "Prediction":
        """A prediction of your own mask, with a confidence of 1 and no instances.

        >>> mask = result.mask.copy()
        >>> mask[:100] = False
        >>> result.with_mask(mask).cutout()

        Args:
            mask: bool (H, W). The matte softens its outline and fits that to the photo's edges.
        """
        mask, photo = np.array(mask, order="C"), self.subject.photo
        if mask.dtype != bool or mask.shape != photo.pixels.shape[:2]:
            raise UserError(
                f"the mask is {mask.dtype} of shape {mask.shape}: this photo needs bool of shape "
                f"{photo.pixels.shape[:2]}, such as `levels > 127`"
            )
        if photo.alpha is not None:
            mask &= photo.alpha > 0
        subject = Subject(photo, self.subject.matte.following(mask))
        saliency = partial(np.asarray, mask, np.float32)
        return Prediction(saliency, mask, confidence=1.0, subject=subject)

    def cutout(
        self,
        background: Background | None = None,
        instance: int | Sequence[int] | None = None,
        crop: bool = False,
        margin: float = DEFAULT_MARGIN,
        canvas: Sequence[int] | None = None,
    ) -> Image.Image:
        """The subject with soft edges in its own colours: RGBA, or RGB on a background.

        The image's `save` writes the photo's colour profile and dpi.

        >>> result.cutout("white", canvas=(1000, 1000), margin=0.1).save("product.jpg")

        Args:
            background: a colour, "blur" for the photo out of focus, or a picture, which is scaled
                and trimmed to cover the result.
            instance: a position in `masks`, or several, for those alone.
            crop: to the subject's box and the margin.
            margin: a share of the subject's longer side, or of the canvas's shorter side.
            canvas: the result's (width, height). The subject is scaled to fit it, and centred.
        """
        instances = None if instance is None else np.ravel(instance).tolist()
        size = None if canvas is None else framing.checked_size(canvas)
        gap = margin if crop or size else None
        return self._tagged(self.subject.cut_out(background, instances, gap, size))

    def thumbnail(self, size: Sequence[int], margin: float | None = None) -> Image.Image:
        """The photo itself, cropped around the subject. A subject that is too tall keeps its top.

        >>> result.thumbnail((1280, 720)).save("wide.jpg")

        Args:
            size: the result's (width, height).
            margin: zoom in until this share of the result's shorter side is left around the
                subject. None shows as much of the photo as the shape allows.
        """
        mask = self.mask if self.masks is None else np.logical_or.reduce(self.masks)
        pixels = self.subject.photo.flattened()
        return self._tagged(framing.thumbnail(pixels, mask, framing.checked_size(size), margin))

    def _tagged(self, pixels: np.ndarray) -> Image.Image:
        return tagged_image(pixels, self.subject.photo.profile, self.subject.photo.dpi)


def _within(make_saliency: Callable[[], np.ndarray], mask: np.ndarray) -> np.ndarray:
    return np.where(mask, make_saliency(), np.float32(0))
