import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.masks import read_binary_mask, read_instance_labels, split_components
from tests.samples import COLOURS, box, grey, labels, paletted, save

LABELS = labels()
MASK = LABELS > 0
WHITE = grey(MASK)
FULL = np.full_like(WHITE, 255)
DISC = cv2.circle(np.zeros((200, 240), np.uint8), (110, 100), 80, 255, -1)

BINARY_FORMS = {
    "0 and 255": WHITE,
    "0 and 1": MASK.astype(np.uint8),
    "0 and 128": MASK.astype(np.uint8) * 128,
    "viridis": np.uint8([(68, 1, 84), (253, 231, 36)])[MASK.view(np.uint8)],
    "red on near black": np.uint8([(1, 1, 1), (255, 0, 0)])[MASK.view(np.uint8)],
    "1-bit": MASK,
    "palette": paletted(MASK.astype(np.uint8)),
    "palette of 0 and 255": Image.fromarray(WHITE).convert("P"),
    "palette with white first": paletted((~MASK).astype(np.uint8), [(255,) * 3, (0,) * 3]),
    "palette with red first": paletted((~MASK).astype(np.uint8), [(255, 0, 0), (0,) * 3]),
    "blank palette": paletted(MASK.astype(np.uint8), [(0,) * 3] * 2),
    "RGB": np.dstack([WHITE] * 3),
    "RGB of 0 and 1": np.dstack([MASK.astype(np.uint8)] * 3),
    "red": np.dstack([WHITE, 0 * WHITE, 0 * WHITE]),
    "opaque RGBA": np.dstack([WHITE] * 3 + [FULL]),
    "white in alpha": np.dstack([FULL] * 3 + [WHITE]),
    "black in alpha": np.dstack([0 * FULL] * 3 + [WHITE]),
    "translucent": np.dstack([FULL, 0 * FULL, 0 * FULL, WHITE // 2]),
    "transparent corner": np.dstack([WHITE] * 3 + [grey(~box(0, 0, 2, 2))]),
    "grey and alpha": np.dstack([WHITE, WHITE]),
    "16-bit": MASK.astype(np.uint16) * 65535,
    "16-bit of 0 and 1": MASK.astype(np.uint16),
    "16-bit of 0 and 255": WHITE.astype(np.uint16),
}
INSTANCE_FORMS = {
    "palette": paletted(LABELS),
    "reordered palette": paletted(3 - LABELS, COLOURS[::-1]),
    "ids": LABELS,
    "ids with void": np.where(box(40, 0, 45, 80), 255, LABELS),
    "VOC's classes with void": np.where(box(40, 0, 45, 80), 255, np.uint8([0, 20, 15, 3])[LABELS]),
    "palette with void": paletted(np.where(box(40, 0, 45, 80), 255, LABELS)),
    "dim levels": LABELS * 40,
    "colours on near black": np.maximum(COLOURS[LABELS], 1),
    "a half-transparent one": np.dstack([COLOURS[LABELS], np.uint8([0, 255, 128, 255])[LABELS]]),
    "grey levels": np.array([0, 255, 85, 170], np.uint8)[LABELS],
    "grey levels as RGB": np.dstack([LABELS * 80] * 3),
    "16-bit": np.array([0, 26001, 26000, 300], np.uint16)[LABELS],
    "colours": COLOURS[LABELS],
    "colours of equal brightness": (np.eye(4, 3, -1) * 200).astype(np.uint8)[LABELS],
    "colours on transparency": np.dstack([np.where(MASK[..., None], COLOURS[LABELS], 255), WHITE]),
}


@pytest.mark.parametrize("form", BINARY_FORMS)
def test_binary_forms_give_the_clean_mask(tmp_path, form):
    path = save(tmp_path / "a.png", BINARY_FORMS[form])
    assert np.array_equal(read_binary_mask(path), MASK)
    assert np.array_equal(read_instance_labels(path), MASK)


@pytest.mark.parametrize("form", INSTANCE_FORMS)
def test_instance_forms_give_the_clean_labels(tmp_path, form):
    assert np.array_equal(
        read_instance_labels(save(tmp_path / "a.png", INSTANCE_FORMS[form])), LABELS
    )


@pytest.mark.parametrize("form", [f for f in INSTANCE_FORMS if not f.startswith(("grey", "16"))])
def test_instances_read_as_binary_are_their_union(tmp_path, form):
    assert np.array_equal(read_binary_mask(save(tmp_path / "a.png", INSTANCE_FORMS[form])), MASK)


@pytest.mark.parametrize("read", [read_binary_mask, read_instance_labels])
@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("soft.png", cv2.GaussianBlur(DISC, (0, 0), 2)),
        ("soft_palette.png", Image.fromarray(cv2.GaussianBlur(DISC, (0, 0), 1)).convert("P")),
        ("grey.jpg", DISC),
        ("rgb.jpg", np.dstack([DISC] * 3)),
    ],
)
def test_lossy_forms_give_one_close_mask(tmp_path, read, name, pixels):
    mask = read(save(tmp_path / name, pixels))
    assert mask.max() == 1
    assert np.logical_and(mask, DISC).sum() / np.logical_or(mask, DISC).sum() > 0.99


def test_foreground_is_strictly_above_128(tmp_path):
    levels = np.array([[0, 127, 128, 129, 255]], np.uint8)
    assert read_binary_mask(save(tmp_path / "a.png", levels)).tolist() == [[0, 0, 0, 1, 1]]
    few_votes = np.array([[0, 43, 85, 128]], np.uint8)
    assert not read_binary_mask(save(tmp_path / "votes.png", few_votes)).any()
    nearly_grey = np.array([[(127, 127, 135), (130, 130, 122)]], np.uint8)
    assert read_binary_mask(save(tmp_path / "b.png", nearly_grey)).tolist() == [[0, 1]]


@pytest.mark.parametrize("encode", [paletted, np.asarray])
def test_255_is_void_only_beside_other_ids(tmp_path, encode):
    with_void = np.where(box(40, 0, 45, 80), 255, LABELS)
    assert np.array_equal(read_instance_labels(save(tmp_path / "a.png", encode(with_void))), LABELS)
    assert np.array_equal(read_instance_labels(save(tmp_path / "b.png", encode(WHITE))), MASK)


@pytest.mark.parametrize("level", [0, 255])
def test_a_constant_mask_is_empty_or_full(tmp_path, level):
    path = save(tmp_path / "a.png", np.full((4, 5), level, np.uint8))
    assert read_binary_mask(path).sum() == read_instance_labels(path).sum() == 20 * bool(level)


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        ("blur.png", cv2.GaussianBlur(COLOURS[LABELS], (0, 0), 1), "anti-aliased"),
        ("halved.png", cv2.resize(COLOURS[LABELS], (40, 30), interpolation=3), "anti-aliased"),
        ("levels.png", cv2.GaussianBlur(np.uint8([0, 255, 128, 0])[LABELS], (0, 0), 1), "anti"),
        ("colours.jpg", COLOURS[LABELS], "JPEG"),
        ("many.png", np.kron(np.arange(144).reshape(12, 12), np.ones((4, 4))).astype("u1"), "143"),
    ],
)
def test_masks_without_clear_instances_are_refused(tmp_path, name, pixels, cause):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_instance_labels(save(tmp_path / name, pixels))


@pytest.mark.parametrize("read", [read_binary_mask, read_instance_labels])
def test_colours_on_white_are_refused(tmp_path, read):
    with pytest.raises(UserError, match=r"paper\.png.*must be black"):
        read(save(tmp_path / "paper.png", np.where(MASK[..., None], COLOURS[LABELS], 255)))


def test_components_are_8_connected_and_large_enough():
    diagonal, speck = np.eye(10, dtype=bool), box(0, 8, 1, 10, (10, 10))
    assert [part.sum() for part in split_components(diagonal | speck, 0.02)] == [10, 2]
    (part,) = split_components(diagonal | speck, 0.021)
    assert np.array_equal(part, diagonal)
    assert split_components(np.zeros((3, 3), bool), 0) == []


def test_a_photo_is_not_taken_for_a_binary_mask(tmp_path):
    save(tmp_path / "cat.jpg", data.chelsea())
    with pytest.raises(UserError, match=r"cat\.jpg.*photo"):
        read_binary_mask(tmp_path / "cat.jpg")


def test_specks_of_noise_do_not_turn_white_into_void(tmp_path):
    speckled = WHITE.copy()
    speckled[55, ::7] = 2
    assert np.array_equal(read_binary_mask(save(tmp_path / "a.png", speckled)), MASK)
