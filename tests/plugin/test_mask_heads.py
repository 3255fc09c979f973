import pytest
import torch
from detectron2.config import get_cfg
from detectron2.modeling import build_model
from detectron2.structures import BitMasks, Boxes, Instances, PolygonMasks
from detectron2.utils.events import EventStorage

from conn_mask_rcnn.connectivity import N8, mask_to_cube
from conn_mask_rcnn.networks.structures import Links
from conn_mask_rcnn.plugin import ConnectivityMaskHead, add_connectivity_config
from conn_mask_rcnn.plugin.mask_heads import connectivity_mask_inference, connectivity_mask_loss
from conn_mask_rcnn.plugin.roi_heads import drop_unlinked
from tests.tiny import RCNN, scores_of

POOLED = """MODEL.ROI_BOX_HEAD.NAME FastRCNNConvFCHead MODEL.ROI_BOX_HEAD.NUM_FC 1
MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG True"""
STOCK_HEADS = {"Res5ROIHeads": "", "StandardROIHeads": POOLED, "CascadeROIHeads": POOLED}

RING = torch.zeros(64, 64, dtype=torch.bool)
RING[8:36, 8:36] = True
RING[16:24, 16:30] = False
BOX = torch.tensor([[8.0, 8, 36, 36]])


def stock_model(*overrides):
    """Detectron2's own defaults, made small, as somebody else's project would have them."""
    cfg = get_cfg()
    add_connectivity_config(cfg)
    few = "MODEL.RPN.POST_NMS_TOPK_TEST 5 MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.0"
    small = f"{RCNN} {few} MODEL.DEVICE cpu MODEL.MASK_ON True MODEL.RESNETS.NORM BN"
    cfg.merge_from_list(" ".join([small, *overrides]).split())
    torch.manual_seed(0)
    return build_model(cfg)


def sample(masks, category=0):
    boxes, classes = Boxes(BOX[: len(masks)]), torch.full((len(masks),), category)
    truth = Instances((64, 64), gt_masks=masks, gt_boxes=boxes, gt_classes=classes)
    return {"image": 255 * torch.rand(3, 64, 64), "instances": truth, "height": 90, "width": 70}


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("heads", STOCK_HEADS)
def test_one_key_puts_the_branch_into_a_stock_config(heads, classes):
    model = stock_model(
        f"MODEL.ROI_HEADS.NAME {heads} MODEL.ROI_HEADS.NUM_CLASSES {classes} {STOCK_HEADS[heads]}",
        "MODEL.ROI_MASK_HEAD.NAME ConnectivityMaskHead",
    )
    inputs = [sample(BitMasks(RING[None]), classes - 1), sample(BitMasks(RING[None][:0]))]
    with EventStorage():
        model(inputs)["loss_mask"].backward()
        assert model(inputs[1:])["loss_mask"] == 0
    gradient = model.roi_heads.mask_head.predictor.weight.grad
    assert len(gradient) == 8 and gradient.flatten(1).any(1).all()
    with torch.no_grad():
        found = model.eval()(inputs[:1])[0]["instances"]
    assert len(found) and found.pred_masks.shape == (len(found), 90, 70)


def test_conn_roi_heads_bring_the_branch_and_learn_from_polygons_too():
    model = stock_model(
        POOLED, "MODEL.ROI_HEADS.NAME ConnROIHeads MODEL.CONNECTIVITY.NEIGHBORHOOD N12"
    )
    head = model.roi_heads.mask_head
    assert isinstance(head, ConnectivityMaskHead) and head.predictor.out_channels == 12
    with EventStorage():
        losses = model([sample(PolygonMasks([[[8, 8, 36, 8, 36, 36]]]))])
    assert losses["loss_mask"].item() == pytest.approx(0.69, abs=0.05)


def test_the_target_is_the_cube_of_the_cropped_mask_and_decodes_back_to_it():
    cropped = RING[None, 8:36, 8:36]
    cubes = 40 * mask_to_cube(cropped).float() - 20
    proposals = Instances((64, 64), gt_masks=BitMasks(RING[None]), proposal_boxes=Boxes(BOX))
    assert connectivity_mask_loss(cubes, [proposals], Links(N8)) < 1e-6
    assert connectivity_mask_loss(cubes.flip(1), [proposals], Links(N8)) > 0.5
    connectivity_mask_inference(cubes, [proposals], Links(N8))
    assert torch.equal(proposals.pred_masks[:, 0] > 0.5, cropped)


def test_a_box_whose_links_never_agree_is_dropped():
    cubes = torch.full((2, 8, 28, 28), -9.0)
    cubes[0, 4] = cubes[1, 3:5] = 9
    detections = Instances((64, 64), scores=torch.tensor([0.75, 0.5]))
    connectivity_mask_inference(cubes, [detections], Links(N8))
    assert drop_unlinked(detections).scores.tolist() == [0.5]


def test_conn_mask_rcnn_overfits_a_few_images(trained):
    assert scores_of(trained("rcnn").parent)["map_r_50"] > 80
