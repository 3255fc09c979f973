"""VOC's XML labels, with the polygons and turned boxes that labelling tools add to them."""

import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from conn_mask_rcnn.datasets.coco import describing
from conn_mask_rcnn.datasets.rectangles import corners_of
from conn_mask_rcnn.errors import UserError

# x, x1, or x_left_top. The group is the axis.
_COORDINATE = re.compile(r"([xy])(\d*|_\w+)")


def read_voc(
    path: Path, width: int, height: int
) -> tuple[int, int, list[tuple[str, dict[str, Any]]]]:
    """The size that it states or else the given one, and each object's class and shape."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ValueError, LookupError) as error:
        raise UserError(f"{path}: its encoding is not read ({error}). Save it as UTF-8") from error
    except ElementTree.ParseError as error:
        raise UserError(
            f"{path}: not valid XML, or not in UTF-8 or the encoding that it declares ({error})"
        ) from error
    if root.tag != "annotation":
        raise UserError(f"{path}: not a VOC file, as its root is <{root.tag}>, not <annotation>")
    with describing(path, "<size>"):
        # Some tools write 0 or nothing.
        width = round(float(root.findtext("size/width", "").strip() or 0)) or width
        height = round(float(root.findtext("size/height", "").strip() or 0)) or height
    objects = []
    for number, node in enumerate(root.iterfind("object"), start=1):
        with describing(path, f"object {number}"):
            outline = _outline(node)
            (left, top), (right, bottom) = outline.min(0), outline.max(0)
            if not (left < width and top < height and min(right, bottom) > 0):
                raise ValueError(f"its box does not lie in the {width} x {height} photo")
            box = [left, top, right - left, bottom - top]
            shape = {"bbox": box, "segmentation": [outline.ravel().tolist()]}
            objects.append((_text(node, "name"), shape))
    return width, height, objects


def _outline(node: Element) -> np.ndarray:
    """The (N, 2) corners of its polygon or box. VOC counts pixels from 1."""
    for tag in ("polygon", "robndbox", "bndbox"):
        if len(points := _listed_points(node.find(tag))) >= 3:
            return points - 0.5
    if node.find("robndbox") is not None:  # as roLabelImg writes it
        x, y, width, height, angle = _numbers(node, "robndbox", "cx", "cy", "w", "h", "angle")
        return corners_of(x - width / 2, y - height / 2, width, height, math.degrees(angle))
    x0, y0, x1, y1 = _numbers(node, "bndbox", "xmin", "ymin", "xmax", "ymax")
    (left, right), (top, bottom) = sorted((x0, x1)), sorted((y0, y1))
    degrees = float(node.findtext("attributes/attribute[name='rotation']/value") or 0)  # CVAT's
    return corners_of(left - 1, top - 1, right - left + 1, bottom - top + 1, degrees)


def _listed_points(shape: Element | None) -> np.ndarray:
    axes: dict[str, list[float]] = {"x": [], "y": []}
    for element in () if shape is None else shape.iter():
        if match := _COORDINATE.fullmatch(element.tag):
            axes[match[1]].append(float(element.text or ""))
    if len(axes["x"]) != len(axes["y"]):
        raise ValueError("its polygon does not have a y for each x")
    return np.column_stack([axes["x"], axes["y"]])


def _numbers(node: Element, shape: str, *tags: str) -> list[float]:
    return [float(_text(node, f"{shape}/{tag}")) for tag in tags]


def _text(node: Element, tag: str) -> str:
    if not (text := node.findtext(tag, "").strip()):
        raise KeyError(tag)
    return text
