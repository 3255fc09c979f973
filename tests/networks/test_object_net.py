import pytest
import torch

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.weights import load_network
from conn_mask_rcnn.connectivity import cube_to_map, flip_cube
from conn_mask_rcnn.datasets.scenes import generate_scene
from conn_mask_rcnn.networks.build import build_network
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.structures import Batch
from tests.tiny import decoder_config


def scene_batch(count, height, width):
    scenes = [map(torch.from_numpy, generate_scene(seed, height, width)) for seed in range(count)]
    images, labels = map(torch.stack, zip(*scenes, strict=True))
    return Batch(images.permute(0, 3, 1, 2).float(), labels, None, None)


@pytest.mark.parametrize("decoder", ["fpn", "blitznet", "deeplab", "fcn8", "detail"])
@pytest.mark.slow
def test_each_decoder_overfits_a_few_images(decoder):
    torch.manual_seed(0)
    network = build_network(decoder_config(decoder))
    batch, optimizer = scene_batch(3, 60, 64), torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(80):
        optimizer.zero_grad()
        network.losses(batch)["loss_connectivity"].backward()
        optimizer.step()
    found, truth = network.eval()(batch.images).saliency[:, 0] > 0, batch.labels != 0
    assert (found & truth).sum() / (found | truth).sum() > 0.8


def test_test_time_augmentation_averages_the_cubes_of_five_scales_and_two_flips(trained):
    cfg = read_header(trained("connnet")).cfg()
    cfg.TEST.AUG.ENABLED = True
    network, images = load_network(trained("connnet"), cfg), scene_batch(2, 64, 80).images
    cubes = []
    for scale in (0.5, 0.75, 1, 1.25, 1.5):
        scaled = resize(images, (int(64 * scale), int(80 * scale)), antialias=True)
        for cube in (network.cube(scaled), flip_cube(network.cube(scaled.flip(-1)))):
            cubes.append(resize(cube.sigmoid(), (64, 80)))
    saliency = network(images).saliency.sigmoid()
    expected = cube_to_map(torch.stack(cubes).mean(0))
    torch.testing.assert_close(saliency[:, 0], expected, atol=1e-4, rtol=0)
    mirrored = network(images.flip(-1)).saliency.sigmoid().flip(-1)
    torch.testing.assert_close(mirrored, saliency, atol=1e-4, rtol=0)
