import onnxruntime
import pytest
import torch
from torch.optim.swa_utils import update_bn

from conn_mask_rcnn.datasets.scenes import generate_scene
from conn_mask_rcnn.inference.torch_runtime import TorchRuntime
from conn_mask_rcnn.networks.build import build_network
from conn_mask_rcnn.networks.lora import merge_lora
from conn_mask_rcnn.networks.pipeline import Pipeline, Sizing
from conn_mask_rcnn.onnx.export import export_onnx
from tests.tiny import decoder_config


@pytest.mark.parametrize("decoder", ["fpn", "blitznet", "deeplab", "fcn8", "detail"])
def test_each_decoders_export_matches_pytorch_at_any_size(decoder, tmp_path):
    torch.manual_seed(0)
    cfg = decoder_config(decoder)
    network = build_network(cfg)
    merge_lora(network)
    # Real statistics keep an untrained network's map from being flat.
    scene = torch.from_numpy(generate_scene(0, 64, 64)[0]).permute(2, 0, 1).float()
    update_bn([torch.stack([scene, scene.flip(0), scene.flip(1)])], network)
    pipeline = Pipeline(network.eval().requires_grad_(False), Sizing.from_config(cfg))
    sizes = (1, 1), (20, 900), (64, 64), (53, 71), (301, 211)
    photos = [generate_scene(1, *size)[0] for size in sizes]
    expected = [maps().saliency for maps in TorchRuntime(pipeline, "cpu")(photos, 0.5, 0.5)]
    assert expected[-1].std() > 0.01

    export_onnx(pipeline, tmp_path / "model.onnx", thresholds=(0.5, 0.5))
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for photo, eager in zip(photos, expected, strict=True):
        saliency, mask = session.run(None, {"image": photo})
        torch.testing.assert_close(saliency, eager, atol=0.01, rtol=0)
        assert (mask == (saliency > 0.5)).all()
