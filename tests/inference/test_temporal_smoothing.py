import cv2
import numpy as np

from conn_mask_rcnn.inference.assembly import Maps
from conn_mask_rcnn.inference.temporal_smoothing import steady


def texture(seed, height, width):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def frame(step, scene=0, order=(1, 2)):
    """Two squares that move apart, with these labels."""
    pixels, owners = texture(scene, 96, 160), np.zeros((96, 160), np.uint8)
    for label, top, left in zip(order, (12, 56), (10 + 2 * step, 120 - 2 * step), strict=True):
        box = np.s_[top : top + 28, left : left + 28]
        pixels[box], owners[box] = texture(top, 28, 28), label
    return step, pixels, Maps(np.float32(owners > 0), owners, np.float32([0.9, 0.8]))


def ids_from_the_top(maps):
    labels = [np.bincount(rows.ravel())[1:].argmax() for rows in np.split(maps.owners, 2)]
    return maps.ids[labels].tolist()


def test_moving_objects_keep_their_places_and_ids_through_swaps_and_a_lost_frame():
    frames = [frame(step, order=(1, 2) if step % 3 else (2, 1)) for step in range(30)]
    truths = [maps.owners > 0 for _, _, maps in frames]
    frames[11] = *frames[11][:2], frame(11, order=(0, 0))[2]._replace(scores=np.float32([0, 0]))
    steps, found = zip(*steady(frames, 0.3), strict=True)
    assert steps == tuple(range(30))
    for maps, truth in zip(found, truths, strict=True):
        assert ids_from_the_top(maps) == [1, 0]
        for mask in (maps.saliency > 0.5, maps.owners > 0):
            assert (mask & truth).sum() / (mask | truth).sum() > 0.7


def test_nothing_crosses_a_cut():
    empty = Maps(np.zeros((96, 160), "f4"), np.zeros((96, 160), "u1"), np.float32([0]))
    frames = [*map(frame, range(5)), (5, texture(9, 96, 160), empty), frame(5)]
    found = [maps for _, maps in steady(frames, 0.3)]
    assert not found[5].saliency.any() and not found[5].owners.any()
    assert not set(found[4].ids) & set(found[6].ids)


def test_it_reads_only_a_few_frames_ahead():
    frames = iter([frame(0)] * 100)
    next(steady(frames, 0.3))
    assert len(list(frames)) > 80
