import pytest
import timm
import torch
from safetensors.torch import save_file
from skimage import data

from conn_mask_rcnn.config import get_config
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.build import build_network
from conn_mask_rcnn.networks.encoder import Encoder
from conn_mask_rcnn.networks.layers import NonLocalBlock, resize
from tests.tiny import tiny_config


def network(*overrides):
    return build_network(tiny_config("connnet_fpn", "", *overrides)).eval()


@pytest.mark.parametrize(
    ("stage", "place"),
    [("res3", "layer2.3.0"), ("res4", "layer3.5.0"), ("res5", "layer4.2.0"), ("", None)],
)
def test_the_non_local_block_goes_before_the_last_bottleneck_of_its_stage(stage, place):
    with torch.device("meta"):
        options = "MODEL.ENCODER.NAME", "resnet50", "MODEL.CONNNET.NON_LOCAL_STAGE", stage
        encoder = network(*options).encoder
    blocks = {name: m for name, m in encoder.named_modules() if isinstance(m, NonLocalBlock)}
    assert list(blocks) == ([f"body.{place}"] if place else [])
    new = set(encoder.parameters()) - set(encoder.pretrained_parameters())
    assert new == {parameter for block in blocks.values() for parameter in block.parameters()}


@pytest.mark.parametrize(
    ("name", "canvas"),
    [
        ("test_convnext", 0),
        ("test_efficientnet", 0),
        ("test_byobnet", 0),
        ("mobilenetv3_small_050", 0),
        ("regnetx_002", 0),
        ("pvt_v2_b0", 0),
        ("swin_tiny_patch4_window7_224", 64),  # its features have their channels last
    ],
)
def test_timm_backbones_of_other_families_work_by_name(name, canvas):
    model = network("MODEL.ENCODER.NAME", name, "MODEL.CONNNET.CANVAS", canvas)
    size = (canvas, canvas) if canvas else (45, 70)
    cube = model.cube(255 * torch.rand(1, 3, *size))
    assert cube.shape == (1, 8, *size) and cube.isfinite().all()
    cube.sum().backward()
    (block,) = (m for m in model.modules() if isinstance(m, NonLocalBlock))
    assert block.w_z.weight.grad.any()


def test_hub_weights_give_timms_features_through_a_new_non_local_block():
    name = "resnet18.tv_in1k"
    encoder = network("MODEL.ENCODER.NAME", name, "MODEL.ENCODER.PRETRAINED", True).encoder
    reference = timm.create_model(name, pretrained=True, features_only=True).eval()
    images = torch.rand(1, 3, 64, 64)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = reference((images - mean) / std)[1:]
    torch.testing.assert_close(
        encoder(encoder.normalize(255 * images)), expected, atol=1e-4, rtol=0
    )


def test_larger_patches_give_the_features_of_a_smaller_image():
    def features(canvas, patch):
        cfg = get_config("zoo/objects")
        cfg.MODEL.CONNNET.CANVAS, cfg.MODEL.ENCODER.PATCH = canvas, patch
        encoder = Encoder.from_config(cfg, pretrained=True).eval()
        photo = torch.tensor(data.astronaut()).permute(2, 0, 1)[None].float()
        return encoder(encoder.normalize(resize(photo, (canvas, canvas), antialias=True)))[-1]

    assert torch.cosine_similarity(features(128, 16), features(112, 0)).mean() > 0.95


def test_a_local_file_stands_in_for_the_hub(tmp_path):
    state, path = timm.create_model("test_resnet").state_dict(), tmp_path / "mine.safetensors"
    save_file(state, path)
    local = "MODEL.ENCODER.PRETRAINED", True, "MODEL.ENCODER.FILE", path
    assert torch.equal(network(*local).encoder.body.conv1[0].weight, state["conv1.0.weight"])
    with pytest.raises(UserError, match=r"resnet10t from .*mine\.safetensors"):
        network(*local, "MODEL.ENCODER.NAME", "resnet10t")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("MODEL.ENCODER.NAME resnet51", "timm does not know"),
        ("MODEL.ENCODER.NAME test_vit", "set MODEL.CONNNET.CANVAS"),
        ("MODEL.ENCODER.PRETRAINED True MODEL.ENCODER.FILE absent.pth", "absent.pth: no such"),
        ("MODEL.ENCODER.PATCH 18 MODEL.CONNNET.CANVAS 64", "must divide 64"),
        ("MODEL.ENCODER.PATCH 16", "cannot build test_resnet"),
        ("MODEL.CONNNET.NON_LOCAL_STAGE res6", "res6"),
        ("MODEL.CONNNET.DECODER unet", "Use one of fpn"),
    ],
)
def test_wrong_settings_are_named(overrides, cause):
    with pytest.raises(UserError, match=cause):
        network(*overrides.split())
