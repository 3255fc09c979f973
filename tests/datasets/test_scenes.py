import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from conn_mask_rcnn.datasets.scenes import generate_scene, write_scenes


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (7, 5), (96, 64), (50, 10_000), (900, 1200)])
def test_labels_run_from_one_without_gaps_at_any_size(size):
    for seed in range(8):
        image, labels = generate_scene(seed, *size)
        assert (image.shape, labels.shape) == ((*size, 3), size)
        assert image.dtype == labels.dtype == np.uint8
        assert 1 <= labels.max() <= 3
        assert set(range(1, labels.max() + 1)) <= set(np.unique(labels))


def test_the_seed_decides_the_scene():
    first, again, other = (generate_scene(seed, 48, 64)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_saturation_alone_finds_the_shapes():
    for seed in range(20):
        image, labels = generate_scene(seed, 96, 96)
        vivid = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)[..., 1] > 128
        assert np.mean(vivid == (labels > 0)) > 0.99


def test_scenes_cover_the_hard_cases():
    scenes = [generate_scene(seed, 96, 96)[1] for seed in range(40)]
    firsts = [labels == 1 for labels in scenes]
    assert {labels.max() for labels in scenes} == {1, 2, 3}
    assert any(ndimage.binary_fill_holes(mask).sum() > mask.sum() + 20 for mask in firsts)
    assert any(ndimage.binary_opening(m, iterations=3).sum() < 0.9 * m.sum() for m in firsts)
    assert any((ndimage.binary_dilation(labels == 1) & (labels == 2)).any() for labels in scenes)


def test_written_scenes_pair_up_with_palette_masks(tmp_path):
    write_scenes(tmp_path, 5, size=64)
    sizes = set()
    paths = sorted((tmp_path / "images").iterdir())
    for path in paths:
        with Image.open(path) as image, Image.open(tmp_path / "masks" / path.name) as mask:
            assert (image.mode, mask.mode, mask.size) == ("RGB", "P", image.size)
            assert 1 <= np.asarray(mask).max() <= 3
            sizes.add(image.size)
    assert len(paths) == 5
    assert len(sizes) > 1
    assert all(56 <= side <= 72 for size in sizes for side in size)
