import pytest
import torch

from conn_mask_rcnn.networks.pipeline import Pipeline, Sizing
from conn_mask_rcnn.networks.structures import Logits


@pytest.mark.parametrize(
    ("sizing", "photo", "seen"),
    [
        (Sizing(224, 0, 400), (30, 5000), (224, 224)),
        (Sizing(0, 0, 400), (301, 399), (301, 399)),
        (Sizing(0, 0, 400), (3000, 4000), (300, 400)),
        (Sizing(0, 0, 400), (1, 10_000), (1, 400)),
        (Sizing(0, 300, 500), (30, 40), (300, 400)),
        (Sizing(0, 300, 500), (100, 30), (500, 150)),
    ],
)
def test_the_size_at_which_a_photo_is_seen(sizing, photo, seen):
    assert sizing(*photo) == seen


def test_a_contested_pixel_goes_to_the_surer_instance_and_a_weak_one_gets_none():
    claims = torch.full((1, 4, 4, 10), -9.0)
    claims[0, 0, :, :6], claims[0, 1, :, 4:8], claims[0, 3] = 2, 5, 9
    logits = Logits(claims[:, :1], claims, torch.tensor([[0.9, 0.8, 0.7, 0.1]]))
    photos = torch.zeros(1, 3, 4, 10)
    pipeline = Pipeline(lambda *unused: logits, Sizing(0, 0, 99))
    _, owners, _ = pipeline.enlarge(
        pipeline.predict(photos, torch.tensor(0.4)), photos.shape[-2:], 0.5
    )
    assert owners[0].tolist() == 4 * [[1, 1, 1, 1, 2, 2, 2, 2, 0, 0]]


def test_in_a_batch_each_photo_keeps_its_own_number_of_instances():
    claims = torch.full((3, 3, 1, 3), -9.0)
    claims[:, range(3), 0, range(3)] = 5
    scores = torch.tensor([[0.9, 0.1, 0.1], [0.9, 0.8, 0.1], [0.2, 0.1, 0.1]])
    pipeline = Pipeline(lambda *unused: Logits(claims[:, :1], claims, scores), Sizing(0, 0, 99))
    photos = torch.zeros(3, 3, 1, 3)
    _, owners, _ = pipeline.enlarge(
        pipeline.predict(photos, torch.tensor(0.4)), photos.shape[-2:], 0.5
    )
    assert owners[:, 0].tolist() == [[1, 0, 0], [1, 2, 0], [0, 0, 0]]


def test_a_poor_duplicate_takes_nothing_from_the_best_instance():
    claims = torch.tensor([[4.0, 4, -1], [6, 3, 2]]).view(1, 2, 1, 3)
    logits, photos = (
        Logits(claims[:, :1], claims, torch.tensor([[0.9, 0.04]])),
        torch.zeros(1, 3, 1, 3),
    )
    pipeline = Pipeline(lambda *unused: logits, Sizing(0, 0, 99))
    _, owners, _ = pipeline.enlarge(
        pipeline.predict(photos, torch.tensor(0.0)), photos.shape[-2:], 0.5
    )
    assert owners.flatten().tolist() == [1, 1, 2]
