import json
import signal

import pytest
import timm
import torch
from safetensors.torch import save_file

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.weights import read_state
from conn_mask_rcnn.cli import main
from tests.tiny import tiny_command
from tests.training import child

# Checkpoints fall inside each of the three stages, and between validations.
SCHEDULE = """SOLVER.MAX_ITER 12 SOLVER.CHECKPOINT_PERIOD 3 TEST.EVAL_PERIOD 2
SOLVER.STAGES (0.35,0.3) DATASETS.VAL ('scenes_val',) SOLVER.IMS_PER_BATCH 5"""


@pytest.fixture
def command(scenes, tmp_path):
    """Gives the command of a run in `tmp_path / folder`. ConnNet's has a pretrained encoder."""
    encoder = tmp_path / "encoder.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), encoder)

    def of(folder, *words, name="connnet_fpn"):
        staged = ["MODEL.ENCODER.PRETRAINED", True, "MODEL.ENCODER.FILE", encoder]
        flags = [word for word in words if str(word).startswith("--")]
        settings = [*SCHEDULE.split(), *(staged if name == "connnet_fpn" else [])]
        return tiny_command(name, tmp_path / folder, *flags, *settings, *words[len(flags) :])

    return of


def validation_curve(folder):
    lines = map(json.loads, (folder / "metrics.json").read_text().splitlines())
    return [(line["iteration"], line["val/score"]) for line in lines if "val/score" in line]


def assert_same_run(first, second):
    for name in ("model_final.safetensors", "model_best.safetensors", "model_0000011.safetensors"):
        assert (first / name).read_bytes() == (second / name).read_bytes(), name
    assert validation_curve(first) == validation_curve(second)
    assert not list(second.glob(".*partial"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("connnet_fpn", []),
        ("zoo/instances", ["SOLVER.OPTIMIZER", "Muon"]),
        ("conn_mask_rcnn", ["SOLVER.OPTIMIZER", "SGD"]),
        ("zoo/conn-mask-rcnn", ["SOLVER.FROZEN", "('encoder','decoder')"]),
    ],
)
def test_a_run_that_is_killed_in_every_kind_of_save_ends_as_an_unbroken_one(
    name, options, command, tmp_path
):
    assert main(command("whole", *options, name=name)) == 0
    resume = command("broken", "--resume", *options, name=name)
    for moment in (
        ("model_best.safetensors", 1),
        ("model_0000002.safetensors", 1),
        ("model_0000005.safetensors", 1),
        ("last_checkpoint", 2),
        ("model_0000011.safetensors", 1),
        ("model_final.safetensors", 1),
    ):
        assert child.exit_code(child.start(resume, killed_at=moment)) == -signal.SIGKILL
    assert main(resume) == 0
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_a_run_with_a_random_seed_survives_a_kill_from_outside(command, tmp_path):
    run = tmp_path / "broken"
    process = child.start(command("broken", "SEED", -1))
    while process.is_alive() and not (run / "last_checkpoint").exists():
        process.join(0.002)
    process.kill()
    process.join()
    assert main(command("broken", "--resume", "SEED", -1)) == 0
    seed = read_header(run / "model_final.safetensors").config["SEED"]
    assert main(command("whole", "SEED", seed)) == 0
    assert_same_run(tmp_path / "whole", run)


def test_the_best_score_so_far_outlives_a_break(command, trained, tmp_path):
    start = ["MODEL.WEIGHTS", trained("connnet"), "MODEL.CONNNET.DIM", 64, "TEST.SELECT_BY", "mae"]
    assert main(command("run", *start, "SOLVER.STOP_ITER", 6)) == 0
    best = (tmp_path / "run" / "model_best.safetensors").read_bytes()
    assert main(command("run", "--resume", *start, "SOLVER.BASE_LR", 10.0)) == 0  # ruins it
    scores = [score for _, score in validation_curve(tmp_path / "run")]
    assert max(scores[3:]) < max(scores[:3])
    assert (tmp_path / "run" / "model_best.safetensors").read_bytes() == best


def test_a_full_disk_leaves_the_last_good_checkpoint(command, tmp_path):
    run, errors = tmp_path / "run", tmp_path / "errors.txt"
    assert main(command("run", "SOLVER.STOP_ITER", 6)) == 0
    good = run / "model_0000005.safetensors"
    content = good.read_bytes()
    full = child.start(command("run", "--resume"), file_size_limit=len(content) // 2, errors=errors)
    assert child.exit_code(full) == 1
    assert "model_0000008" in errors.read_text() and "Traceback" not in errors.read_text()
    assert (run / "last_checkpoint").read_text() == good.name and good.read_bytes() == content
    assert main(command("run", "--resume")) == main(command("whole")) == 0
    final = [read_state(folder / "model_final.safetensors") for folder in (run, tmp_path / "whole")]
    torch.testing.assert_close(*final, atol=0, rtol=0)


def test_another_model_or_a_shorter_schedule_cannot_resume(command, capsys):
    assert main(command("run", "SOLVER.STOP_ITER", 3)) == 0
    for change, cause in (
        (["MODEL.CONNECTIVITY.IOU_WEIGHT", 1.0], "IOU_WEIGHT is 0.0, and not 1.0"),
        (["SOLVER.OPTIMIZER", "SGD"], "OPTIMIZER is AdamW"),
        (["SOLVER.MAX_ITER", 2], "past the 2 iterations"),
    ):
        assert main(command("run", "--resume", *change)) == 1
        assert cause in capsys.readouterr().err


def test_another_selection_key_on_resume_is_compared_with_its_own_kind(command, tmp_path):
    assert main(command("run", "SOLVER.STOP_ITER", 6)) == 0
    assert main(command("run", "--resume", "TEST.SELECT_BY", "mae")) == 0
    best = read_header(tmp_path / "run" / "model_0000011.safetensors").progress["best_scores"]
    later = [-score for step, score in validation_curve(tmp_path / "run") if step >= 6]
    assert best["mae"] <= min(later)


def test_a_wrong_selection_key_is_refused_before_training(command, tmp_path, capsys):
    assert main(command("run", "TEST.SELECT_BY", "ap")) == 1
    printed = capsys.readouterr()
    assert "use one of max_f" in printed.err and "iter " not in printed.out
