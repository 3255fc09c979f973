#!/usr/bin/env python
"""Count the heads that 16:9 thumbnails keep, by the head boxes of PASCAL VOC."""

import argparse
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.drawing.framing import Window, thumbnail_window

SIZE = 1280, 720
KEPT_SHARE = 0.95  # of a head's box


def window_of(element: ElementTree.Element) -> Window:
    sides = "xmin", "ymin", "xmax", "ymax"
    texts = (element.findtext(f"bndbox/{side}", "") for side in sides)
    left, top, right, bottom = (round(float(text)) for text in texts)
    return np.s_[top - 1 : bottom, left - 1 : right]  # VOC counts from 1


def upright_heads(annotation: Path) -> list[Window]:
    """No head counts unless all of the photo's people have one, and are taller than wide."""
    heads = []
    for person in ElementTree.parse(annotation).findall("object[name='person']"):
        rows, columns = window_of(person)
        head = person.find("part[name='head']")
        if head is None or rows.stop - rows.start <= columns.stop - columns.start:
            return []
        heads.append(window_of(head))
    return heads


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path, help="the folder with Annotations and JPEGImages")
    parser.add_argument("--model", default="objects")
    args = parser.parse_args()
    predictor = Predictor(args.model)
    is_kept: dict[str, list[bool]] = {"portrait": [], "landscape": []}
    for annotation in sorted((args.voc / "Annotations").glob("*.xml")):
        if heads := upright_heads(annotation):
            mask = predictor(args.voc / "JPEGImages" / f"{annotation.stem}.jpg").mask
            shown = np.zeros_like(mask)
            shown[thumbnail_window(mask, SIZE, None)] = True
            shape = "portrait" if mask.shape[0] > mask.shape[1] else "landscape"
            is_kept[shape] += [shown[head].mean() >= KEPT_SHARE for head in heads]
    for shape, kept in is_kept.items():
        print(f"{shape} photos: {sum(kept)} of {len(kept)} heads")
