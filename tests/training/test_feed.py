import logging
from collections import Counter

import numpy as np
import pytest
import torch

from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.training.feed import Order, feed
from conn_mask_rcnn.training.loader import CanvasLoader
from conn_mask_rcnn.training.samples import Sample
from tests.tiny import tiny_config


def test_each_epoch_shows_every_image_once_in_a_new_order():
    order = Order([4, 6], (), batch_size=4, seed=0)
    first, second = np.reshape([order(step) for step in range(5)], (2, 10)).tolist()
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    assert Order([4, 6], (), 4, seed=0)(3) == order(3) != Order([4, 6], (), 4, seed=1)(3)


def test_each_set_gets_its_share_of_every_batch():
    order = Order([2, 100], (3, 1), batch_size=8, seed=0)
    assert {sum(index < 2 for index in order(step)) for step in range(20)} == {6}


@pytest.mark.parametrize("shares", [(1.0,), (0.99, 0.01)])
def test_shares_that_cannot_be_met_are_refused(shares):
    with pytest.raises(UserError, match="TRAIN_SHARES"):
        Order([5, 5], shares, batch_size=4, seed=0)


@pytest.mark.parametrize("most", [1, 2, 9])
def test_an_epoch_repeats_an_image_for_each_of_its_instances(most, scenes):
    counts = [len(record["annotations"]) for record in load_dataset("scenes_train").records]
    assert len(set(counts)) > 1
    expected = Counter(count for count in counts for _ in range(min(max(count, 1), most)))
    epoch = "SOLVER.IMS_PER_BATCH", 1, "SOLVER.MAX_ITER", expected.total()
    loader = CanvasLoader(tiny_config("zoo/instances", "", "DATASETS.MAX_REPEATS", most, *epoch))
    assert Counter(int(batch.pixels[..., 3].max()) for batch in loader) == expected


def test_repeats_below_one_are_refused(scenes):
    with pytest.raises(UserError, match="MAX_REPEATS is 0"):
        CanvasLoader(tiny_config("zoo/instances", "", "DATASETS.MAX_REPEATS", 0))


def test_the_cache_and_the_stream_give_the_same_batches(scenes, caplog):
    caplog.set_level(logging.INFO, "conn_mask_rcnn")
    samples = 6 * [Sample(record) for record in load_dataset("scenes_train").records]
    indices = np.random.default_rng(0).integers(len(samples), size=(20, 8))
    cached, streamed = (
        list(feed(samples, indices, 48, torch.device("cpu"), share, workers))
        for share, workers in ((0.5, 0), (0, 1))
    )
    assert "Caching" in caplog.text and "Streaming" in caplog.text and len(cached) == 20
    torch.testing.assert_close(cached, streamed, atol=0, rtol=0)
