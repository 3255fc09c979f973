import pytest
import torch
from detectron2.modeling import build_model

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin import load_config
from conn_mask_rcnn.plugin.initialization import backbone_parameters
from conn_mask_rcnn.training.solver import Solver, learning_rate
from tests.tiny import tiny_config


def rates(name, steps, overrides=""):
    solver = load_config(name, overrides.split()).SOLVER
    return [learning_rate(solver, step) for step in steps]


def test_connnets_rate_falls_from_the_papers_1e_3_to_its_1e_5():
    found = rates("connnet_fpn", (0, 50, 100), "SOLVER.MAX_ITER 100 SOLVER.WARMUP_ITERS 0")
    assert found == pytest.approx([1e-3, 5.05e-4, 1e-5])


def test_the_step_schedule_warms_up_and_then_divides_by_ten():
    schedule = "SOLVER.BASE_LR 1.0 SOLVER.MAX_ITER 2000 SOLVER.STEPS (1000,1500)"
    found = rates("fcn_vs_rcnn/fcn8_r50", (0, 50, 999, 1000, 1500), schedule)
    assert found == pytest.approx([0.001, 0.5005, 1, 0.1, 0.01])


@pytest.mark.parametrize("optimizer", ["AdamW", "SGD"])
@pytest.mark.parametrize("pretrained", [True, False])
def test_stages_train_the_new_layers_then_the_encoder_then_all(optimizer, pretrained):
    options = (
        "SOLVER.MAX_ITER 10 SOLVER.STAGES (0.2,0.3) SOLVER.WEIGHT_DECAY 0.1 SOLVER.BASE_LR 1.0"
    )
    cfg = tiny_config("connnet_fpn", "", *options.split(), "SOLVER.OPTIMIZER", optimizer)
    model = build_model(cfg)
    cfg.MODEL.ENCODER.PRETRAINED = pretrained
    solver, encoder, moved = Solver(cfg, model), set(backbone_parameters(model)), []
    for step in range(6):
        before = {parameter: parameter.clone() for parameter in model.parameters()}
        solver.set_rates(step)
        solver.update(sum(parameter.sum() for parameter in before))
        changed = [p for p, old in before.items() if not torch.equal(p, old)]
        moved.append({"encoder" if p in encoder else "new" for p in changed})
    both = {"encoder", "new"}
    assert moved == ([{"new"}] * 2 + [{"encoder"}] * 3 + [both] if pretrained else [both] * 6)


@pytest.mark.parametrize(
    ("key", "value"), [("OPTIMIZER", "Lion"), ("LR_SCHEDULER_NAME", "Poly"), ("STAGES", (500, 900))]
)
def test_wrong_settings_are_named(key, value):
    cfg = tiny_config("connnet_fpn", "", f"SOLVER.{key}", value)
    with pytest.raises(UserError, match=key):
        Solver(cfg, build_model(cfg))
