"""Steady masks for a video: each frame's maps are averaged with those before and after it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.inference.motion import Motion, flow_image
from conn_mask_rcnn.inference.tracking import Tracker

# What a frame counts for, against its neighbour that is nearer to the one in question.
_DECAY = 0.9
# Frames are given out a block at a time, once that many more have been seen.
_BLOCK, _LOOK_AHEAD = 6, 10
_FORGOTTEN = 0.02
_MAX_INSTANCES = 254
# The other channels are instances, by their ids.
_SALIENCY, _WEIGHT = -1, -2

_Channels = dict[int, np.ndarray]  # float32 (h, w) maps, of the size that motion is measured at


class _Detection(NamedTuple):
    score: float
    category: int


@dataclass
class _Frame[Payload]:
    payload: Payload
    maps: Maps
    grey: np.ndarray
    own: _Channels
    so_far: _Channels  # the weighted sums of this frame and the earlier ones
    detections: dict[int, _Detection]
    from_next: Motion | None = None


def steady[Payload](
    frames: Iterable[tuple[Payload, np.ndarray, Maps]], score_threshold: float
) -> Iterator[tuple[Payload, Maps]]:
    """Each frame is anything that is to be handed on, its uint8 (H, W, 3) pixels and its maps."""
    tracker = Tracker()
    waiting: list[_Frame[Payload]] = []
    for payload, pixels, maps in frames:
        grey, motion = flow_image(pixels), None
        if waiting and (motion := Motion.between(waiting[-1].grey, grey)):
            waiting[-1].from_next = Motion.between(grey, waiting[-1].grey)
        own = {_SALIENCY: _shrunk(maps.saliency, grey), _WEIGHT: np.ones(grey.shape, np.float32)}
        detections = {}
        if maps.owners is not None and maps.scores is not None:
            kept = np.flatnonzero(maps.scores >= score_threshold)
            masks = [_shrunk((maps.owners == k + 1).astype(np.float32), grey) for k in kept]
            for number, k, mask in zip(tracker.identify(masks, motion), kept, masks, strict=True):
                category = 0 if maps.classes is None else maps.classes[k]
                own[number], detections[number] = mask, _Detection(maps.scores[k], category)
        so_far = _add_carried(own, waiting[-1].so_far if waiting else {}, motion)
        if waiting:
            detections = {
                n: d for n, d in waiting[-1].detections.items() if n in so_far
            } | detections
        waiting.append(_Frame(payload, maps, grey, own, so_far, detections))
        if len(waiting) == _BLOCK + _LOOK_AHEAD:
            yield from _finish(waiting, _BLOCK)
            del waiting[:_BLOCK]
    yield from _finish(waiting, len(waiting))


def _finish[Payload](frames: list[_Frame[Payload]], count: int) -> list[tuple[Payload, Maps]]:
    """The first `count` frames, from a pass backwards through all of them."""
    later: _Channels = {}
    detections: dict[int, _Detection] = {}
    finished = []
    for index, frame in reversed(list(enumerate(frames))):
        detections |= frame.detections
        if index < count:
            sums = _add_carried(frame.so_far, later, frame.from_next)
            means = {key: total / sums[_WEIGHT] for key, total in sums.items() if key != _WEIGHT}
            finished.append((frame.payload, _as_maps(frame, means, detections)))
        later = _add_carried(frame.own, later, frame.from_next)
    return finished[::-1]


def _add_carried(own: _Channels, neighbours: _Channels, motion: Motion | None) -> _Channels:
    sums = dict(own)
    if motion is not None:
        share = _DECAY * motion.trust
        for key, values in neighbours.items():
            if key in own:
                sums[key] = own[key] + share * motion.carry(values)
            elif values.max() > _FORGOTTEN:
                sums[key] = share * motion.carry(values)
    return sums


def _as_maps[Payload](
    frame: _Frame[Payload], means: _Channels, detections: dict[int, _Detection]
) -> Maps:
    size = frame.maps.saliency.shape[::-1]
    mean, own = (cv2.resize(each[_SALIENCY], size) for each in (means, frame.own))
    # The frame's own fine detail comes back, where its neighbours agree with it.
    saliency = (mean + (frame.maps.saliency - own) * (1 - np.abs(mean - own))).clip(0, 1)
    if frame.maps.owners is None:
        return Maps(saliency)
    ids = [number for number in means if number >= 0]
    ids = sorted(ids, key=lambda number: -detections[number].score)[:_MAX_INSTANCES]
    owners = np.zeros(size[::-1], np.uint8)
    if ids:
        votes = np.stack([means[number] for number in ids])
        labels = (votes.argmax(0) + 1).astype(np.uint8)
        owners = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        owners *= cv2.resize(votes.sum(0), size) > 0.5
    scores = np.array([detections[number].score for number in ids], np.float32)
    classes = np.array([detections[number].category for number in ids], np.int64)
    return Maps(saliency, owners, scores, classes, ids=np.array(ids, np.int64))


def _shrunk(values: np.ndarray, grey: np.ndarray) -> np.ndarray:
    return cv2.resize(values, grey.shape[::-1], interpolation=cv2.INTER_AREA)
