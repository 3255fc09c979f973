"""The project's models and datasets under Detectron2's own tools."""

import numpy as np
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.data import DatasetCatalog, DatasetMapper, MetadataCatalog
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.plugin import register_datasets
from conn_mask_rcnn.plugin.initialization import initialize_model
from tests.tiny import recipe_config, tiny_config


@pytest.fixture
def records(scenes):
    register_datasets()
    return DatasetCatalog.get("scenes_train")


@pytest.fixture
def load(trained):
    def config_and_model(kind):
        cfg = recipe_config(kind, "")
        cfg.MODEL.WEIGHTS = str(trained(kind))
        return cfg, initialize_model(cfg, strict=True)

    return config_and_model


def test_converted_datasets_are_in_the_catalog(records):
    assert len(records) == 12 and len(MetadataCatalog.get("scenes_train").thing_classes) == 1


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("kind", ["connnet", "instances"])
def test_they_train_on_the_stock_mappers_output(kind, records, load):
    cfg, model = load(kind)
    mapper = DatasetMapper(cfg, is_train=True)
    inputs = [mapper(record) for record in records[:4]]
    unlabelled = [mapper(record | {"annotations": []}) for record in records[:4]]
    right, wrong = (model(batch)["loss_connectivity"] for batch in (inputs, unlabelled))
    assert right.requires_grad and right < 0.8 * wrong


def test_training_without_masks_names_the_keys(records):
    cfg = tiny_config("connnet_fpn", "", "MODEL.MASK_ON", False)
    with pytest.raises(UserError, match="MASK_ON"):
        build_model(cfg)([DatasetMapper(cfg, is_train=True)(records[0])])


@pytest.mark.parametrize(("kind", "image_format"), [("connnet", "RGB"), ("instances", "BGR")])
def test_the_stock_predictor_agrees_with_ours(kind, image_format, records, load, tmp_path):
    cfg, model = load(kind)
    photo = read_image(records[0]["file_name"])
    ours = Predictor(cfg.MODEL.WEIGHTS, device="cpu", eager=True)(photo)
    DetectionCheckpointer(model, str(tmp_path)).save("model")
    cfg.MODEL.WEIGHTS, cfg.INPUT.FORMAT = str(tmp_path / "model.pth"), image_format
    cfg.INPUT.MIN_SIZE_TEST = min(photo.shape[:2])
    output = DefaultPredictor(cfg)(np.ascontiguousarray(photo[..., ::-1]))
    torch.testing.assert_close(output["saliency"].numpy(), ours.saliency, atol=1e-3, rtol=0)
    assert ("instances" in output) == (kind == "instances")
    if "instances" in output:
        assert (output["instances"].pred_masks[0].numpy() == ours.masks[0]).mean() > 0.99
