import pytest
import torch
from detectron2 import solver as stock
from detectron2.modeling import build_model

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin import load_config
from conn_mask_rcnn.plugin.initialization import backbone_parameters
from conn_mask_rcnn.training import Trainer
from conn_mask_rcnn.training.solver import Stages, build_lr_scheduler, build_optimizer
from tests.tiny import tiny_config


def rates(name, steps, overrides=""):
    cfg = load_config(name, overrides.split())
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], cfg.SOLVER.BASE_LR)
    scheduler, found = build_lr_scheduler(cfg, optimizer), []
    for _ in range(max(steps) + 1):
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step() if len(found) <= max(steps) else None
    return [found[step] for step in steps]


def test_connnets_rate_falls_from_the_papers_1e_3_to_its_1e_5():
    found = rates("connnet_fpn", (0, 50, 100), "SOLVER.MAX_ITER 100 SOLVER.WARMUP_ITERS 0")
    assert found == pytest.approx([1e-3, 5.05e-4, 1e-5])


def test_the_step_schedule_warms_up_for_as_long_as_it_is_told_and_then_divides_by_ten():
    schedule = "SOLVER.BASE_LR 1.0 SOLVER.MAX_ITER 200 SOLVER.STEPS (120,150)"
    found = rates("fcn_vs_rcnn/fcn8_r50", (0, 50, 119, 120, 150), schedule)
    assert found == pytest.approx([0.001, 0.5005, 1, 0.1, 0.01])


def test_sgd_takes_the_steps_of_detectron2s_own_optimizer_and_schedule():
    options = """SOLVER.OPTIMIZER SGD SOLVER.BASE_LR 0.1 SOLVER.BIAS_LR_FACTOR 2.0 SOLVER.MAX_ITER 6
    SOLVER.WEIGHT_DECAY_BIAS 0.3 SOLVER.WEIGHT_DECAY_NORM 0.2 SOLVER.WARMUP_ITERS 4
    SOLVER.WARMUP_METHOD constant SOLVER.WARMUP_FACTOR 0.5 SOLVER.CLIP_GRADIENTS.ENABLED True
    SOLVER.CLIP_GRADIENTS.CLIP_TYPE norm"""
    cfg, ends = tiny_config("conn_mask_rcnn", "", *options.split()), []
    for builder in (Trainer, stock):
        torch.manual_seed(0)
        model = build_model(cfg)
        optimizer = builder.build_optimizer(cfg, model)
        scheduler = builder.build_lr_scheduler(cfg, optimizer)
        for _ in range(5):
            optimizer.zero_grad()
            sum(parameter.sin().sum() for parameter in model.parameters()).backward()
            optimizer.step()
            scheduler.step()
        ends.append(model.state_dict())
    torch.testing.assert_close(*ends)


@pytest.mark.parametrize("name", ["AdamW", "SGD", "Muon"])
@pytest.mark.parametrize("pretrained", [True, False])
def test_stages_train_the_new_layers_then_the_encoder_then_all(name, pretrained):
    options = (
        "SOLVER.MAX_ITER 10 SOLVER.STAGES (0.2,0.3) SOLVER.WEIGHT_DECAY 0.1 SOLVER.BASE_LR 1.0"
    )
    cfg = tiny_config("connnet_fpn", "", *options.split(), "SOLVER.OPTIMIZER", name)
    model = build_model(cfg)
    cfg.MODEL.ENCODER.PRETRAINED = pretrained
    optimizer, encoder, moved = build_optimizer(cfg, model), set(backbone_parameters(model)), []
    for step in range(6):
        before = {parameter: parameter.clone() for parameter in model.parameters()}
        sum(parameter.sum() for parameter in before).backward()
        with Stages(cfg.SOLVER, optimizer).at(step):
            optimizer.step()
        changed = [p for p, old in before.items() if not torch.equal(p, old)]
        moved.append({"encoder" if p in encoder else "new" for p in changed})
    both = {"encoder", "new"}
    assert moved == ([{"new"}] * 2 + [{"encoder"}] * 3 + [both] if pretrained else [both] * 6)


@pytest.mark.parametrize(
    ("key", "value"), [("OPTIMIZER", "Lion"), ("LR_SCHEDULER_NAME", "Poly"), ("STAGES", (500, 900))]
)
def test_wrong_settings_are_named(key, value, scenes):
    with pytest.raises(UserError, match=key):
        Trainer(tiny_config("connnet_fpn", "", f"SOLVER.{key}", value))


def test_muon_leaves_the_predictors_to_adamw():
    cfg = load_config("zoo/objects", ["SOLVER.OPTIMIZER", "Muon"])
    hidden, predictor = torch.nn.Linear(32, 32), torch.nn.Linear(32, 8)
    model = torch.nn.Sequential(hidden, predictor)
    optimizer = build_optimizer(cfg, model)
    model(torch.randn(4, 32)).sum().backward()
    optimizer.step()
    assert optimizer.state[hidden.weight]["use_muon"]
    assert not optimizer.state[predictor.weight]["use_muon"]
