"""The functions that the table of outputs names: from a prediction to the content of its files.

The prediction may be smaller than the photo. It is then enlarged in 8 bits, one map at a time, so
that a photo of 200 MP needs little more memory than its own pixels.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.drawing.overlays import draw_masks
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Prediction
from conn_mask_rcnn.inference.assembly import enlarge_mask, owners_at_photo_size
from conn_mask_rcnn.inference.confidence import DOUBTFUL
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.media.masks import split_components
from conn_mask_rcnn.media.polygons import single_polygon
from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.predict.choice import shown_numbers
from conn_mask_rcnn.predict.style import Style

NO_CANVAS = "a thumbnail needs a size: add --canvas, as in --canvas 1280x720"


class Context(NamedTuple):
    model: Model
    style: Style = Style()
    in_place: bool = False  # nothing needs the photo's pixels afterwards


def saliency_map(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    photo = found.subject.photo
    levels = cv2.resize(cv2.convertScaleAbs(found.saliency, alpha=255), photo.pixels.shape[1::-1])
    yield levels if photo.alpha is None else cv2.bitwise_and(levels, levels, mask=photo.alpha)


def mask(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    levels = _at_photo_size(found.mask, found).view(np.uint8)
    is_copy = levels.shape != found.mask.shape
    yield np.multiply(levels, 255, out=levels if is_copy else None)


def cutout(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    style = context.style
    yield found.subject.cut_out(
        style.background, None, style.margin, style.canvas, in_place=context.in_place
    )


def instance_cutouts(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    style = context.style
    for index in range(len(found.subject.labels or ())):
        yield found.subject.cut_out(style.background, [index], style.margin, style.canvas)


def thumbnail(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    if context.style.canvas is None:
        raise UserError(NO_CANVAS)
    yield np.asarray(found.thumbnail(context.style.canvas, context.style.margin))


def overlay(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    canvas = found.subject.photo.flattened()
    if canvas is found.subject.photo.pixels and not context.in_place:
        canvas = canvas.copy()
    if found.masks is None:
        draw_masks(canvas, [1], lambda _: _at_photo_size(found.mask, found), None)
    else:
        owners = owners_at_photo_size(found)
        draw_masks(canvas, shown_numbers(found), lambda index: owners == index + 1, found.scores)
    yield canvas


def coco_results(found: Prediction, context: Context) -> Iterator[str]:
    """JSON of what images.json adds about the photo, and of its COCO results."""
    results = [
        context.model.coco_category(each.position) | {"score": each.score} | _coco_shape(each.mask)
        for each in _instances(found, context.model)
    ]
    yield json.dumps([{"has_classes": context.model.kind.has_classes}, results])


def coco_example(found: Prediction, context: Context) -> Iterator[str | np.ndarray]:
    """JSON of the photo's annotations, and the photo, upright and in a format that all read."""
    annotations = [
        {"category_id": context.model.coco_category(each.position)["category_id"], "iscrowd": 0}
        | {"area": int(np.count_nonzero(each.mask))}
        | _coco_shape(each.mask)
        for each in _instances(found, context.model)
    ]
    yield json.dumps(annotations)
    yield found.subject.photo.flattened()


def yolo_example(found: Prediction, context: Context) -> Iterator[np.ndarray | str]:
    """The photo, and a line for each instance: its class, and its corners from 0 to 1."""
    yield found.subject.photo.flattened()
    lines = []
    for each in _instances(found, context.model):
        if each.mask.any():
            corners = single_polygon(each.mask) / each.mask.shape[::-1]
            lines.append(f"{each.position} {' '.join(f'{n:.6f}' for n in corners.flat)}\n")
    yield "".join(lines)


def review(found: Prediction, context: Context) -> Iterator[str | np.ndarray]:
    yield str(found.confidence)
    if is_empty(found) or found.confidence < DOUBTFUL:
        yield from overlay(found, context)


def is_empty(found: Prediction) -> bool:
    return not (found.mask.any() if found.masks is None else len(found.masks))


class _Instance(NamedTuple):
    mask: np.ndarray  # bool (H, W), at the photo's size
    score: float
    position: int  # of its class


def _instances(found: Prediction, model: Model) -> Iterator[_Instance]:
    """Without an instance model, each connected part of the mask is one."""
    if found.scores is None or found.classes is None:
        for part in split_components(found.mask, model.cfg.DATASETS.MIN_COMPONENT_AREA):
            yield _Instance(_at_photo_size(part, found), float(found.saliency[part].mean()), 0)
        return
    owners = owners_at_photo_size(found)
    for index, (score, position) in enumerate(zip(found.scores, found.classes, strict=True)):
        yield _Instance(owners == index + 1, float(score), int(position))


def _coco_shape(mask: np.ndarray) -> dict[str, Any]:
    return {"bbox": cv2.boundingRect(mask.view(np.uint8)), "segmentation": encode_mask(mask)}


def _at_photo_size(small: np.ndarray, found: Prediction) -> np.ndarray:
    photo = found.subject.photo
    return enlarge_mask(small, photo.pixels.shape[1::-1], photo.alpha)
