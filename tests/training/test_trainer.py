"""The trainer as a researcher extends it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from detectron2 import solver
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    MetadataCatalog,
    build_detection_train_loader,
)
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import HookBase, TrainerBase
from detectron2.evaluation import COCOEvaluator
from detectron2.modeling import META_ARCH_REGISTRY

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.checkpoints.weights import read_state
from conn_mask_rcnn.plugin import ConnNet
from conn_mask_rcnn.training import Trainer
from tests.samples import coco_file, photo, save, save_json
from tests.tiny import recipe_config, scores_of, tiny_config, tiny_overrides

pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
EXAMPLE = Path(__file__).parents[2] / "examples" / "my_extension"


class Counter(HookBase):
    def __init__(self):
        self.losses = []

    def after_step(self):
        self.losses.append(self.trainer.storage.latest()["total_loss"][0])

    def state_dict(self):
        return {"losses": self.losses[:]}

    def load_state_dict(self, state):
        self.losses = state["losses"]


def test_hooks_see_each_step_and_keep_their_state_over_a_resume(scenes, tmp_path):
    for steps in (2, 3):
        trainer, hook = (
            Trainer(tiny_config("connnet_fpn", tmp_path, "SOLVER.MAX_ITER", steps)),
            Counter(),
        )
        trainer.register_hooks([hook])
        trainer.resume_or_load(resume=True)
        trainer.train()
        assert isinstance(trainer, TrainerBase) and len(hook.losses) == steps and all(hook.losses)


def test_the_loader_the_optimizer_and_the_evaluator_can_be_detectron2s(trained, tmp_path):
    mapped = []

    class Mine(Trainer):
        build_optimizer = staticmethod(solver.build_optimizer)

        @classmethod
        def build_train_loader(cls, cfg):
            mapper = DatasetMapper(cfg, is_train=True)
            return build_detection_train_loader(cfg, mapper=lambda r: mapped.append(r) or mapper(r))

        @classmethod
        def build_evaluator(cls, cfg, dataset_name):
            return COCOEvaluator(
                dataset_name, output_dir=str(tmp_path / "coco"), use_fast_impl=False
            )

    sets = "DATASETS.VAL", ("scenes_val", "scenes_test"), "INPUT.CROP.ENABLED", True
    cfg = recipe_config("rcnn", tmp_path, "SOLVER.MAX_ITER", 2, "SOLVER.BASE_LR", 1e-6, *sets)
    cfg.MODEL.WEIGHTS = str(trained("rcnn"))
    assert Mine(cfg).train()["segm"]["AP50"] == scores_of(tmp_path)["AP50"] > 60
    assert len(mapped) == 8 and (tmp_path / "model_best.safetensors").exists()


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("name", ["zoo/instances", "conn_mask_rcnn"])
def test_a_dataset_of_register_coco_instances_trains_and_is_scored(name, batched, tmp_path):
    content = coco_file()
    for number, annotation in enumerate(content["annotations"]):
        annotation |= {"id": number, "bbox": [10, 5, 20, 20]}
    for stem in "ab":
        save(tmp_path / f"{stem}.jpg", photo())
    register_coco_instances("pets", {}, str(save_json(tmp_path / "a.json", content)), str(tmp_path))
    try:
        sets = "DATASETS.TRAIN ('pets',) DATASETS.VAL ('pets@1of2',) DATASETS.TEST ('pets',)"
        cfg = tiny_config(name, tmp_path / "run", *sets.split(), "DATALOADER.BATCHED", batched)
        cfg.DATALOADER.NUM_WORKERS = 0
        assert Trainer(cfg).train().keys() == {"saliency", "segm"}
    finally:
        DatasetCatalog.remove("pets")
        MetadataCatalog.remove("pets")


@META_ARCH_REGISTRY.register()
class ScaledConnNet(ConnNet):
    def __init__(self, cfg):
        super().__init__(cfg)
        self.log_scale = torch.nn.Parameter(torch.zeros(()))

    def forward(self, inputs):
        outputs = super().forward(inputs)
        return (
            {k: v * self.log_scale.exp() for k, v in outputs.items()} if self.training else outputs
        )


def test_a_subclass_trains_keeps_its_own_parameters_and_predicts(scenes, tmp_path):
    Trainer(
        tiny_config("connnet_fpn", tmp_path, "MODEL.META_ARCHITECTURE", "ScaledConnNet")
    ).train()
    assert read_state(tmp_path / "model_final.safetensors")["log_scale"] < 0
    found = Predictor(tmp_path)(photo())
    assert found.saliency.shape == (60, 80) and found.masks is None


def test_the_example_trains_predicts_and_exports_with_import_and_not_without(scenes, tmp_path):
    imported = ["--import", f"{EXAMPLE}.py"]
    model = ["--model", str(tmp_path / "run"), "--output"]
    predict = ["predict", str(scenes / "images/00000.png"), *model, str(tmp_path / "out")]
    train = ["train", *imported, "--config-file", f"{EXAMPLE}.yaml", *tiny_overrides("connnet_fpn")]
    commands = [
        [*train, "OUTPUT_DIR", str(tmp_path / "run")],
        [*predict, *imported],
        ["export", *model, str(tmp_path / "a.onnx"), *imported],
    ]
    code = "import json, sys; from conn_mask_rcnn.cli import main\n"
    code += "sys.exit(any(map(main, json.loads(sys.argv[1]))))"
    subprocess.run([sys.executable, "-c", code, json.dumps(commands)], check=True)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["weight_norm"] > 0
    assert (tmp_path / "out/map/00000.png").exists() and (tmp_path / "a.onnx").exists()
    # In a process of its own, since other tests import the example into this one.
    refusal = subprocess.run(
        [sys.executable, "-m", "conn_mask_rcnn", *predict], capture_output=True
    )
    assert refusal.returncode == 1 and b"--import" in refusal.stderr
