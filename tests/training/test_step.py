import pytest
import torch
from detectron2.utils.events import EventStorage

from conn_mask_rcnn import UserError
from conn_mask_rcnn.checkpoints.weights import stored_state
from conn_mask_rcnn.networks.build import build_network
from conn_mask_rcnn.training.augmentation import Augmentation
from conn_mask_rcnn.training.samples import Canvases
from conn_mask_rcnn.training.trainer import Trainer
from tests.tiny import tiny_config


def trainer_and_batch(name, *overrides):
    trainer = Trainer(tiny_config(name, "", *overrides))
    return trainer, next(iter(trainer.data_loader))


@pytest.mark.parametrize("name", ["connnet_fpn", "zoo/objects", "zoo/instances"])
def test_no_operation_depends_on_a_value_so_a_cuda_graph_can_replay_the_step(name, scenes):
    # Tensors on the meta device have no values, so any such operation raises.
    cfg = tiny_config(name, "", "INPUT.AUGMENT.PASTE", 0.5, "INPUT.AUGMENT.EMPTY", 0.5)
    canvases = Canvases(*(field.to("meta") for field in trainer_and_batch(name)[1]))
    network = build_network(cfg).to("meta")
    batch = Augmentation.from_config(cfg)(canvases)
    sum(network.losses(batch).values()).backward()
    assert all(p.grad.is_meta for p in network.parameters() if p.requires_grad)
    assert network.eval()(batch.images).saliency.shape == (4, 1, 64, 64)


@pytest.mark.parametrize(
    "name", ["connnet_fpn", "zoo/instances", "conn_mask_rcnn", "fcn_vs_rcnn/mask_rcnn_c4_r50"]
)
def test_a_batch_without_any_object_trains(name, scenes):
    trainer, canvases = trainer_and_batch(name)
    canvases.pixels[..., 3] = 0
    with EventStorage():
        losses = trainer.step(0, canvases)
    assert 0 < sum(losses.values()) < torch.inf
    assert all(p.grad.isfinite().all() for p in trainer.model.parameters() if p.requires_grad)


@pytest.mark.parametrize("frozen", [False, True])
def test_norms_can_keep_their_statistics(scenes, frozen):
    trainer, canvases = trainer_and_batch("zoo/objects", "SOLVER.FREEZE_NORM_STATS", frozen)
    trainer.step(0, canvases)
    assert trainer.model.network.decoder.stem_2[1].running_mean.any() != frozen


@pytest.mark.parametrize("name", ["zoo/instances", "zoo/conn-mask-rcnn"])
def test_frozen_modules_stay_as_they_are_and_are_still_saved(name, scenes):
    trainer, canvases = trainer_and_batch(name, "SOLVER.FROZEN", "('encoder','decoder')")
    before = {key: t.clone() for key, t in stored_state(trainer.model, whole=False).items()}
    with EventStorage():
        trainer.step(0, canvases)
    after = stored_state(trainer.model, whole=False)
    changed = {key for key, tensor in before.items() if not torch.equal(tensor, after[key])}
    frozen = {key for key in before if {"encoder", "decoder"} & set(key.split("."))}
    assert changed and frozen and not changed & frozen


def test_a_frozen_module_that_the_model_lacks_is_refused(scenes):
    with pytest.raises(UserError, match=r"SOLVER\.FROZEN.*coder"):
        trainer_and_batch("zoo/objects", "SOLVER.FROZEN", "('coder',)")
