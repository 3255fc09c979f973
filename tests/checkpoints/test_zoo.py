"""The shipped weights, on real photos."""

from functools import cache

import numpy as np
import pytest
import torch
from skimage import data

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.benchmark.subjects import VIEWS, is_lost
from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.zoo import SMALL_MODELS, ZOO_NAMES, find_weights
from conn_mask_rcnn.config import get_config
from conn_mask_rcnn.drawing.cutouts import cutout
from conn_mask_rcnn.drawing.sheets import fit_within
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.media.masks import read_binary_mask
from conn_mask_rcnn.metrics.maps import score_map, summarize_maps
from conn_mask_rcnn.networks.folding import fold_constants

ONLY_WITH_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
TRAINING_SETS = {
    "duts_train@not1of20",
    "duts_instances_train@not1of20",
    "si_train",
    "voc_train@not1of12",
    "voc_train@not1of20",
}


@cache
def eager(name):
    return Predictor(name, device="cpu", eager=True)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("name", ZOO_NAMES)
def test_a_zoo_file_is_small_and_agrees_with_its_yaml(name):
    header = read_header(find_weights(name))
    assert find_weights(name).stat().st_size < 15e6
    assert set(header.training_sets) <= TRAINING_SETS
    for section in ("ENCODER", "CONNNET", "CONNECTIVITY", "INSTANCES"):
        assert header.cfg().MODEL[section] == get_config(f"zoo/{name}").MODEL[section]


@pytest.mark.parametrize("name", ZOO_NAMES)
def test_the_astronaut_is_salient_and_textures_are_not(name):
    mask = eager(name)(data.astronaut()).mask
    assert mask[100:150, 190:260].all()  # her face
    assert not mask[:60, :60].any()  # the flag
    for texture in (data.brick(), data.grass(), np.full((90, 120), 200, np.uint8)):
        assert not eager(name)(np.dstack([texture] * 3)).mask.any()


@pytest.mark.parametrize("name", ["instances", "instances-fast", "conn-mask-rcnn"])
def test_two_cats_are_two_instances(name):
    cat = data.chelsea()[::2, ::2]
    photo = np.full((300, 520, 3), 235, np.uint8)
    photo[70:220, 20:246], photo[70:220, 274:500] = cat, cat[:, ::-1]
    found = eager(name)(photo)
    assert sorted(found.boxes[:, 0] > 260) == [False, True]
    assert found.masks.sum(0).max() == 1


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ONLY_WITH_A_GPU)])
def test_the_fast_path_finds_the_instances_of_eager_pytorch(device):
    fast = Predictor("instances", device=device)
    photos = [data.astronaut(), data.chelsea(), data.astronaut().repeat(2, 0).repeat(2, 1)]
    expected = eager("instances")(photos)
    # A GPU captures its graph on a batch size's second call, and replays it on the third.
    found = [*map(fast, photos), *fast(photos), *fast(photos), *fast(photos[::-1])[::-1]]
    for ours, exact in zip(found, 4 * expected, strict=True):
        assert np.abs(ours.saliency - exact.saliency).mean() < 0.02
        assert iou(ours.masks[0], exact.masks[0]) > 0.95


def test_the_float16_network_of_a_gpu_finds_the_instances_of_float32():
    pipeline = Model.find("instances").build_pipeline()
    small = pipeline.shrink(torch.tensor(data.astronaut()).permute(2, 0, 1)[None].float())
    exact = pipeline.network(small)
    fold_constants(pipeline.network)
    half = pipeline.network.half()(small)
    assert {field.dtype for field in half[:3]} == {torch.float32}
    assert abs(half.scores[0, 0] - exact.scores[0, 0]) < 0.01
    assert iou(half.instances[0, 0] > 0, exact.instances[0, 0] > 0) > 0.99


def test_the_fast_path_keeps_max_f_on_ecssd(real_data):
    photos = sorted((real_data / "ECSSD").rglob("*.jpg"))[:50]
    masks = {path.stem: path for path in (real_data / "ECSSD").rglob("*.png")}
    truths = [read_binary_mask(masks[photo.stem]) for photo in photos]

    def max_f(predictor):
        maps = (np.rint(found.saliency * 255).astype(np.uint8) for found in predictor(photos))
        return summarize_maps(map(score_map, maps, truths)).scores["max_f"]

    fast = max_f(Predictor("objects-fast", device="cpu"))
    assert fast > 0.94
    assert fast == pytest.approx(max_f(eager("objects-fast")), abs=0.002)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", SMALL_MODELS)
def test_the_astronaut_is_kept_in_a_thumbnail_and_in_a_close_crop(name, view):
    photo, subject = VIEWS[view](data.astronaut(), eager("objects")(data.astronaut()).mask)
    assert not is_lost(eager(name)(np.ascontiguousarray(photo)), subject)


@pytest.mark.parametrize(("rows", "columns"), [(3, 4), (4, 5)])
@pytest.mark.parametrize("name", ["instances", "instances-fast"])
def test_a_dozen_or_twenty_clear_objects_are_all_found(name, rows, columns):
    cup = data.coffee()
    tile = cutout(cup, eager("objects")(cup).mask.astype(np.float32), (235, 235, 235))
    tile = np.pad(fit_within(tile, 150), ((20, 20), (0, 0), (0, 0)), constant_values=235)
    assert len(eager(name)(np.tile(tile, (rows, columns, 1))).masks) == rows * columns
