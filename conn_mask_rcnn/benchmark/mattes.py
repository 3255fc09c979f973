"""Mattes against closed-form matting (Levin et al.), as PyMatting has it."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from conn_mask_rcnn.benchmark.rows import NotMeasured, Reading, Row, difference, speedup
from conn_mask_rcnn.benchmark.timing import race
from conn_mask_rcnn.benchmark.workload import Workload, scene
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.matting.mattes import Matte
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.images import Photo, read_image
from conn_mask_rcnn.media.listing import list_images
from conn_mask_rcnn.media.map_files import read_map

HEIGHTS_BY_MEGAPIXELS = {2: 1225, 12: 3000}


def edge_error(alpha: np.ndarray, truth: np.ndarray) -> float:
    """The mean absolute error of (H, W) alphas within 3 pixels of a truly soft one."""
    is_soft = (truth > 0.02) & (truth < 0.98)
    is_near = cv2.dilate(is_soft.view(np.uint8), np.ones((7, 7), np.uint8)) > 0
    return float(np.abs(alpha - truth)[is_near].mean())


def closed_form(photo: np.ndarray, saliency: np.ndarray) -> np.ndarray:
    """(H, W) alpha, on the trimap that rembg would make of the map."""
    from pymatting import estimate_alpha_cf

    square = np.ones((10, 10), np.uint8)
    inside, outside = (
        cv2.erode(is_sure.view(np.uint8), square) for is_sure in (saliency > 0.94, saliency < 0.04)
    )
    if not (inside.any() and outside.any()):
        return saliency
    return estimate_alpha_cf(photo / 255, 0.5 + inside / 2 - outside / 2)


def errors(work: Workload) -> Iterator[Row]:
    if work.mattes is None:
        raise NotMeasured("It needs --mattes.")
    predictor, scores = Predictor(work.models["objects"], device="cpu"), []
    for path in list_images(work.mattes / "images"):
        photo, truth = read_image(path), read_map(work.mattes / "alpha" / path.name) / 255
        found = predictor(photo)
        alphas = found.alpha, closed_form(photo, found.saliency), found.saliency
        scores.append([edge_error(alpha, truth) for alpha in alphas])
    labels = "alpha", "closed form", "saliency"
    medians = np.median(scores, axis=0).tolist()
    ours, *peers = (Reading(*pair) for pair in zip(labels, medians, strict=True))
    for peer in peers:
        yield difference(
            "objects, error of the matte", ours, peer, f"median of {len(scores)} photos"
        )


def times(work: Workload) -> Iterator[Row]:
    predictor = Predictor(work.models["objects"], device="cpu", refine_edges=False)
    closed_form(small := scene(0, 200)[0], predictor(small).saliency)  # compiles it
    for megapixels, height in HEIGHTS_BY_MEGAPIXELS.items():
        photo = scene(0, height // (8 if work.quick else 1), exact=True)[0]
        found = predictor(photo)

        def matte(photo: np.ndarray = photo, known: Matte = found.subject.matte) -> np.ndarray:
            levels = build_pyramid(Photo(photo))
            return Matte(levels, known.saliency, None, known.mask_threshold, known.threads).opacity

        [ours] = race({"alpha": matte}, "cpu", work.rounds)
        [peer] = race(
            {"closed form": partial(closed_form, photo, found.saliency)}, "cpu", 1, warmups=0
        )
        yield speedup(
            f"objects, from map to matte at {megapixels} MP", ours, peer, "a generated photo"
        )
