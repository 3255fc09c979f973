#!/usr/bin/env python
"""Count the bad masks that `Prediction.confidence` points out."""

import argparse
from pathlib import Path

import numpy as np

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.inference.confidence import DOUBTFUL
from conn_mask_rcnn.media.masks import read_binary_mask

BAD_IOU = 0.7

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of JPEG files")
    parser.add_argument("masks", type=Path, help="their true masks, as PNG files")
    parser.add_argument("--every", type=int, default=1, help="take every Nth photo, by name")
    parser.add_argument("--model", default="objects")
    args = parser.parse_args()
    predictor, scored = Predictor(args.model), []
    for photo in sorted(args.images.glob("*.jpg"))[:: args.every]:
        found, truth = predictor(photo), read_binary_mask(args.masks / f"{photo.stem}.png")
        iou = (found.mask & truth).sum() / max(1, (found.mask | truth).sum())
        scored.append((found.confidence, iou))
    confidences, ious = np.array(sorted(scored, key=lambda pair: pair[0])).T
    is_bad = ious < BAD_IOU
    groups = {
        "all": is_bad,
        "the least confident tenth": is_bad[: len(is_bad) // 10],
        "the doubtful": is_bad[confidences < DOUBTFUL],
    }
    for name, group in groups.items():
        print(f"{name}: {group.sum()} of {len(group)} have an IoU under {BAD_IOU}")
