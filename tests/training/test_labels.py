"""What is left of a dataset's labels when they reach the model."""

import numpy as np
import pytest
import torch

from conn_mask_rcnn.datasets.coco import make_annotation
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.networks.structures import UNOWNED
from conn_mask_rcnn.plugin.batches import batch_to_inputs
from conn_mask_rcnn.training.augmentation import Augmentation
from conn_mask_rcnn.training.samples import Canvases, Sample, decode_sample
from tests.samples import save

SIDE = 64
RING, BLOCK, LINE, CROWD = MASKS = np.zeros((4, SIDE, SIDE), bool)
RING[4:34, 4:34] = BLOCK[10:30, 34:50] = LINE[41, 6:58] = CROWD[50:60, 5:25] = True
RING[14:24, 14:24] = False


@pytest.fixture
def record(tmp_path):
    """Gives the record of a photo that is white where the masks are."""

    def of(masks, crowds=()):
        photo = 255 * np.any([*masks, *crowds, np.zeros_like(RING)], axis=0).astype(np.uint8)
        labels = [make_annotation(encode_mask(mask), index) for index, mask in enumerate(masks)]
        labels += [make_annotation(encode_mask(mask), is_crowd=True) for mask in crowds]
        path = str(save(tmp_path / "photo.png", photo))
        return {"file_name": path, "height": SIDE, "width": SIDE, "annotations": labels}

    return of


def augment(sample, copies=1, side=SIDE, **options):
    torch.manual_seed(0)
    fields = (torch.tensor(np.stack([row] * copies)) for row in decode_sample(sample, side))
    return Augmentation(**{"size": side, "squash": True, "flip": "none"} | options)(
        Canvases(*fields)
    )


def test_holes_thin_lines_touching_instances_and_classes_arrive_exactly(record):
    batch = augment(Sample(record([LINE, RING, BLOCK], crowds=[CROWD])))
    truth = batch_to_inputs(batch, "RGB")[0]["instances"]
    assert np.array_equal(truth.gt_masks.tensor, [RING, BLOCK, LINE])
    assert truth.gt_classes.tolist() == [1, 2, 0]
    assert truth.gt_boxes.tensor[2].tolist() == [6, 41, 58, 42]
    assert np.array_equal(batch.labels[0] == UNOWNED, CROWD)


def test_they_survive_a_photo_that_is_four_times_too_large(record):
    labels = augment(Sample(record([RING, BLOCK, LINE])), side=16).labels[0]
    assert labels[4, 4] == 0 and labels[4, 7] == 1 and labels[4, 9] == 2
    assert (labels[10, 2:14] == 3).all()


def test_a_binary_mask_splits_into_components_and_specks_stay_salient(record):
    speck = np.zeros_like(RING)
    speck[62, 62] = True
    whole = record([RING | BLOCK | LINE | speck])
    labels = augment(Sample(whole, min_component_area=0.002)).labels[0]
    assert np.array_equal(labels, (RING | BLOCK) + 2 * LINE + UNOWNED * speck)


def test_an_image_without_objects_has_no_masks_of_the_right_size(record):
    truth = batch_to_inputs(augment(Sample(record([]))), "RGB")[0]["instances"]
    assert truth.gt_masks.tensor.shape == (0, SIDE, SIDE) and len(truth.gt_boxes) == 0


def test_crops_that_remove_every_object_stay_in_the_batch(record):
    inputs = batch_to_inputs(augment(Sample(record([BLOCK])), 32, zoom=(4, 4)), "RGB")
    assert len(inputs) == 32 and {len(sample["instances"]) for sample in inputs} == {0, 1}


@pytest.mark.parametrize("squash", [True, False])
def test_labels_move_with_their_photo(record, squash):
    options = {"zoom": (0.7, 1.5), "stretch": 1.3, "rotation": 30, "flip": "horizontal", "paste": 1}
    batch = augment(Sample(record([RING, BLOCK])), 16, squash=squash, **options)
    brightness = batch.images[:, 0]
    assert (batch.labels[brightness > 250] != 0).all() and not batch.labels[brightness < 5].any()
    assert batch.labels.unique().tolist() == [0, 1, 2, 3]  # the third was pasted in


def test_half_of_the_images_are_mirrored(record):
    labels = augment(Sample(record([RING])), 64, flip="horizontal").labels
    plain, mirrored = (sum(np.array_equal(row, m) for row in labels) for m in (RING, RING[:, ::-1]))
    assert plain + mirrored == 64 and min(plain, mirrored) > 16


def test_emptied_images_have_no_labels(record):
    assert not augment(Sample(record([RING, BLOCK])), 32, empty=1.0).labels.any()


def test_a_photo_that_was_resized_after_conversion_is_named(record):
    with pytest.raises(UserError, match=r"photo\.png.*64 x 64.*99 x 64"):
        decode_sample(Sample(record([]) | {"width": 99}), SIDE)


def test_a_close_crop_is_filled_by_its_subject(record):
    assert (augment(Sample(record([BLOCK])), 16, close=1.0).labels == 1).float().mean() > 0.95


def test_a_thumbnail_is_softer_and_as_bright(record):
    sharp, soft = (augment(Sample(record([RING])), 16, blur=share) for share in (0, 1))
    assert torch.equal(sharp.labels, soft.labels)
    assert float(soft.images.mean()) == pytest.approx(float(sharp.images.mean()), rel=0.02)
    assert soft.images.diff().square().mean() < 0.8 * sharp.images.diff().square().mean()


def test_a_collage_holds_many_objects_with_their_class(record):
    batch = augment(Sample(record([LINE, RING])), 16, size=160, collage=1.0)
    assert max(len(labels.unique()) for labels in batch.labels) > 16
    assert batch.images[:, 0][batch.labels != 0].mean() > 230
    assert (
        batch.classes.gather(1, batch.labels.flatten(1).long())[batch.labels.flatten(1) != 0] == 1
    ).all()
