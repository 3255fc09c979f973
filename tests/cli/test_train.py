import json
import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from conn_mask_rcnn.checkpoints.weights import read_state
from conn_mask_rcnn.cli import main
from tests.samples import coco_file, photo, save, save_json
from tests.tiny import scores_of, tiny_command


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path: path.read_bytes()
        for path in files
        if path.name not in ("log.txt", ".lock", ".connnet-results.sqlite")
    }


@pytest.fixture
def finished(trained, tmp_path):
    return shutil.copytree(trained("connnet").parent, tmp_path / "run")


def test_a_run_reports_to_the_console_to_json_and_to_tensorboard(scenes, tmp_path, capsys):
    settings = "DATASETS.VAL ('scenes_val',) DATASETS.TEST ('scenes_test',) TEST.EVAL_PERIOD 2"
    options = *settings.split(), "SOLVER.MAX_ITER", 4, "MODEL.DEVICE", "auto"
    assert main(tiny_command("connnet_fpn", tmp_path, *options)) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("Device: ", "iter 2/4  eta:", "max_f", "beta^2 = 0.3"))
    lines = [json.loads(line) for line in (tmp_path / "metrics.json").read_text().splitlines()]
    assert [line["iteration"] for line in lines if line["val/max_f"] > 0] == [1, 3]
    board = EventAccumulator(str(tmp_path)).Reload()
    losses = [event.value for event in board.Scalars("total_loss")]
    assert losses == pytest.approx([line["total_loss"] for line in lines])
    assert board.Tags()["images"] == ["photo, truth, prediction"]

    best = ["MODEL.WEIGHTS", str(tmp_path / "model_best.safetensors"), "OUTPUT_DIR", str(tmp_path)]
    assert main(["train", "--eval-only", *best, "DATASETS.TEST", "('scenes_val',)"]) == 0
    again = scores_of(*tmp_path.glob("eval_model_best_*"), "scenes_val")["max_f"]
    assert again == pytest.approx(max(line["val/max_f"] for line in lines))


@pytest.mark.parametrize("kind", ["connnet", "instances", "rcnn"])
def test_eval_only_repeats_the_figures_from_the_weights_alone(kind, trained, tmp_path):
    options = ["MODEL.WEIGHTS", str(trained(kind)), "OUTPUT_DIR", str(tmp_path)]
    assert main(["train", "--eval-only", *options]) == 0
    # Training lays out its tensors in another order, which some processors round differently.
    expected = pytest.approx(scores_of(trained(kind).parent), abs=1e-3)
    assert scores_of(*tmp_path.glob("eval_*")) == expected


def test_eval_only_takes_the_last_checkpoint_or_tta_and_leaves_the_run_alone(finished):
    before = contents(finished)
    command = ["train", "--config-file", str(finished / "config.yaml"), "--eval-only", "--resume"]
    assert main([*command, "OUTPUT_DIR", str(finished), "TEST.AUG.ENABLED", "True"]) == 0
    (folder,) = finished.glob("eval_model_0*")
    assert 85 < scores_of(folder)["max_f"] != scores_of(finished)["max_f"]
    assert before.items() <= contents(finished).items()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Add --resume"),
        ("--overwrite MODEL.CONNNET.DECODER unet", "DECODER"),
        ("--overwrite DATASETS.TRAIN_SHARES (0.5,0.5)", "TRAIN_SHARES"),
        ("--overwrite DATASETS.TEST ('ecssd_all',)", "connnet convert ecssd"),
        ("--overwrite SOLVER.MAX_ITER 0", "nothing to train"),
        ("--overwrite MODEL.WEIGHTS {}/model_final.safetensors", "would remove"),
        ("--eval-only", "set MODEL.WEIGHTS"),
        ("--eval-only MODEL.WEIGHTS {}/model_final.safetensors", "set DATASETS.TEST"),
    ],
)
def test_a_mistake_costs_nothing_of_the_earlier_run(finished, words, cause, capsys):
    before = contents(finished)
    assert main(tiny_command("connnet_fpn", finished, *words.format(finished).split())) == 1
    assert cause in capsys.readouterr().err
    assert contents(finished) == before


def test_overwrite_replaces_the_run_and_nothing_else(finished):
    (finished / "notes.txt").write_text("mine")
    assert main(tiny_command("connnet_fpn", finished, "--overwrite")) == 0
    assert [path.name for path in finished.glob("model_0*")] == ["model_0000001.safetensors"]
    assert len((finished / "metrics.json").read_text().splitlines()) == 1
    assert (finished / "notes.txt").exists() and not (finished / "inference").exists()


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("name", ["connnet_fpn", "zoo/instances", "conn_mask_rcnn"])
def test_a_diverged_loss_stops_the_run_with_advice(name, scenes, tmp_path, capsys):
    wild = "SOLVER.BASE_LR 1e20 SOLVER.MAX_ITER 20 SOLVER.CHECKPOINT_PERIOD 1"
    assert main(tiny_command(name, tmp_path, *wild.split())) == 1
    assert "Lower SOLVER.BASE_LR" in capsys.readouterr().err
    assert not (tmp_path / "model_final.safetensors").exists()
    for checkpoint in tmp_path.glob("model_*"):
        assert all(tensor.isfinite().all() for tensor in read_state(checkpoint).values())


@pytest.mark.parametrize(
    ("name", "command"), [("conn_mask_rcnn", "convert ilso"), ("connnet_fpn", "convert msra-b")]
)
def test_a_missing_dataset_comes_with_its_source_and_command(name, command, scenes, capsys):
    assert main(["train", "--config-file", f"configs/{name}.yaml"]) == 1
    message = capsys.readouterr().err
    assert command in message and "http" in message


def test_a_users_coco_file_trains_with_its_classes_or_as_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    content = coco_file()
    content["categories"].append({"id": 8, "name": "bird"})
    for name in "ab":
        save(tmp_path / f"{name}.jpg", photo())
    labels = save_json(tmp_path / "labels.json", content)
    assert main(["convert", "coco", str(labels), str(tmp_path), "--name", "pets"]) == 0
    settings = (
        "DATASETS.TRAIN ('pets_all',) DATASETS.TEST ('pets_all',) MODEL.ROI_HEADS.NUM_CLASSES"
    )
    for classes, status in ((1, 0), (2, 1), (3, 0)):
        run = tmp_path / str(classes)
        assert main(tiny_command("mask_rcnn", run, *settings.split(), classes)) == status
    assert "has 3 categories" in capsys.readouterr().err
    assert "map_r_50" in scores_of(run, "pets_all")


def test_an_rcnn_trains_on_binary_masks_and_is_scored_as_a_map(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    assert main(["convert", "binary", f"{scenes}/images", f"{scenes}/masks", "--name", "b"]) == 0
    settings = "DATASETS.TRAIN ('b_all',) DATASETS.TEST ('b_all@1of8',)"
    assert main(tiny_command("fcn_vs_rcnn/mask_rcnn_c4_r50", tmp_path, *settings.split())) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["loss_mask"] > 0
    assert list(json.loads((tmp_path / "results.json").read_text())["b_all@1of8"]) == ["saliency"]


def test_two_models_scored_into_one_folder_keep_their_own_results(trained, tmp_path):
    for kind in ("connnet", "instances"):
        options = ["MODEL.WEIGHTS", str(trained(kind)), "OUTPUT_DIR", str(tmp_path)]
        assert main(["train", "--eval-only", *options]) == 0
    assert len(list(tmp_path.glob("eval_*/results.json"))) == 2


def test_resume_needs_only_the_folder_and_notices_a_dataset_converted_anew(
    scene_folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "datasets"))
    folders = [str(scene_folder / name) for name in ("images", "masks")]
    convert = ["convert", "instances", *folders, "--name", "scenes", "--split"]
    resume = ["train", "--resume", "OUTPUT_DIR", str(tmp_path / "run"), "SOLVER.MAX_ITER"]
    assert main([*convert, "0.5", "0", "0.5"]) == 0
    assert main(tiny_command("connnet_fpn", tmp_path / "run")) == 0
    assert main([*resume, "3"]) == 0
    assert main([*convert, "0.75", "0", "0.25"]) == 0
    assert main([*resume, "4"]) == 1
    assert "other images or labels than scenes_train" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", ["config.yaml", "log.txt", "results.json", "model_final.safetensors"]
)
def test_a_file_of_the_users_is_not_replaced_even_with_overwrite(scenes, tmp_path, name, capsys):
    (tmp_path / name).write_text("MINE: 1")
    assert main(tiny_command("connnet_fpn", tmp_path, "--overwrite")) == 1
    assert name in capsys.readouterr().err and (tmp_path / name).read_text() == "MINE: 1"


def test_overwrite_leaves_what_the_user_put_among_its_files(finished):
    theirs = [
        finished / name for name in ("inference/serve.py", "inference/scenes_train/notes.txt")
    ]
    for path in theirs:
        path.write_text("mine")
    assert main(tiny_command("connnet_fpn", finished, "--overwrite")) == 0
    assert {path for path in finished.glob("inference/**/*") if path.is_file()} == set(theirs)
